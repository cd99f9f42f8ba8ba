"""Finding what the user typed, and quoting it so that its sense stays."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.dialects.words import human_words
from unabridged.recall.addresses import parse_address
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.records import MessageRow

_ITEM = r"[ \t]*(?:[-*•+]|\d{1,2}[.)]) "
# A line break ends nothing, since it may only wrap. Nor does a full stop inside a quotation, and a
# colon or a list ties what follows to what leads into it.
_BREAK = re.compile(
    r'"[^"]{0,500}"|“[^“”]{0,500}”|`[^`\n]{0,500}`|\b(?:e\.g|i\.e|etc|vs)\.|\.\.\.?|:\s+'
    rf"|(?:\A|\n){_ITEM}"
    rf"|(?P<end>[.!?](?=\s)|[。！？]|(?=\n[ \t]*\n))(?=(?P<list>\s{{0,9}}\n{_ITEM})?)"
)
_PASTE = re.compile(r"(?ms)```[\w+-]*[ \t]*$.*?(?:```|\Z)|^[ \t]*>[^\n]*")


class Typed(NamedTuple):
    message: MessageRow
    text: str
    """A stretch with no code block or block quote in it."""
    reply: MessageRow | None


def typed_in(store: Store, log: Log) -> Iterator[Typed]:
    """On the live branch, the latest first.

    A model writes a subagent's task, a plan and the answers to choose from, so none of them counts.
    Nor does what a handoff brought.
    """
    rows = [log.messages[n] for n in log.live_branch() if n > log.session.inherited]
    reply = None
    for row in () if log.session.parent else reversed(rows):
        if row.role == "assistant":
            reply = row
        elif row.role != "tool":
            before = log.messages.get(row.parent)
            after_skill = bool(before and " skill " in before.tools.lower())
            for said in human_words(read_message(store, log, row.number)[0], after_skill):
                if said.manner in ("typed", "mid-turn"):
                    yield from (Typed(row, text, reply) for text in _PASTE.split(said.text))


def whole_sentences(text: str, passage: str) -> str:
    """The passage with the rest of the sentences that it cuts. Empty if the text lacks it."""
    if (start := text.find(passage)) < 0:
        return ""
    first, last = 0, len(text)
    for found in (each for each in _BREAK.finditer(text) if each["end"] is not None):
        if found.end() >= start + len(passage):
            last = found.end()
            break
        if found.end() <= start and not found["list"]:
            first = found.end()
    return text[first:last].strip()


def pointed_at(caller: Caller, log: Log, address: str, passage: str) -> tuple[MessageRow, str]:
    """The user's words that an address, a passage or both name, with their message."""
    if not (address or passage):
        raise ActionError("project needs the user's exact words as text")
    source = parse_address(address) if address else None
    if source and (source.kind != "m" or source.session or source.last):
        raise ActionError("the source of a rule is one message of this session, such as m41")
    newest = 0
    for message, text, reply in typed_in(caller.store, log):
        newest = newest or message.number
        # What was imported has no reply that came through us. The newest may have none yet.
        is_live = (reply and reply.relayed) or (
            message.number == newest and log.session.last_turn.request.caller
        )
        is_meant = is_live and (not source or source.number == message.number)
        if is_meant and (words := whole_sentences(text, passage or text.strip())):
            return message, words
    how = "by typing it" if caller.is_remote_host else "with `/ctx remember TEXT`"
    raise ActionError(
        "a rule must be words that the user typed in this conversation, character for character; "
        f"the user can keep any other {how}"
    )
