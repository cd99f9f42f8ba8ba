"""A replay as JSON and as text."""

from unabridged.core.messages import Json
from unabridged.core.text import short_count
from unabridged.replay.run import CACHE_READ, CACHE_WRITE, Replay
from unabridged.transcripts.model import Transcript

_CHART_WIDTH, _CHART_HEIGHT = 64, 8
_LISTED_REVISIONS = 30


def as_json(name: str, transcript: Transcript, replay: Replay) -> Json:
    proxied, direct = replay.cost(proxied=True), replay.cost(proxied=False)
    return {
        "file": name,
        "host": transcript.host,
        "model": transcript.model,
        "messages": replay.messages,
        "skipped": transcript.skipped,
        "budget": replay.budget,
        "requests": [
            {"tokens": size.tokens, "host_tokens": size.host_tokens, "revision": size.revision}
            for size in replay.sizes
        ],
        "largest": max((size.tokens for size in replay.sizes), default=0),
        "largest_without_proxy": max((size.host_tokens for size in replay.sizes), default=0),
        "over_budget": sum(size.tokens > replay.budget for size in replay.sizes),
        "shortened": replay.shortened,
        "revisions": [
            {
                "address": f"r{revision.number}",
                "request": request,
                "through": f"m{revision.through}" if revision.through else None,
                "tokens_before": revision.tokens_before,
                "tokens_after": revision.tokens_after,
                "reason": revision.reason,
            }
            for request, revision in replay.revisions
        ],
        "modelled_cost": {
            "with_proxy": round(proxied),
            "without_proxy": round(direct),
            "summarizer_input": replay.summarizer_tokens,
            "ratio": round(proxied / direct, 3) if direct else 1.0,
        },
    }


def as_text(report: Json) -> str:
    cost, revisions = report["modelled_cost"], report["revisions"]
    sizes = [request["tokens"] for request in report["requests"]]
    source = ", ".join(filter(None, (report["host"], report["model"])))
    lines = [
        f"{report['file']} ({source}): {report['messages']:,} messages, {len(sizes):,} requests",
        "",
        f"Size of each request, budget {short_count(report['budget'])}",
        *_chart(sizes, max(report["budget"], report["largest"])),
        "",
        f"Revisions: {len(revisions)}. Messages shortened before sending: {report['shortened']}.",
    ]
    lines += [
        f"  {each['address']:<4} request {each['request']:<5}"
        f"{short_count(each['tokens_before']):>5} -> {short_count(each['tokens_after']):<5} "
        f"{each['reason']}"
        for each in revisions[:_LISTED_REVISIONS]
    ]
    if len(revisions) > _LISTED_REVISIONS:
        lines.append(f"  and {len(revisions) - _LISTED_REVISIONS} more; --json lists them all")
    rows = [
        ("", "with proxy", "without", ""),
        (
            "Largest request",
            short_count(report["largest"]),
            short_count(report["largest_without_proxy"]),
            "",
        ),
        (
            "Requests over budget",
            str(report["over_budget"]),
            str(sum(r["host_tokens"] > report["budget"] for r in report["requests"])),
            "",
        ),
        (
            "Modelled cost",
            short_count(cost["with_proxy"]),
            short_count(cost["without_proxy"]),
            f"ratio {cost['ratio']:.2f}",
        ),
    ]
    lines += ["", *(f"{a:<21}{b:>11}{c:>9}   {d}".rstrip() for a, b, c, d in rows), ""]
    lines += [
        f"Cost is in input tokens: cache reads {CACHE_READ}, writes {CACHE_WRITE}, a cache",
        'life of 5 minutes. "Without" is the whole history, never compacted. A transcript',
        "lacks the tool definitions and often the system prompt, so real requests are larger.",
    ]
    return "\n".join(lines)


def _chart(sizes: list[int], top: int) -> list[str]:
    """Each column shows the largest of the requests that fall in it."""
    if not sizes:
        return []
    width = min(len(sizes), _CHART_WIDTH)
    edges = [column * len(sizes) // width for column in range(width + 1)]
    eighths = [
        round(max(sizes[edges[column] : edges[column + 1]]) * _CHART_HEIGHT * 8 / top)
        for column in range(width)
    ]
    lines = []
    for row in reversed(range(_CHART_HEIGHT)):
        label = short_count(top * (row + 1) / _CHART_HEIGHT) if row % 2 else ""
        bars = "".join(" ▁▂▃▄▅▆▇█"[min(max(height - row * 8, 0), 8)] for height in eighths)
        lines.append(f"{label:>6} |{bars}".rstrip())
    return [*lines, f"{'':>6} +{'-' * width}", f"{'1':>9}{len(sizes):>{max(width - 1, 2)}}"]
