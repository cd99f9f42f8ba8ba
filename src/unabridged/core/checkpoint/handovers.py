"""The Handover section: the working model's notes, else other models' summaries."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Section, Sheet
from unabridged.core.ledger import Ledger, between, last_address
from unabridged.core.ledger.phrases import split_sentences
from unabridged.core.ledger.quoting import CUT, line
from unabridged.core.summaries.headings import LASTING, sections
from unabridged.core.summaries.tree import Summary, roots

OLDER_SHARE = 0.45
"""Older notes are added only while the whole section stays within this share of a checkpoint."""
_SHORT_SUMMARY_TOKENS = 150
_LONGEST_BULLET = 400
_NO_HEADING = "Notes"
_BACKGROUND = ("Purpose", _NO_HEADING)

_BLOCK_START = re.compile(r"\n(?=[ \t]*(?:[-*•+] |\d{1,2}[.)] |\n))")
_BULLET = re.compile(r"^(?:[-*•+] |(?=\d{1,2}[.)] ))")


def showable(
    summaries: Sequence[Summary], handovers: Sequence[Summary], allowance: int
) -> list[Summary]:
    """The summaries whose model's text a checkpoint could show, written or not, newest first."""
    most = 1 + int(allowance * OLDER_SHARE) // _SHORT_SUMMARY_TOKENS
    return [top for top in reversed(roots(summaries)) if not is_covered(top, handovers)][:most]


def is_covered(summary: Summary, handovers: Sequence[Summary]) -> bool:
    return all(
        any(each.first <= end <= each.last for each in handovers)
        for end in (summary.first, summary.last)
    )


class Handovers:
    def __init__(self, manuscript: Manuscript, summaries: Sequence[Summary]) -> None:
        self._manuscript, sheet = manuscript, manuscript.sheet
        handovers = manuscript.handovers
        notes = [*handovers, *showable(summaries, handovers, sheet.allowance)]
        notes = sorted((each for each in notes if each.written), key=lambda each: -each.last)
        newest = [*handovers[-1:], *notes[:1]]
        self._newest = [
            _Note(sheet, each, _passing_headings(manuscript.ledger, each))
            for each in notes
            if each in newest
        ]
        self._newest.sort(key=lambda note: not note.summary.is_handover)
        self._older = [_Note(sheet, each) for each in notes if each not in newest]

    def write(self) -> None:
        """The newest note, then older ones. One that found no room displaces nothing."""
        for note in self._newest:
            note.write(1.0)
        self.write_older(OLDER_SHARE)
        shown = [note.summary for note in (*self._newest, *self._older) if note.is_shown]
        self._manuscript.handovers = [each for each in shown if each.is_handover]

    def write_older(self, share: float) -> None:
        """The first that does not fit ends it: a gap could hide the reversal of what is shown."""
        for note in self._older:
            if not note.write(share):
                return


def _passing_headings(ledger: Ledger, note: Summary) -> tuple[str, ...]:
    """Its state is out of date once the agent has made later edits and reported on them."""
    is_overtaken = between(ledger.files.changes, note.last, last_address(ledger.replies))
    return _BACKGROUND if is_overtaken else ("Next", "State", *_BACKGROUND)


class _Note:
    """A line for each heading, so that no stored text opens one. It grows by whole items."""

    def __init__(self, sheet: Sheet, summary: Summary, passing: Sequence[str] = ()) -> None:
        """`passing` are the headings to show besides those in `LASTING`."""
        self.summary, self._sheet, self._passing = summary, sheet, passing
        self.is_shown = False
        self._counts: dict[str, int] = {}

    def write(self, share: float) -> bool:
        """Whether all that it has to show is now shown."""
        items: dict[str, list[str]] = {}
        for heading, body in sections(self.summary.written):
            items.setdefault(heading or _NO_HEADING, []).extend(_items(body))
        lasting = [heading for heading in LASTING if heading in items]
        if [*items] == [_NO_HEADING]:
            lasting = [_NO_HEADING]
        passing = [h for h in self._passing if h in items and h not in lasting]
        complete = True
        for group in (lasting, passing):
            # Headings take turns, so that one long list does not crowd out the others.
            turns = zip_longest(*([heading] * len(items[heading]) for heading in group))
            full: set[str] = set()
            for heading in (heading for turn in turns for heading in turn if heading):
                if heading not in full and not self._add_item(heading, items, share):
                    full.add(heading)
            complete = complete and not full
        return complete

    def _add_item(self, heading: str, items: dict[str, list[str]], share: float) -> bool:
        count = self._counts.get(heading, 0) + 1
        if count > len(items[heading]):
            return True
        cut = [CUT] if count < len(items[heading]) else []
        text = " ".join([f"  {heading}:", *items[heading][:count], *cut])
        place = self.summary.last, self.summary.number
        if not self._sheet.put(Section.HANDOVER, place, self._label(), share):
            return False
        if self._sheet.put(Section.HANDOVER, (*place, [*items].index(heading)), text, share):
            self._counts[heading], self.is_shown = count, True
            return True
        if not self.is_shown:
            self._sheet.drop(Section.HANDOVER, place)
        return False

    def _label(self) -> str:
        author = "the agent's own notes" if self.summary.is_handover else "a model's summary"
        return f"{self.summary.label}, {author} as of m{self.summary.last}, not the user's words:"


def _items(body: str) -> Iterator[str]:
    """Each bullet, and each sentence of a paragraph or of a very long bullet."""
    for block in map(line, _BLOCK_START.split(body)):
        text, is_bullet = _BULLET.subn("• ", block)
        if is_bullet and len(text) <= _LONGEST_BULLET:
            yield text
        else:
            yield from split_sentences(text)
