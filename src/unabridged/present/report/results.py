"""What the report of a session or of a replay says."""

from collections import Counter
from collections.abc import Mapping, Sequence

from unabridged.actions.report.cost import CACHE_READ, CACHE_WRITE, Cost
from unabridged.actions.report.results import ReplayReport, Report, ReportPage, Spread
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import counted, preview, short_count
from unabridged.present import draws
from unabridged.present.document import Bar, Chart, Document, Quotes, Section, Table
from unabridged.present.report.money import dollars

_CHART_HEIGHT = 10
_SHORTENED = "Messages shortened before sending"
_HOW_MEASURED = (
    f"Modelled cost is in input tokens: cache reads {CACHE_READ}, writes {CACHE_WRITE}, a cache "
    'life of 5 minutes. "Without" is the whole history, never compacted. A transcript lacks the '
    "tool definitions and often the system prompt, so real requests are larger."
)


@draws
def _session(report: Report) -> Document:
    troubles = {
        _SHORTENED: report.shortened,
        "Compactions by the host": len(report.host_compactions),
        "Requests that the provider found too long": report.overflows,
        "Internal errors": report.errors,
    }
    put_off = [(str(e.request), short_count(e.tokens), e.reason) for e in report.put_off]
    edits = [
        (str(e.request), e.via, "yes" if e.accepted else "no", _start(e.text, 200))
        for e in report.edits
    ]
    damage = [
        (e.address, e.revision, f"{e.kind.replace('_', ' ')}: {_start(e.subject, 100)}")
        for e in report.damage
    ]
    sections = [
        _cost("Cost", report.cost, report),
        _revisions(report),
        Section("Revisions put off", Table(put_off, ("Request", "Size", "Why"))),
        _summaries(report),
        _recall(report),
        Section("The model's edits", Table(edits, ("Request", "By", "Taken", "Verdict"))),
        Section("Damage signals", Table(damage, ("At", "After", "Signal"))),
    ]
    return [
        _heading(f"Session {report.session}", report, troubles),
        *_chart(report, [each.request for each in report.host_compactions]),
        *(each for each in sections if each.notes or (each.table and each.table.rows)),
        *([f"\nWrote {report.html}"] if report.html else []),
    ]


@draws
def _replay(report: ReplayReport) -> Document:
    cost, largest = report.modelled_cost, (report.largest, report.largest_without_proxy)
    costs = cost.with_proxy, cost.without_proxy
    over = sum(each.host_tokens > report.budget for each in report.requests)
    rows = [
        ("Largest request", *map(short_count, largest), ""),
        ("Requests over budget", str(report.over_budget), str(over), ""),
        ("Modelled cost", *map(short_count, costs), f"ratio {cost.ratio:.2f}"),
    ]
    return [
        _heading(f"Replay of {report.file}", report, {_SHORTENED: report.shortened}),
        *_chart(report),
        _revisions(report),
        Section("Result", Table(rows, ("", "With the proxy", "Without", "")), [_HOW_MEASURED]),
    ]


@draws
def _page(page: ReportPage) -> Document:
    report = page.report
    blocks = list(_session(report) if isinstance(report, Report) else _replay(report))
    if page.prices:
        blocks.append(_cost("Price of the input", page.prices, report))
    names = {e.address: f"{e.address}, up to {e.through}" for e in report.revisions if e.through}
    names[""] = "The whole session"
    texts = {names.get(address, address): text for address, text in page.checkpoints.items()}
    return [*blocks, Quotes("Checkpoints", texts)]


def _heading(title: str, report: Report | ReplayReport, counts: Mapping[str, int]) -> Section:
    source = ", ".join(filter(None, (report.host, report.model)))
    sizes = f"{counted(report.messages, 'message')}, {counted(len(report.requests), 'request')}."
    notes = [f"{source}: {sizes}" if source else sizes]
    notes += [f"{name}: {count:,}." for name, count in counts.items() if count]
    if not report.requests:
        notes.append(
            "No request of this session has been answered through the proxy, as with one that "
            "was imported, so it has no sizes or savings."
        )
    return Section(title, notes=notes)


def _chart(report: Report | ReplayReport, host_compactions: Sequence[int] = ()) -> Document:
    bars = [Bar(n, n, e.tokens, e.host_tokens, e.budget) for n, e in enumerate(report.requests, 1)]
    revisions = [each.request for each in report.revisions]
    chart = Chart(bars, _CHART_HEIGHT, revisions=revisions, host_compactions=host_compactions)
    return [chart] if bars else []


