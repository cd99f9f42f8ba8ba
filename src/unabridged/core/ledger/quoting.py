"""Stored text made short, and safe to set among our own lines."""

import re

from unabridged.core.ledger.phrases import closing_question, split_sentences
from unabridged.core.secrets import without_split_secret
from unabridged.core.text import encodable

CUT = "[…]"
_SCANNED_CHARACTERS = 20_000
_SHORT_CODE_BLOCK = 400
_SHORTEST_ITEM = 60

_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x1f\x7f\u202a-\u202e\u2066-\u2069]")
_USER_LABEL = re.compile(r"\b(m\d{1,12}) (user)\b", re.IGNORECASE)
# A line that could pass for one of ours, or change how Markdown reads those around it.
_STRUCTURAL = re.compile(
    r"\W*?[#<]|\W*?(?:```|~~~)|\W*(?:[ms]\d+|user|agent|assistant|human|system|\w+ request)\b"
    r"|\s*[-=]+\s*$",
    re.IGNORECASE,
)
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\((?:file:)?/[^()\s]{1,500}\)")
_MARKUP = re.compile(r"^#{1,6} |^[-=*_|: ]{3,}$|\*\*(?=[\w`\[])|(?<=[\w`:.?)])\*\*", re.MULTILINE)


def _sendable(text: str) -> str:
    """Without control characters, or the lone surrogates that a provider would refuse."""
    return _CONTROLS.sub(" ", encodable(text))


def line(text: str) -> str:
    """Text that is not the user's, on one line, where it can open no heading or user's line."""
    flat = " ".join(_sendable(text).split())
    return _USER_LABEL.sub(r"\1/\2", flat)


def _head(text: str, length: int) -> str:
    """At least `length` characters, up to the end of a word."""
    end = re.compile(r"\S{0,40}(?=\s|\Z)").match(text, length)
    return text[: end.end() if end else length]


def _tail(text: str, length: int) -> str:
    start = re.search(r"\s", text[-length:][:30])
    return without_split_secret(text, text[-length:][start.end() if start else 0 :])


def clip(text: str, length: int) -> str:
    """The opening of a text, on one line."""
    flat = line(text[: 4 * length + 200])
    if len(flat) <= length + 20 and len(text) <= 4 * length + 200:
        return flat
    return f"{_head(flat, length)} {CUT}"


def quote(text: str, length: int) -> str:
    """The user's words between quotation marks, unescaped; the middle goes if they are too long.

    Line breaks stay, except that a line which looks like structure joins the one before it.
    """
    if len(text) > length * 1.25 + 20:
        text = f"{_head(text, length * 3 // 4)} {CUT} {_tail(text, length // 4)}"
    kept: list[str] = []
    for row in _sendable(text).splitlines():
        if kept and _STRUCTURAL.match(row):
            while len(kept) > 1 and not any(map(str.isalnum, kept[-1])):
                row = f"{kept.pop()} {row}".strip()
            row = f"{kept.pop()} {row}"
        kept.append(row)
    return '"' + "\n".join(kept) + '"'


def _items(reply: str) -> list[str]:
    """The lines of a reply without their markup. A code block is one item."""
    items = []
    for index, block in enumerate(reply[:_SCANNED_CHARACTERS].split("```")):
        if index % 2 == 0:
            items += _MARKUP.sub("", _LINK.sub(r"\1", block)).splitlines()
        elif len(block) <= _SHORT_CODE_BLOCK:
            items.append(f"`{block.partition(chr(10))[2].strip() or block}`")
        else:
            items.append(CUT)
    return [flat for item in items if (flat := line(item))]


def _lead(item: str, length: int) -> str:
    """Whole sentences where they fit, since half of one can say the opposite."""
    if len(item) <= length + 20:
        return item
    kept = ""
    for sentence in split_sentences(item):
        if len(kept) + len(sentence) > length + 20:
            break
        kept += f"{sentence} "
    return f"{kept}{CUT}" if len(kept) > length // 3 else f"{_head(item, length)} {CUT}"


def outline(reply: str, length: int, ending: bool = False) -> str:
    """A reply in about `length` characters: its opening, each item's lead, its closing question.

    With `ending`, the last item stays even if it is no question, as many offers are not.
    """
    items = _items(reply) or [CUT]
    if sum(map(len, items)) <= length and len(reply) <= _SCANNED_CHARACTERS:
        return " ".join(items)
    question = " ".join(_items(clip(closing_question(reply), 240)))
    last = _lead(items.pop(), 200) if ending and not question and items[1:] else ""
    # The question is added whole at the end, so its item must not also give a lead.
    if question and items[1:] and items[-1].endswith(question):
        items[-1:] = filter(None, [items[-1].removesuffix(question).strip()])
    parts = [_lead(items[0], min(length, max(160, length // 3)))]
    room, rest = length - len(parts[0]), items[1:]
    # Short items leave their unused share to the long ones.
    share, spare = room, room
    for done, size in enumerate(sorted(map(len, rest))):
        share = spare // (len(rest) - done)
        if size > share:
            break
        spare -= size
    for item in rest:
        if room <= 0:
            parts.append(CUT)
            break
        parts.append(_lead(item, max(share, _SHORTEST_ITEM)))
        room -= len(parts[-1])
    if len(reply) > _SCANNED_CHARACTERS:
        parts.append(CUT)
    text = " ".join(parts)
    if last:
        text = f"{text} {last}"
    elif question not in text:
        text = f"{text} {CUT} {question}"
    return re.sub(r"(?:\[…\] )+\[…\]", CUT, text)
