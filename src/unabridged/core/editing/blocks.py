"""A view as the model may edit it: named blocks of plain text."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

from unabridged.core.budget.tokens import part_tokens
from unabridged.core.model import notes
from unabridged.core.model.cuts import safe_cuts
from unabridged.core.model.messages import (
    Call,
    Media,
    Message,
    Opaque,
    Part,
    Text,
    TokenCounter,
    stable_hash,
)
from unabridged.core.model.view import Note, Shown, View
from unabridged.core.text import printable

EDITED = "[edited by the agent; the original is"


@dataclass(eq=False)
class Block:
    name: str
    """A message's address, or a name such as `n3fa2c1` that a note has from its text."""
    entry: Shown | Note
    thinking: str = ""
    prose: str = ""
    rest: str = ""
    """Calls, and placeholders for what is not text."""
    call: "Block | None" = None
    """For a tool result, the reply that asked for it."""
    protected: bool = False
    """Whether the provider needs this block's step unchanged."""
    hidden: list[Shown | Note] = field(default_factory=list)
    """What follows it and is not the model's to edit: the host's asides, annotations, quotes."""

    @property
    def role(self) -> str:
        return self.entry.logged.message.role if isinstance(self.entry, Shown) else "notes"

    @property
    def body(self) -> str:
        return "\n\n".join(filter(None, (self.thinking, self.prose, self.rest)))


@dataclass(frozen=True)
class Outline:
    head: View
    blocks: list[Block]


def plain(text: str) -> str:
    """Text as it stays through an editor or a script: one kind of line end, no outer blanks."""
    return "\n".join(line.rstrip() for line in printable(text).splitlines()).strip("\n")


def outline(view: View, head_length: int, *, thinking: bool = False) -> Outline:
    head: View = []
    blocks: list[Block] = []
    protected, seen = _protected(view), Counter[str]()
    reply = None
    for index, entry in enumerate(view):
        if not _is_editable(entry, head_length):
            (blocks[-1].hidden if blocks else head).append(entry)
        elif isinstance(entry, Note):
            seen[entry.text] += 1
            name = "n" + stable_hash(entry.text, str(seen[entry.text]))[:6]
            blocks.append(Block(name, entry, prose=plain(notes.inside(entry))))
        else:
            blocks.append(block := _block(entry, thinking))
            reply = block if block.role == "assistant" else reply
            block.call = reply if block.role == "tool" else None
            block.protected = index in protected
    return Outline(head, blocks)


def _is_editable(entry: Shown | Note, head_length: int) -> bool:
    if isinstance(entry, Note):
        return notes.tag_of(entry) not in (notes.ANNOTATIONS, notes.USERS_WORDS, notes.RULES)
    return not entry.logged.is_aside and entry.logged.position >= head_length


def _protected(view: View) -> set[int]:
    """The positions of steps that set live state, or that span several of the model's replies."""
    messages = [e.logged.message if isinstance(e, Shown) else Message("user") for e in view]
    found = {at for at, message in enumerate(messages) if message.carries}
    for start, end in pairwise([*safe_cuts(messages), len(messages)]):
        step = [at for at in range(start, end) if messages[at].role in ("assistant", "tool")]
        if sum(messages[at].role == "assistant" for at in step) > 1 or found.intersection(step):
            found.update(step)
    return found


def shown_parts(entry: Shown) -> dict[int, Part]:
    """The parts as the model sees them, by their index in the message."""
    parts = dict(enumerate(entry.logged.message.parts))
    for index, text in entry.patch.texts.items() if entry.patch else ():
        part = parts.pop(index)
        if text:
            parts[index] = replace(part, arguments=text) if isinstance(part, Call) else Text(text)
    return dict(sorted(parts.items()))


def _block(entry: Shown, thinking: bool) -> Block:
    parts = shown_parts(entry).values()
    visible = (each for each in entry.logged.message.thinking if entry.thinking or not each.bound)
    thought = plain("\n".join(each.text for each in visible)) if thinking else ""
    return Block(
        f"m{entry.logged.number}",
        entry,
        f"[thinking]\n{thought}\n[end of thinking]" if thought else "",
        plain("\n".join(part.text for part in parts if isinstance(part, Text))),
        plain("\n".join(_placeholder(part) for part in parts if not isinstance(part, Text))),
    )


def _placeholder(part: Call | Media | Opaque) -> str:
    if isinstance(part, Call):
        return f"[tool call: {part.name}]\n{part.arguments}"
    return f"[{part.kind}]"


def rewritten(entry: Shown, text: str, count: TokenCounter) -> Shown | None:
    """With `text` for a reply's prose or a result's content. None if it has no place for text."""
    message = entry.logged.message
    parts = {
        index: part
        for index, part in shown_parts(entry).items()
        if isinstance(part, Text) or (message.role == "tool" and _can_become_text(part))
    }
    if not parts:
        return None
    saves = sum(part_tokens(part, count) for part in parts.values()) - count(text)
    return entry.patched({**dict.fromkeys(parts, ""), min(parts): text}, saves)


def _can_become_text(part: Part) -> bool:
    return isinstance(part, Media | Opaque) and part.is_content
