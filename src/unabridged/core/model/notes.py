"""The delimited blocks in which our own text, and the model's, stands in a view."""

import re

from unabridged.core.model.messages import TokenCounter
from unabridged.core.model.view import Note

CHECKPOINT, RECENT_STEPS, ANNOTATIONS = "checkpoint", "recent-steps", "annotations"
NOTE, NOTICE, USERS_WORDS = "context-note", "context-notice", "earlier-user-words"
POINTER, BRIEFING, RULES = "recalled-record", "project-briefing", "project-rules"
AGENT, TOOL, USER = "the agent, not the user", "a tool, not the user", "the user, earlier"

_ROLES = {
    NOTE: "note",
    NOTICE: "notice",
    RECENT_STEPS: "recent",
    USERS_WORDS: "quotes",
    RULES: "rules",
}
_TAGS = "|".join(
    (CHECKPOINT, RECENT_STEPS, ANNOTATIONS, NOTE, NOTICE, USERS_WORDS, POINTER, BRIEFING, RULES)
)
_TAG_INSIDE = re.compile(rf"(?i)<(?=/?(?:{_TAGS})[>\s])")


def delimited(tag: str, text: str, attributes: str = "") -> str:
    """Stored text cannot close the block that it is quoted in."""
    text = _TAG_INSIDE.sub(r"<\\", text.rstrip("\n"))
    return f"<{tag}{attributes}>\n{text}\n</{tag}>"


def make_note(tag: str, text: str, count: TokenCounter, attributes: str = "") -> Note:
    text = delimited(tag, text, attributes)
    return Note(text, count(text))


def edit_note(text: str, count: TokenCounter, of: str = "", author: str = AGENT) -> Note:
    """What an edit leaves that is no message. It travels as user text, so it names its author."""
    source = f' of="{of}"' if of else ""
    return make_note(NOTE, text, count, f' from="{author}"{source}')


def tag_of(note: Note) -> str:
    opening = re.match(r"<([a-z-]+)", note.text)
    return opening[1] if opening else ""


def role_of_note(note: Note) -> str:
    """What a listing of the view calls it."""
    tag = tag_of(note)
    return _ROLES.get(tag, tag) or "note"


def inside(note: Note) -> str:
    return note.text.partition("\n")[2].rpartition("\n")[0]


def without_checkpoint(text: str) -> str:
    before, _, rest = text.partition("<checkpoint>\n# Checkpoint of ")
    _, closed, after = rest.partition("\n</checkpoint>")
    return f"{before}[See the checkpoint below.]{after}" if closed else text
