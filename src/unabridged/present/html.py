"""A document as one HTML file, which runs no script and loads nothing."""

import base64
import hashlib
import html
import math
from collections.abc import Sequence
from importlib.resources import files

from unabridged.core.secrets import mask_secrets
from unabridged.core.text import printable, short_count
from unabridged.present.document import Block, Chart, Document, Quotes, Section, Table
from unabridged.present.text import text_of

_GRID_LINES = 4


def html_of(document: Document) -> str:
    """The document starts with a section, which gives the page its title."""
    heading, *rest = document
    assert isinstance(heading, Section)
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'"
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}; form-action \'none\'">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(heading.title)}</title>\n<style>{style}</style>\n<main>",
        f"<h1>{_text(heading.title)}</h1>\n<p>{_text(' '.join(heading.notes))}</p>",
        *map(_block, rest),
        "</main>\n</html>",
    ]
    return "\n".join(lines)


def _text(text: str) -> str:
    """A page gets passed around, so secrets are masked."""
    return html.escape(printable(mask_secrets(text)))


def _block(block: Block) -> str:
    match block:
        case Section(title, table, notes):
            paragraphs = "".join(f"<p>{_text(note)}</p>" for note in notes)
            return f"<h2>{_text(title)}</h2>\n{_table(table) if table else ''}{paragraphs}"
        case Quotes():
            return _quotes(block)
        case Chart():
            return _chart(block)
    return f"<pre>{_text(text_of([block]))}</pre>"


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>\n"

    header = row(table.header, "th") if table.header else ""
    rows = "".join(row(cells, "td") for cells in table.rows)
    return f'<div class="table"><table>\n{header}{rows}</table></div>' if rows else ""


def _quotes(quotes: Quotes) -> str:
    lines = [f"<h2>{_text(quotes.title)}</h2>"]
    for number, (name, text) in enumerate(quotes.texts.items(), 1):
        tag = "<details open>" if number == len(quotes.texts) else "<details>"
        lines.append(f"{tag}<summary>{_text(name)}</summary><pre>{_text(text)}</pre></details>")
    return "\n".join(lines)


def _chart(chart: Chart) -> str:
    """The shapes stretch to the window, and the labels, placed by percentage, do not."""
    bars = chart.bars
    count, whole = len(bars), max(bar.host_tokens for bar in bars)
    view = max(max(bar.tokens, bar.budget, 1) for bar in bars)
    # The whole history can be many times the budget, and would flatten everything else.
    least = math.ceil(max(view * 1.05, min(whole, 2 * view)) / _GRID_LINES)
    unit = max(10 ** (len(str(least)) - 1) // 2, 1)
    step = math.ceil(least / unit) * unit
    top = step * _GRID_LINES

    def steps(sizes: Sequence[int]) -> str:
        return "".join(f"V{top - size}h1" for size in sizes)

    def curve(name: str, sizes: Sequence[int]) -> str:
        return f'<path class="{name}" d="M0 {top - sizes[0]}{steps(sizes)}"/>'

    def marks(name: str, requests: Sequence[int | None]) -> str:
        return f'<path class="{name}" d="{"".join(f"M{n - 1} 0V{top}" for n in requests if n)}"/>'

    def grid_line(number: int) -> str:
        y, label = f"{100 - 100 * number / _GRID_LINES}%", short_count(step * number)
        return f'<line x2="100%" y1="{y}" y2="{y}"/><text x="-6" y="{y}">{label}</text>'

    keys = {
        "tokens": "sent",
        "host_tokens": f"without the proxy, up to {short_count(whole)}",
        "budget": f"budget {short_count(bars[-1].budget)}",
        "revisions": "revision" if chart.revisions else "",
        "host_compactions": "the host compacted" if chart.host_compactions else "",
    }
    parts = [
        '<h2>Size of each request</h2>\n<figure><svg role="img" aria-label="Tokens by request">',
        *map(grid_line, range(_GRID_LINES + 1)),
        f'<svg viewBox="0 0 {count} {top}" preserveAspectRatio="none">',
        marks("revisions", chart.revisions),
        marks("host_compactions", chart.host_compactions),
        f'<path class="tokens" d="M0 {top}{steps([bar.tokens for bar in bars])}V{top}"/>',
        curve("host_tokens", [bar.host_tokens for bar in bars]),
        curve("budget", [bar.budget for bar in bars]),
        f"</svg></svg>\n<p><span>request 1</span><span>{count:,}</span></p>\n<figcaption>",
        " ".join(f'<span class="{name}">{key}</span>' for name, key in keys.items() if key),
        "</figcaption></figure>",
    ]
    return "".join(parts)
