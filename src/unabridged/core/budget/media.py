"""Making room in bytes by leaving out images and files, which leaves every word in the view."""

from unabridged.core.budget.policy import Limits
from unabridged.core.budget.shorten import left_out
from unabridged.core.budget.tokens import part_tokens
from unabridged.core.model.messages import Media, TokenCounter
from unabridged.core.model.validity import read_by_the_model
from unabridged.core.model.view import Shown, View


def without_oldest_media(view: View, limits: Limits, count: TokenCounter) -> View:
    """Goes well under the limit, but what the model has yet to see goes only if it must."""
    view, load, read = list(view), limits.load(view), read_by_the_model(view)
    for at, entry in enumerate(view):
        if not isinstance(entry, Shown):
            continue
        replaced = entry.patch.texts if entry.patch else ()
        for index, part in enumerate(entry.logged.message.parts):
            if load <= (limits.relieved if at < read else limits.ceiling):
                break
            if isinstance(part, Media) and part.is_content and index not in replaced:
                text = left_out(part, entry.logged.address)
                lighter = entry.patched({index: text}, part_tokens(part, count) - count(text))
                load -= limits.weight(entry) - limits.weight(lighter)
                view[at] = entry = lighter
    return view
