"""What the report of all sessions says."""

from collections.abc import Mapping
from datetime import datetime

from unabridged.actions.report.totals import Spending, Spent
from unabridged.core.text import counted, short_count
from unabridged.present import draws
from unabridged.present.document import Document, Section, Table, line
from unabridged.present.report.money import dollars

_SPENT = ("Requests", "Input", "Cached", "Output", "Price", "Saved")


@draws
def _spending(spending: Spending) -> Document:
    total, own = spending.total, spending.own_calls
    title = "All sessions"
    if spending.since:
        title += f" since {datetime.fromisoformat(spending.since):%Y-%m-%d %H:%M}"
    wrote = [f"\nWrote {spending.html}"] if spending.html else []
    notes = []
    if unknown := [name for name, each in spending.models.items() if each.unpriced_requests]:
        names = ", ".join(_name(each) for each in unknown)
        notes.append(f"The price of {names} is unknown, so no sum of money includes it.")
    if count := spending.unreported_requests:
        notes.append(f"Left out, since the provider gave no usage: {counted(count, 'request')}.")
    if not total.requests:
        hint = "`unabridged import --all` adds what your hosts saved."
        if spending.since:
            hint = "Without --since, the report goes further back."
        notes.append(f"No usage was found. {hint}")
        return [Section(title, notes=notes), *wrote]
    summary = (
        f"Price: {_price(total)}, for {counted(total.requests, 'request')} in "
        f"{counted(spending.sessions, 'session')}. These are list prices: a subscription is not "
        "billed by the token."
    )
    if spending.has_saved_claude_code:
        notes.append(
            "Some versions of Claude Code save too few output tokens, so the prices of imported "
            "sessions can be low."
        )
    if own.requests:
        notes.append(f"Included: {counted(own.requests, 'call')} of our own. Price: {_price(own)}.")
    notes.append(
        "Savings are modelled: the host's whole history, less what was sent and our own calls. "
        "What did not go through the proxy saved nothing."
    )
    if count := spending.requests_past_window:
        notes.append(
            f"Without the proxy, {count:,} of the requests would pass the model's window. "
            "A host would compact first, so the saving is overstated."
        )

    def ranked(column: str, rows: Mapping[str, Spent]) -> Section:
        cells = [(*_spent(each), _name(name)) for name, each in rows.items()]
        return Section(f"By {column.lower()}", Table(cells, (*_SPENT, column)), is_ranked=True)

    days = [(_name(day), *_spent(each)) for day, each in spending.days.items()]
    return [
        Section(title, notes=[summary]),
        Section("By day", Table([*days, ("Total", *_spent(total))], ("Day", *_SPENT))),
        ranked("Project", spending.projects),
        ranked("Model", spending.models),
        Section("Notes", notes=notes),
        *wrote,
    ]


def _spent(spent: Spent) -> tuple[str, ...]:
    saved, sign = abs(spent.saved_tokens), "-" if spent.saved_tokens < 0 else ""
    return (
        f"{spent.requests:,}",
        short_count(spent.input_tokens),
        f"{spent.cache_read_tokens / max(spent.input_tokens, 1):.0%}",
        short_count(spent.output_tokens),
        _price(spent),
        f"{sign}{short_count(saved)}, {dollars(spent.saved_usd)}"
        if saved or spent.saved_usd
        else "-",
    )


def _price(spent: Spent) -> str:
    is_partial = spent.unpriced_requests and spent.usd is not None
    return dollars(spent.usd) + (" + unknown" if is_partial else "")


def _name(stored: str) -> str:
    return line(stored).plain or "(none)"
