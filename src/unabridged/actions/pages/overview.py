"""The size of each request against the budget, and what happened along the way."""

from math import inf

from rich.text import Text

from unabridged.actions.action import Caller
from unabridged.actions.pages import TEXT_WIDTH
from unabridged.actions.pages.chart import AXIS, chart
from unabridged.actions.pages.lines import BAD, GOOD, NOTICE, QUIET, Row, counted, line, paragraphs
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count

_MARKS = {
    "•": ("user turn", ""),
    "R": ("revision", NOTICE),
    "E": ("model's edit", GOOD),
    "U": ("undo, reset", NOTICE),
    "X": ("refusal", BAD),
    "H": ("host compaction", "magenta"),
}


def read(caller: Caller, zoom: str = "all", width: int = TEXT_WIDTH, at: int = 0) -> Json:
    """`at` is the chosen request, or 0 for now."""
    store, session = caller.store, caller.session()
    turn = session.last_turn
    found = store.outline.columns(session.id, zoom, max(width - AXIS, 1), at or inf)
    new = [each.revision for each in found if each.revision > each.earlier_revision]
    made = {each.number: each for each in store.outline.revision_headings(session.id, new)}
    columns = []
    for column in found:
        revision = made.pop(column.revision, None)
        columns.append(
            column._asdict()
            | {
                "budget": column.budget or turn.budget,
                "refusal": column.refusal and caller.shown(column.refusal),
                "made": revision and revision._asdict(),
            }
        )
    return {
        "session": session.id,
        "model": turn.model,
        "tokens": turn.reported or turn.tokens,
        "host_tokens": turn.host_tokens,
        "budget": turn.budget,
        "revision": turn.revision,
        "recorded": store.outline.has_requests(session.id),
        "zoom": zoom,
        "at": at,
        "columns": columns,
    }


def marks(column: Json) -> str:
    """One for each row under the chart: the user's turn, the revision, the trouble."""
    revision = " "
    if made := column["made"]:
        restored = made["reason"] in ("undo", "reset")
        revision = "E" if made["author"] == "model" else "U" if restored else "R"
    trouble = "X" if column["refusals"] else "H" if column["host_compactions"] else " "
    return f"{'•' if column['user_turns'] else ' '}{revision}{trouble}"


def chosen(data: Json) -> Json | None:
    return next((c for c in data["columns"] if c["first"] <= data["at"] <= c["last"]), None)


def heading(data: Json, width: int) -> list[Text]:
    total = data["columns"][0]["total"] if data["columns"] else 0
    each = {"all": "all of them", "detail": "one a bar", "turns": "one user turn a bar"}
    lines = [line((counted(total, "request"), "bold"), (f", {each[data['zoom']]}", QUIET))]
    if total and not data["recorded"]:
        lines += paragraphs("None was recorded: these are the log's running totals.", width, QUIET)
    return lines


def rows(data: Json, width: int, height: int = 16) -> list[Row]:
    if not (columns := data["columns"]):
        return [Row(line("Nothing has been logged yet."))]
    marked, here = [marks(column) for column in columns], chosen(data)
    styled = [
        [(mark, _MARKS.get(mark, ("", ""))[1]) for mark in kind]
        for kind in zip(*marked, strict=True)
        if "".join(kind).strip()
    ]
    used = (f"{mark} {name}" for mark, (name, _) in _MARKS.items() if mark in "".join(marked))
    legend = paragraphs("  ".join(["╌ budget", *used]), width, QUIET)
    told = [piece for text in _story(data, here) for piece in paragraphs(text, width)]
    bars = chart(columns, width, height - len(legend) - max(len(told), 3), here, styled)
    return [Row(text) for text in (*bars, *legend, *told)]


def _story(data: Json, column: Json | None) -> list[str]:
    facts = column or data
    size, budget, host = (short_count(facts[key]) for key in ("tokens", "budget", "host_tokens"))
    sizes = f"{size} of {budget} tokens; the host sent {host}"
    if not column:
        return [f"Now: {sizes}" + f"; r{data['revision']} is in force" * bool(data["revision"])]
    span = f"Request {column['first']:,}"
    if column["last"] > column["first"]:
        span = f"Requests {column['first']:,}-{column['last']:,}"
    lines = [f"{span}, up to m{column['message']}: {sizes}"]
    if made := column["made"]:
        before, after = short_count(made["tokens_before"]), short_count(made["tokens_after"])
        lines.append(
            f"r{made['number']} by the {made['author']} ({made['reason']}): {before} to {after}"
        )
    if column["refusals"]:
        lines.append(f"Refused: {' '.join((column['refusal'] or '').split())[:200]}")
    return lines + ["The host compacted its history."] * bool(column["host_compactions"])
