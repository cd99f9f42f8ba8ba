"""A replay as JSON, as text and as a page."""

from pathlib import Path

from unabridged.actions.report import facts, page, sections, text
from unabridged.actions.report.cost import (
    CACHE_READ,
    CACHE_WRITE,
    compare,
    in_input_tokens,
    modelled,
)
from unabridged.actions.report.sections import Section
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count
from unabridged.replay.run import Replay
from unabridged.transcripts.model import Transcript

_HOW_MEASURED = (
    f"Modelled cost is in input tokens: cache reads {CACHE_READ}, writes {CACHE_WRITE}, a cache "
    'life of 5 minutes. "Without" is the whole history, never compacted. A transcript lacks the '
    "tool definitions and often the system prompt, so real requests are larger."
)


def as_json(name: str, transcript: Transcript, replay: Replay) -> Json:
    sizes = replay.sizes
    budget = max(size.budget for size in sizes)
    summarizer_input = sum(call.usage.input for call in replay.own_calls)
    proxied = in_input_tokens(modelled(sizes, proxied=True)) + summarizer_input
    direct = in_input_tokens(modelled(sizes, proxied=False))
    return {
        "file": name,
        "host": transcript.host,
        "model": transcript.model,
        "messages": len(transcript.records),
        "skipped": transcript.skipped,
        "budget": budget,
        **facts.history(sizes, replay.revisions),
        "largest": max(size.tokens for size in sizes),
        "largest_without_proxy": max(size.host_tokens for size in sizes),
        "over_budget": sum(size.tokens > budget for size in sizes),
        "shortened": replay.shortened,
        "modelled_cost": {
            "with_proxy": round(proxied),
            "without_proxy": round(direct),
            "summarizer_input": summarizer_input,
            "ratio": round(proxied / direct, 3) if direct else 1.0,
        },
    }


def as_text(report: Json) -> str:
    return text.render(_sections(report), report)


def write_page(name: str, report: Json, replay: Replay) -> Path:
    """Only the page has prices, since looking them up takes a second."""
    priced = report | {"cost": compare(replay.sizes, replay.own_calls), "window": replay.window}
    parts = [*_sections(report), sections.cost(priced)._replace(title="Price of the input")]
    return page.write(Path.cwd(), name, parts, report, replay.checkpoints)


def _sections(report: Json) -> list[Section]:
    cost, largest = report["modelled_cost"], (report["largest"], report["largest_without_proxy"])
    costs = cost["with_proxy"], cost["without_proxy"]
    over = sum(each["host_tokens"] > report["budget"] for each in report["requests"])
    rows = [
        ("Largest request", *map(short_count, largest), ""),
        ("Requests over budget", str(report["over_budget"]), str(over), ""),
        ("Modelled cost", *map(short_count, costs), f"ratio {cost['ratio']:.2f}"),
    ]
    shortened = {"Messages shortened before sending": report["shortened"]}
    return [
        sections.heading(f"Replay of {report['file']}", report, shortened),
        sections.revisions(report),
        Section("Result", rows, [_HOW_MEASURED], ("", "With the proxy", "Without", "")),
    ]
