"""The page of a session's settings."""

from unabridged.actions.pages.settings import SessionSettings
from unabridged.core.text import short_count
from unabridged.present import draws
from unabridged.present.document import BOLD, NOTICE, QUIET, Document, Line, Page, line
from unabridged.present.text import padded

_SOURCES = {"default": QUIET, "session": NOTICE}


@draws
def _document(result: SessionSettings) -> Document:
    return [Page(heading(result), rows(result))]


def heading(result: SessionSettings) -> list[Line]:
    sizes = [f"{name} {short_count(tokens)}" for name, tokens in result.sizes.items()]
    return [
        line((", ".join(sizes[:3]).capitalize(), BOLD)),
        line(", ".join(sizes[3:]).capitalize()),
        *(line((f"{name.capitalize()}: {path}", QUIET)) for name, path in result.files.items()),
        line(),
    ]


def rows(result: SessionSettings) -> list[Line]:
    table = padded([(row.name, row.source, row.value) for row in result.settings])
    return [
        line(f"{name}  ", (f"{source}  {value}", _SOURCES.get(row.source, "")), target=row.name)
        for row, (name, source, value) in zip(result.settings, table, strict=True)
    ]
