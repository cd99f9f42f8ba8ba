"""What the benchmarks mean by a name, and by one being needed.

This imports nothing of the product's own name extraction, so that the product cannot define its
way to a score.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

from unabridged.core.model.messages import Message

_FILE = re.compile(
    r"(?<![\w.-])[\w.-]{1,120}\.(?:py|go|rs|[cm]?[jt]sx?|java|kt|swift|rb|php|cs|c|h|[ch]pp|cc|lua"
    r"|exs?|sh|sql|html|s?css|vue|md|rst|txt|jsonl?|ya?ml|toml|xml|ini|cfg|lock|mod|proto)(?![\w-])"
)
_WORD = re.compile(r"\b[A-Za-z_]\w{3,99}\b", re.ASCII)
_JOINT = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]")


def names(text: str) -> set[str]:
    """File names without their folders, and identifiers in snake or camel case."""
    words = set(_WORD.findall(_FILE.sub(" ", text)))
    return {*_FILE.findall(text), *(word for word in words if _JOINT.search(word))}


def _values(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)


def used(message: Message) -> set[str]:
    """The names in the arguments of a message's calls. A tool's own parameter names are not."""
    texts = (text for call in message.calls for text in _values(call.fields or call.arguments))
    return names("\n".join(text.replace("\\n", "\n").replace("\\t", "\t") for text in texts))


def shown(messages: Iterable[Message]) -> set[str]:
    """The names that a model can read in these messages. Thinking is left out."""
    return {name for m in messages for name in names(m.text.replace("\\n", "\n")) | used(m)}


def needed(dropped: Set[str], kept: Set[str], later: Sequence[Message], steps: int) -> set[str]:
    """The names that the next steps' calls use and that only the dropped history had shown."""
    found: set[str] = set()
    visible = set(kept)
    for message in later:
        if message.role == "assistant" and (steps := steps - 1) < 0:
            break
        found |= (used(message) & dropped) - visible
        visible |= shown([message])
    return found


def lacking(step: Message, history: Set[str], view: Set[str]) -> set[str]:
    """The names that a step uses, which the history had shown and its view does not."""
    return (used(step) & history) - view
