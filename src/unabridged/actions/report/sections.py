"""What a report says, in words and tables that the terminal and the page both show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unabridged.actions.pages.lines import counted
from unabridged.actions.report.cost import CACHE_READ, CACHE_WRITE
from unabridged.core.model.messages import Json
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import preview, short_count

_COST_ROWS = {
    "reported": "Sent, as reported",
    "own_calls": "Our own model calls",
    "with_proxy": "With the proxy, modelled",
    "without_proxy": "Without it, modelled",
}


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    header: Sequence[str] = ()


def of_session(report: Json) -> list[Section]:
    """The first is the heading."""
    troubles = {
        "Messages shortened before sending": report["shortened"],
        "Compactions by the host": len(report["host_compactions"]),
        "Requests that the provider found too long": report["overflows"],
        "Internal errors": report["errors"],
    }
    put_off = [
        (str(e["request"]), short_count(e["tokens"]), e["reason"]) for e in report["put_off"]
    ]
    edits = [
        (str(e["request"]), e["via"], "yes" if e["accepted"] else "no", _start(e["text"], 200))
        for e in report["edits"]
    ]
    damage = [
        (e["address"], e["revision"], f"{e['kind'].replace('_', ' ')}: {_start(e['subject'], 100)}")
        for e in report["damage"]
    ]
    sections = [
        heading(f"Session {report['session']}", report, troubles),
        cost(report),
        revisions(report),
        Section("Revisions put off", put_off, header=("Request", "Size", "Why")),
        _summaries(report),
        _recall(report),
        Section("The model's edits", edits, header=("Request", "By", "Taken", "Verdict")),
        Section("Damage signals", damage, header=("At", "After", "Signal")),
    ]
    return [each for each in sections if each.rows or each.notes]


def heading(title: str, report: Json, counts: Mapping[str, int]) -> Section:
    source = ", ".join(filter(None, (report["host"], report["model"])))
    requests = counted(len(report["requests"]), "request")
    sizes = f"{counted(report['messages'], 'message')}, {requests}."
    notes = [f"{source}: {sizes}" if source else sizes]
    notes += [f"{name}: {count:,}." for name, count in counts.items() if count]
    if not report["requests"]:
        notes.append(
            "No request of this session has been answered through the proxy, as with one that "
            "was imported, so it has no sizes or cost."
        )
    return Section(title, notes=notes)


def revisions(report: Json) -> Section:
    rows = [
        (
            each["address"],
            str(each["request"] or "-"),
            f"{short_count(each['tokens_before'])} to {short_count(each['tokens_after'])}",
            f"{each['author']}: {each['reason']}",
        )
        for each in report["revisions"]
    ]
    return Section("Revisions", rows, () if rows else ["None."], ("", "Request", "Size", "Why"))


def cost(report: Json) -> Section:
    figures, notes = report["cost"], []
    rows = [
        (
            label,
            short_count(row["input_tokens"]),
            f"{row['cache_hit_rate'] or 0:.0%}",
            short_count(row["output_tokens"]) if row["output_tokens"] else "-",
            "unknown" if row["usd"] is None else f"${row['usd']:,.{2 if row['usd'] >= 1 else 3}f}",
        )
        for name, label in _COST_ROWS.items()
        if (row := figures[name])["requests"]
    ]
    if figures["ratio"] is not None:
        weights = f"input tokens, with cache reads at {CACHE_READ} and writes at {CACHE_WRITE}"
        basis = "list prices" if figures["ratio_of"] == "usd" else weights
        notes.append(
            f"Modelled, the proxy and its own calls cost {figures['ratio']:.2f} times as much as "
            f"sending the host's whole history, in {basis}."
        )
    if 0 < (told := figures["reported"]["requests"]) < len(report["requests"]):
        notes.append(f"The provider reported the usage of only {told:,} of the requests.")
    window = report["window"]
    if window and (over := sum(each["host_tokens"] > window for each in report["requests"])):
        notes.append(
            f"Without the proxy, {over:,} of the requests would pass the model's window of "
            f"{short_count(window)}. A host would compact first, so the saving is overstated."
        )
    if unknown := figures["unknown_prices"]:
        notes.append(f"The price of {', '.join(m or 'the model' for m in unknown)} is unknown.")
    return Section("Cost", rows, notes, ("", "Input", "Cached", "Output", "Price"))


def _summaries(report: Json) -> Section:
    work, heals = report["summarizer"], dict(report["heals"])
    purposes, runs = Counter(work["purposes"]), heals.pop("runs")
    fallbacks = {
        "to a later model": work["fallbacks"],
        "to terse bullets": purposes["terse"],
        "to the digest": sum(n for each, n in work["outcomes"].items() if "rejected" in each),
    }
    spread = "median {median:g}, from {least:g} to {most:g}"
    rows = {
        "Quality": _tally(report["summaries"]),
        "Model calls": _tally(purposes) or "none",
        "Models": _tally(work["models"]),
        "Seconds a call": work["seconds"] and spread.format(**work["seconds"]),
        "Failures": _tally(work["failures"]),
        "Caps reached": _tally(work["caps"]),
        "Fallbacks": _tally(fallbacks),
        "Verification": _tally(work["outcomes"]),
        "Scores": work["scores"] and spread.format(**work["scores"]),
        "Heals": runs and f"{runs} run: {_tally(heals) or 'nothing changed'}",
    }
    return Section("Summaries", [(name, text) for name, text in rows.items() if text])


def _recall(report: Json) -> Section:
    recall, reader = report["recall"], report["reader"]
    calls = _tally(recall["calls"])
    rows = [
        ("By the model", f"{calls}; {short_count(recall['tokens'])} tokens" if calls else "none")
    ]
    if reader["questions"]:
        rows.append(("The reader", f"answered {reader['answered']} of {reader['questions']}"))
    return Section("Recall", rows)


def _start(text: str, length: int) -> str:
    return preview(mask_secrets(text), length)


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common() if count)
