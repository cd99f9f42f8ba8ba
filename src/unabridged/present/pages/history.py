"""The page of the whole log, and the hits of a search in it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from unabridged.actions.pages.history import LOOPS, History, Node
from unabridged.core.text import counted, preview
from unabridged.present import draws
from unabridged.present.cells import folded
from unabridged.present.document import BAD, BOLD, GOOD, NOTICE, QUIET, Document, Line, Page, line
from unabridged.present.pages import arrow
from unabridged.present.pages.input import entry_line
from unabridged.recall.descriptions import MessagePreview
from unabridged.recall.grep import Hits

_QUALITIES = {"clean": ("●", GOOD), "handover": ("●", GOOD), "mechanical": ("○", QUIET)}
_OTHER_QUALITY = "◐", NOTICE
_SCOPES = {"all": "all sessions", "project": "this project", "session": "this session"}
_LEGEND = "● clean  ◐ from cut or unclean sources  ○ digest, made without a model"


@draws
def _document(result: History) -> Document:
    return [page(result)]


def page(result: History) -> Page:
    size = f"Messages {result.messages:,}, summaries {result.summaries:,}"
    heading = [line((size, BOLD)), line((_LEGEND if result.summaries else "", QUIET))]
    loops = result.loops
    count = "" if loops is None else f": {len(loops) or 'none'}"
    rows = [line(arrow(loops is not None), (f"Open loops{count}", BOLD), target=LOOPS)]
    for loop in loops or ():
        address = f"  {loop.address:<6} ", QUIET
        kind = f"{loop.type:<10}", BAD if loop.priority == "high" else NOTICE
        rows.append(line(address, kind, preview(loop.summary, 200), target=loop.address))
    return Page(heading, [*rows, *_tree(result.tree, "")])


def _tree(nodes: Sequence[Node | MessagePreview], indent: str) -> Iterator[Line]:
    for node in nodes:
        if isinstance(node, MessagePreview):
            yield entry_line(node, indent)
        else:
            yield line(indent, arrow(node.children is not None), *_title(node), target=node.name)
            yield from _tree(node.children or (), indent + "  ")


def _title(node: Node) -> list[tuple[str, str]]:
    if not node.quality:
        return [(node.span, BOLD), (" not summarized", QUIET)]
    mark, style = _QUALITIES.get(node.quality, _OTHER_QUALITY)
    grade = "digest" if node.score is None else f"{node.quality} {node.score}"
    name = f"{node.name} {node.span} "
    return [(f"{mark} ", style), (name, BOLD), (f"{grade}  ", style), (node.preview, "")]


def hits_page(found: Hits, query: str, scope: str, titles: Mapping[str, str], width: int) -> Page:
    """`titles` are those of the other sessions."""
    count = counted(len(found.hits), "hit")
    if found.truncated:
        count = f"The first {count}"
    heading = [
        line((f"{count} for {query}", BOLD), (f" in {_SCOPES[scope]}", "")),
        line(("w changes where  esc goes back", QUIET)),
    ]
    rows = []
    for hit in found.hits:
        notes = list(dict.fromkeys(hit.tools))
        if title := titles.get(hit.session):
            notes.insert(0, title)
        if hit.summary:
            notes.append(hit.summary)
        if hit.abandoned:
            notes.append("abandoned branch")
        place = f"{hit.address} {hit.role} ", BOLD
        rows.append(line(place, (", ".join(notes), QUIET), target=hit.address))
        for piece in folded(_highlighted(" ".join(hit.excerpt.split()), query), width - 2):
            rows.append(line("  ", *piece.spans, target=hit.address))
    return Page(heading, rows)


def _highlighted(text: str, query: str) -> Line:
    words = "|".join(map(re.escape, query.split()))
    # The matches are every second piece.
    pieces = re.split(f"({words})", text, flags=re.IGNORECASE)
    return line(*((piece, NOTICE if at % 2 else "") for at, piece in enumerate(pieces)))
