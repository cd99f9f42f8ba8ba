"""A report as one HTML file, which runs no script and loads nothing."""

import base64
import hashlib
import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from unabridged.actions.action import Caller
from unabridged.actions.admin.files import named_file, write_lines
from unabridged.actions.checkpoint import run_checkpoint
from unabridged.actions.report.sections import Section
from unabridged.core.model.messages import Json
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import printable, short_count
from unabridged.recall.describe import revision_text

_WHOLE_SESSION = "The whole session"
_GRID_LINES = 4


def checkpoints(caller: Caller) -> dict[str, str]:
    """Each by the first revision that holds it. If none has one, that of the whole session."""
    first: dict[str, str] = {}
    for revision in caller.log().revisions:
        first.setdefault(revision_text(revision), f"r{revision.number}")
    if texts := {address: text for text, address in first.items() if text}:
        return texts
    # As inside a host, no model is called for it.
    return {_WHOLE_SESSION: run_checkpoint(replace(caller, in_host=True)).checkpoint}


def write(
    folder: Path, name: str, sections: Sequence[Section], report: Json, texts: Mapping[str, str]
) -> Path:
    # Swapped arguments must not cost the user a transcript.
    is_page = name.lower().endswith((".html", ".htm"))
    path = named_file(folder, name, replace=is_page, how="a name in .html")
    write_lines(path, _page(sections, report, texts))
    return path


def _text(text: str) -> str:
    """A page gets passed around, so secrets are masked."""
    return html.escape(printable(mask_secrets(text)))


def _page(sections: Sequence[Section], report: Json, texts: Mapping[str, str]) -> list[str]:
    heading, *rest = sections
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'"
    covered = {e["address"]: f", up to {e['through']}" for e in report["revisions"] if e["through"]}
    last = list(texts)[-1]
    return [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}; form-action \'none\'">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(heading.title)}</title>\n<style>{style}</style>\n<main>",
        f"<h1>{_text(heading.title)}</h1>\n<p>{_text(' '.join(heading.notes))}</p>",
        _chart(report) if report["requests"] else "",
        *map(_section, rest),
        "<h2>Checkpoints</h2>",
        *(
            f"<details{' open' * (name == last)}><summary>{name}{covered.get(name, '')}</summary>"
            f"<pre>{_text(text)}</pre></details>"
            for name, text in texts.items()
        ),
        "</main>\n</html>",
    ]


def _section(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>\n"

    header = row(section.header, "th") if section.header else ""
    rows = "".join(row(cells, "td") for cells in section.rows)
    table = rows and f'<div class="table"><table>\n{header}{rows}</table></div>'
    notes = "".join(f"<p>{_text(note)}</p>" for note in section.notes)
    return f"<h2>{_text(section.title)}</h2>\n{table}{notes}"


def _chart(report: Json) -> str:
    """The shapes stretch to the window, and the labels, placed by percentage, do not."""
    requests = report["requests"]
    count, whole = len(requests), max(each["host_tokens"] for each in requests)
    view = max(max(each["tokens"], each["budget"], 1) for each in requests)
    # The whole history can be many times the budget, and would flatten everything else.
    least = math.ceil(max(view * 1.05, min(whole, 2 * view)) / _GRID_LINES)
    unit = max(10 ** (len(str(least)) - 1) // 2, 1)
    step = math.ceil(least / unit) * unit
    top = step * _GRID_LINES

    def steps(name: str) -> str:
        return "".join(f"V{top - each[name]}h1" for each in requests)

    def marks(name: str) -> str:
        placed = (each["request"] for each in report.get(name, ()) if each["request"])
        return f'<path class="{name}" d="{"".join(f"M{n - 1} 0V{top}" for n in placed)}"/>'

    grid = "".join(
        f'<line x2="100%" y1="{y}" y2="{y}"/><text x="-6" y="{y}">{short_count(step * n)}</text>'
        for n in range(_GRID_LINES + 1)
        for y in [f"{100 - 100 * n / _GRID_LINES}%"]
    )
    keys = {
        "tokens": "sent",
        "host_tokens": f"without the proxy, up to {short_count(whole)}",
        "budget": f"budget {short_count(requests[-1]['budget'])}",
        "revisions": report["revisions"] and "revision",
        "host_compactions": report.get("host_compactions") and "the host compacted",
    }
    lines = "".join(
        f'<path class="{name}" d="M0 {top - requests[0][name]}{steps(name)}"/>'
        for name in ("host_tokens", "budget")
    )
    return (
        '<h2>Size of each request</h2>\n<figure><svg role="img" aria-label="Tokens by request">'
        f'{grid}<svg viewBox="0 0 {count} {top}" preserveAspectRatio="none">'
        f"{marks('revisions')}{marks('host_compactions')}"
        f'<path class="tokens" d="M0 {top}{steps("tokens")}V{top}"/>{lines}</svg></svg>\n'
        f"<p><span>request 1</span><span>{count:,}</span></p>\n<figcaption>"
        + " ".join(f'<span class="{name}">{key}</span>' for name, key in keys.items() if key)
        + "</figcaption></figure>"
    )