def _revisions(report: Report | ReplayReport) -> Section:
    rows = [
        (
            each.address,
            str(each.request or "-"),
            f"{short_count(each.tokens_before)} to {short_count(each.tokens_after)}",
            f"{each.author}: {each.reason}",
        )
        for each in report.revisions
    ]
    table = Table(rows, ("", "Request", "Size", "Why"))
    return Section("Revisions", table, () if rows else ["None."])


def _cost(title: str, cost: Cost, report: Report | ReplayReport) -> Section:
    totals = {
        "Sent, as reported": cost.reported,
        "Our own model calls": cost.own_calls,
    }
    # Two equal estimates beside the provider's figure would look like a surcharge.
    is_compared = cost.with_proxy != cost.without_proxy or not cost.reported.requests
    if is_compared:
        totals["With the proxy, modelled"] = cost.with_proxy
        totals["Without it, modelled"] = cost.without_proxy
    rows = [
        (
            label,
            short_count(total.input_tokens),
            f"{total.cache_hit_rate or 0:.0%}",
            short_count(total.output_tokens) if total.output_tokens else "-",
            dollars(total.usd),
        )
        for label, total in totals.items()
        if total.requests
    ]
    notes = []
    if not is_compared:
        notes.append("The proxy made no request smaller, so there is no saving to show.")
    elif cost.ratio is not None:
        weights = f"input tokens, with cache reads at {CACHE_READ} and writes at {CACHE_WRITE}"
        basis = "list prices" if cost.ratio_of == "usd" else weights
        notes.append(
            f"Modelled, the proxy and its own calls cost {cost.ratio:.2f} times as much as "
            f"sending the host's whole history, in {basis}."
        )
    if 0 < (told := cost.reported.requests) < len(report.requests):
        notes.append(f"The provider reported the usage of only {told:,} of the requests.")
    window = report.window
    if window and (over := sum(each.host_tokens > window for each in report.requests)):
        notes.append(
            f"Without the proxy, {over:,} of the requests would pass the model's window of "
            f"{short_count(window)}. A host would compact first, so the saving is overstated."
        )
    if unknown := cost.unknown_prices:
        notes.append(f"The price of {', '.join(m or 'the model' for m in unknown)} is unknown.")
    return Section(title, Table(rows, ("", "Input", "Cached", "Output", "Price")), notes)


def _summaries(report: Report) -> Section:
    work, heals = report.summarizer, report.heals
    fallbacks = {
        "to a later model": work.fallbacks,
        "to terse bullets": work.purposes.get("terse", 0),
        "to the digest": sum(n for each, n in work.outcomes.items() if "rejected" in each),
    }
    kept, rejected = report.handovers, report.handovers.rejected
    handovers = {"by request": kept.request, "by tool": kept.tool}
    handovers |= {f"not kept ({reason})": count for reason, count in rejected.items()}
    healed = _tally({name: count for name, count in vars(heals).items() if name != "runs"})
    rows = {
        "Quality": _tally(report.summaries),
        "Model calls": _tally(work.purposes) or "none",
        "Models": _tally(work.models),
        "Seconds a call": _spread(work.seconds),
        "Failures": _tally(work.failures),
        "Caps reached": _tally(work.caps),
        "Fallbacks": _tally(fallbacks),
        "Verification": _tally(work.outcomes),
        "Scores": _spread(work.scores),
        "Handovers": _tally(handovers),
        "Heals": f"{heals.runs} run: {healed or 'nothing changed'}" if heals.runs else "",
    }
    return Section("Summaries", Table([(name, text) for name, text in rows.items() if text]))


def _recall(report: Report) -> Section:
    calls, reader = _tally(report.recall.calls), report.reader
    tokens = short_count(report.recall.tokens)
    rows = [("By the model", f"{calls}; {tokens} tokens" if calls else "none")]
    if reader.questions:
        rows.append(("The reader", f"answered {reader.answered} of {reader.questions}"))
    return Section("Recall", Table(rows))


def _spread(of: Spread | None) -> str:
    return f"median {of.median:g}, from {of.least:g} to {of.most:g}" if of else ""


def _start(text: str, length: int) -> str:
    return preview(mask_secrets(text), length)


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common() if count)
