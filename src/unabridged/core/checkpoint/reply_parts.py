"""What the agent wrote, as whole sentences that can be kept or left out one by one."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from unabridged.core.ledger import phrases
from unabridged.core.ledger.quoting import CUT, clip, line
from unabridged.core.terms import rough_stem

_SCANNED_CHARACTERS = 20_000
_SHORT_CODE_BLOCK = 400
_LONGEST_SENTENCE = 600
_OPTION_CHARACTERS = 300
_CODE_OR_TABLE_WORTH = 0.8

_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\((?:file:)?/[^()\s]{1,500}\)")
_MARKUP = re.compile(
    r"^#{1,6} |^[-=*_|: ]{3,}$|\*\*(?=[\w`\[\"])|(?<=[\w`:.?!)\"])\*\*|(?<=\|) +| +(?=\|)"
)
_TITLE = re.compile(r"#{1,6} |\*\*[^*]{1,120}\*\*:?$")
_LIST_ITEM = re.compile(r"(?:[-*•+]|\d{1,2}[.)]|\(?[a-fA-F]\)) |\|")
_NUMBERED = re.compile(r"\W{0,4}(\d|[a-f])(?:[.):] |\|)")
_WORD = re.compile(r"\w{4,}|\d+")


@dataclass(frozen=True, slots=True)
class ReplyPart:
    text: str
    worth: float
    words: frozenset[str]
    under: int | None
    """The part that it makes no sense without: a title, or a sentence that it continues."""
    is_item: bool
    is_title: bool

    @property
    def introduces(self) -> bool:
        return self.is_title or self.text.endswith(":")


def stems_in(text: str) -> frozenset[str]:
    """Cut to their stems, roughly, so that a repetition in other forms is not taken for news."""
    return frozenset(map(rough_stem, _WORD.findall(text.lower())))


def _rows(reply: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is code. A code block is one line."""
    for index, block in enumerate(reply[:_SCANNED_CHARACTERS].split("```")):
        if index % 2 == 0:
            yield from ((row, False) for row in _LINK.sub(r"\1", block).splitlines() if row.strip())
        elif len(block) <= _SHORT_CODE_BLOCK:
            _language, _, code = block.partition("\n")
            yield f"`{code.strip() or block}`", True
        else:
            yield CUT, True
    if len(reply) > _SCANNED_CHARACTERS:
        yield CUT, True


def parts_of(reply: str) -> tuple[ReplyPart, ...]:
    # The cache must not hold more of a reply than is read.
    return _parts_of(reply[: _SCANNED_CHARACTERS + 1])


@lru_cache(maxsize=1024)
def _parts_of(reply: str) -> tuple[ReplyPart, ...]:
    found: list[ReplyPart] = []
    # The latest title, the line that introduces a list, and the outermost item of that list.
    title = intro = outer = None
    for row, is_code in _rows(reply):
        if not (text := line(row if is_code else _MARKUP.sub("", row.strip()))):
            continue
        is_title, is_item = bool(_TITLE.match(row)), bool(_LIST_ITEM.match(text))
        is_table = text.startswith("|")
        if is_title:
            under, title, intro, outer = None, len(found), None, None
        elif is_item or is_code:
            above = (outer if row[0].isspace() or is_code else None, intro, title)
            under = next((index for index in above if index is not None), None)
            if is_table and intro is None:
                intro = len(found)
            elif is_item and not row[0].isspace() and not is_table:
                outer = len(found)
        else:
            under, intro, outer = title, None, None
        first = len(found)
        for sentence in [text] if is_code or is_title else phrases.split_sentences(text):
            if len(found) > first and phrases.continues(sentence):
                under = len(found) - 1
            elif len(found) > first and is_item:
                under = first
            worth = _CODE_OR_TABLE_WORTH if is_code or is_table else phrases.worth(sentence)
            kept = clip(sentence, _LONGEST_SENTENCE)
            found.append(ReplyPart(kept, worth, stems_in(kept), under, is_item, is_title))
        if text.endswith(":") and not (is_item or is_title):
            intro = len(found) - 1
    return tuple(found)


def with_context(parts: Sequence[ReplyPart], index: int | None) -> set[int]:
    """A part and those that it stands under, but for greetings and lead-ins."""
    found: set[int] = set()
    while index is not None and len(found) < 4:
        if not found or parts[index].worth:
            found.add(index)
        index = parts[index].under
    return found


def excerpt(parts: Sequence[ReplyPart], chosen: Collection[int]) -> str:
    """The chosen parts, with a mark wherever something of worth is left out."""
    pieces: list[str] = []
    for index, part in enumerate(parts):
        piece = part.text if index in chosen else CUT
        if (index in chosen or part.worth) and not (piece == CUT and pieces[-1:] == [CUT]):
            pieces.append(piece)
    return " ".join(pieces)


def opening(parts: Sequence[ReplyPart]) -> set[int]:
    """The first sentence that says something, which is most often the answer."""
    telling = (i for i, part in enumerate(parts) if part.worth and not part.introduces)
    return with_context(parts, next(telling, 0 if parts else None))


def answered(parts: Sequence[ReplyPart], answer: str) -> set[int]:
    """What a short message answers: the options that it picks, or else the closing offer."""
    end = len(parts)
    while end and parts[end - 1].is_item:
        end -= 1
    picked = {index for key in phrases.picks(answer) for index in _option(parts, key, end)}
    asks = [index for index in range(max(0, end - 3), end) if phrases.asks(parts[index].text)]
    if picked:
        return picked
    if asks:
        return {*opening(parts), *asks, *range(end, min(len(parts), end + 5))}
    return opening(parts) | ({end - 1} if end and end == len(parts) else set())


def _option(parts: Sequence[ReplyPart], key: str, last_list: int) -> Iterator[int]:
    """The parts of the option with a number. A reply may number other things too."""
    named, numbered = [], []
    for index, part in enumerate(parts):
        plain = phrases.folded(part.text)
        label = _NUMBERED.match(plain)
        is_numbered = bool(label and phrases.option_key(label[1]) == key)
        if key in phrases.named_options(plain[:30]) or (is_numbered and part.is_title):
            named.append(index)
        elif is_numbered:
            numbered.append(index)
    is_asked = last_list > 0 and phrases.introduces_choice(parts[last_list - 1].text)
    offered = [index for index in numbered if is_asked and index >= last_list]
    bullets = [i for i, p in enumerate(parts) if p.is_item and p.text.startswith(("- ", "* "))]
    for start in (offered or named[:1] or numbered[-1:] or bullets[int(key) - 1 :])[:1]:
        size = 0
        for index in range(start, len(parts)):
            if size > _OPTION_CHARACTERS or not _belongs(parts, index, start):
                return
            size += len(parts[index].text)
            yield index


def _belongs(parts: Sequence[ReplyPart], index: int | None, start: int) -> bool:
    while index is not None and index > start:
        index = parts[index].under
    return index == start
