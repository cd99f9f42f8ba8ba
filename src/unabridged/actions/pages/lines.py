"""Lines of a page. All text enters through `line`, so none is read as markup or obeyed."""

from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from unabridged.core.text import printable

ACCENT, QUIET, GOOD, BAD, NOTICE = "cyan", "dim", "green", "red", "yellow"
_MEASURE = Console()
# Not control characters, but they end a line or shift the rest of one.
_DISRUPTIVE = str.maketrans({"\u2028": r"\u2028", "\u2029": r"\u2029", "\n": " ", "\t": "    "})


class Row(NamedTuple):
    text: Text
    target: str = ""
    """What Enter acts on: an address, a setting or a section."""


def line(*parts: str | tuple[str, str]) -> Text:
    """Of texts, each alone or with its style."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(t).translate(_DISRUPTIVE), style) for t, style in styled))


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.rstrip()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def folded(text: Text, width: int) -> list[Text]:
    if cell_len(text.plain) <= width:
        return [text]
    return list(text.wrap(_MEASURE, max(width, 2), overflow="fold"))


def paragraphs(text: str, width: int, style: str = "") -> list[Text]:
    lines = text.replace("\r\n", "\n").split("\n")
    return [piece for each in lines for piece in folded(line((each, style)), width)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def arrow(is_open: bool) -> tuple[str, str]:
    return "▾ " if is_open else "▸ ", ACCENT
