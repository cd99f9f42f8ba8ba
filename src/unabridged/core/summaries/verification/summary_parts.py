"""A summary cut into the sentences and list items that can be removed one at a time."""

import re
from collections.abc import Collection
from typing import NamedTuple

from unabridged.core.ledger.phrases import AFTER_STOP
from unabridged.core.summaries.headings import HEADING

CODE = r"`(?P<code>[^`\n]{1,1000})`"
QUOTATION = (
    r'(?<![\w"=])"(?P<double>(?=\S)(?:[^"\n]|\n(?!\s*(?:\n|[-*] |\d+\. ))){1,2000})"(?!\w)'
    r"|[“«「](?P<curly>[^“”«»「」]{1,2000})[”»」]"
    r"|(?<![\w'=])['‘](?P<single>\w(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,500})['’](?!\w)"
)
ENCLOSED = re.compile(f"{CODE}|{QUOTATION}")
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[ \t]*(\w*)[ \t]*$\n?", re.MULTILINE)
_MARKER = re.compile(r"\s*(?:(?:[-*+•>]|\d{1,3}[.)])[ \t]+)*")
# A line break before a small letter only wraps a sentence.
_END = re.compile(
    r"\n(?![ \t]*(?!m\d|user\b)[a-z])|(?<=[.!?:])\n|(?<=[。！？])(?!\n)"
    rf"|{AFTER_STOP}(?<!\d\.)(?<!\.\.) +(?=\S)|(?<=\w\d\.) +(?=[A-Z])"
)
_HEADING = re.compile(r"#.*|.*:\**|\*\*[^*]*\*\*")
_LABEL = re.compile(r"[\w' *&]{1,40}:")


class SummaryPart(NamedTuple):
    marker: str
    """The indent and bullet, or the heading, before a line's first part."""
    text: str
    end: str
    lead: str
    """The heading or label that it stands under."""
    section: str = ""
    """The handover's heading that it stands under, in lower case: "next", or "state next"."""
    language: str | None = None
    """Set for a line in a code fence."""

    @property
    def is_hypothetical(self) -> bool:
        """Whether its heading is for what has not been done."""
        return self.section.startswith(("next", "rejected"))


def split(text: str) -> list[SummaryPart]:
    found: list[SummaryPart] = []
    heading = section = ""
    blocks = ["", *_FENCE.split(text)]
    for index, (language, block) in enumerate(zip(blocks[::2], blocks[1::2], strict=True)):
        # Small models often wrap their whole reply in a fence.
        is_prose = language in ("text", "markdown", "md") or not (language or blocks[1].strip())
        if index % 2 and not is_prose:
            found.append(SummaryPart("", "", f"```{language}\n", heading))
            rows = re.split(r"(?<!\\)\n", block.removesuffix("\n"))
            found += [SummaryPart("", row, "\n", heading, section, language) for row in rows]
            found.append(SummaryPart("", "", "```\n", heading))
            continue
        hidden = ENCLOSED.sub(_hide, block)
        start, label = 0, ""
        for end in [*(match.end() for match in _END.finditer(hidden)), len(block)]:
            piece, opens = block[start:end], block[start - 1 : start] in ("", "\n")
            marker = match[0] if (match := _MARKER.match(piece)) else ""
            body, start = piece[len(marker) :].rstrip(), end
            if opens and (named := HEADING.match(piece.rstrip())):
                section = " ".join(re.findall(r"\w+", named[0].lower()))
                if named.end() < len(piece.rstrip()):
                    # The heading stays if only the sentence beside it is removed.
                    marker, body = named[0], piece[named.end() :].rstrip()
            if opens:
                label = match[0] if (match := _LABEL.match(body)) else ""
            is_heading = opens and bool(_HEADING.fullmatch(body))
            if is_heading or (not body and found and found[-1].text != heading):
                heading = body
            ending = piece[len(marker + body) :]
            found.append(SummaryPart(marker, body, ending, label or heading, section))
    return found


def _hide(match: re.Match[str]) -> str:
    """Blanks out a quotation, so that no sentence ends inside it. One may still end with it."""
    closes = match[0][-2] in ".!?" and re.match(r" [A-Z]", match.string[match.end() :][:2])
    return "X" * (len(match[0]) - 1) + ("." if closes and not match["code"] else "X")


def join(parts: list[SummaryPart], without: Collection[int]) -> str:
    """A heading goes with the last part under it, or it would lead in to what follows."""
    kept = {p.lead for i, p in enumerate(parts) if i not in without and p.text not in ("", p.lead)}
    emptied = {parts[index].lead for index in without} - kept - {""}
    # A handover's own headings stay: what follows may still be theirs, and must keep its place.
    emptied = {lead for lead in emptied if not HEADING.match(lead)}
    rows, row, marker = [], "", ""
    for index, part in enumerate(parts):
        marker = marker or part.marker
        if index not in without and part.text not in emptied:
            row += part.text + part.end
        if "\n" in part.marker + part.end or index == len(parts) - 1:
            stays = row or not part.text or HEADING.match(marker)
            rows.append((marker + row).rstrip() if stays else None)
            row = marker = ""
    text = "\n".join(row for row in rows if row is not None)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^```\w+\n```$", "", text)).strip()
