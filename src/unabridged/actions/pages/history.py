"""The whole log: open loops, and a tree of summaries that leads down to the originals."""

from collections.abc import Container, Iterator, Sequence

from rich.text import Text

from unabridged.actions.action import Caller
from unabridged.actions.pages.input import entry_line
from unabridged.actions.pages.lines import BAD, GOOD, NOTICE, QUIET, Row, arrow, folded, line
from unabridged.actions.recall import run_describe
from unabridged.actions.results import as_json
from unabridged.core.ledger.state import open_loops
from unabridged.core.model.messages import Json
from unabridged.core.summaries.tree import Summary, roots
from unabridged.core.text import preview
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.stored import read_ledger
from unabridged.store.log import Log

LOOPS = "loops"
_RANGE = 100
_QUALITIES = {
    "clean": ("●", GOOD),
    "derived": ("◐", NOTICE),
    "clipped": ("◐", NOTICE),
    "mechanical": ("○", QUIET),
}


def read(
    caller: Caller, opened: Container[str] = (LOOPS,), cache: LedgerCache | None = None
) -> Json:
    """Only the nodes in `opened` have their children read."""
    store, session = caller.store, caller.session()
    branch = store.outline.branch(session.id, session.tip)
    summaries = Log(session, summaries=store.outline.summaries(session.id)).summaries_on(branch)
    by_number, tops = {each.number: each for each in summaries}, roots(summaries)

    def node(address: str, first: int, last: int, below: Sequence[int] = ()) -> Json:
        span, children = f"m{first}-m{last}", None
        if address in opened:
            children = [tree(by_number[number]) for number in below if number in by_number]
            children = children or as_json(run_describe(caller, span))["messages"]
        return {"address": address, "span": span, "children": children}

    def tree(summary: Summary) -> Json:
        return node(f"s{summary.number}", summary.first, summary.last, summary.children) | {
            "quality": summary.quality,
            "score": summary.score if summary.written else None,
            "preview": preview(caller.shown(summary.written or summary.text), 200),
        }

    rest = [number for number in branch if not tops or number > tops[-1].last]
    ranges = [rest[at : at + _RANGE] for at in range(0, len(rest), _RANGE)]
    loops = None
    if LOOPS in opened:
        # The ledger is not stored, so this reads every message that `cache` has not.
        loops = as_json(open_loops(read_ledger(store, caller.log(), cache)))
        loops = [loop | {"summary": caller.shown(loop["summary"])} for loop in loops]
    return {
        "session": session.id,
        "messages": len(branch),
        "summaries": len(summaries),
        "loops": loops,
        # A range is named by its start, so that it stays open while it grows.
        "tree": [*map(tree, tops), *(node(f"from m{r[0]}", r[0], r[-1]) for r in ranges)],
    }


def heading(data: Json, width: int) -> list[Text]:
    legend = "● clean  ◐ from cut or unclean sources  ○ digest, made without a model"
    size = f"Messages {data['messages']:,}, summaries {data['summaries']:,}"
    return [line((size, "bold")), line((legend if data["summaries"] else "", QUIET))]


def rows(data: Json, width: int) -> list[Row]:
    loops = data["loops"]
    count = "" if loops is None else f": {len(loops) or 'none'}"
    found = [Row(line(arrow(loops is not None), (f"Open loops{count}", "bold")), LOOPS)]
    for loop in loops or ():
        kind = (f"{loop['type']:<10}", BAD if loop["priority"] == "high" else NOTICE)
        text = line((f"  {loop['address']:<6} ", QUIET), kind, preview(loop["summary"], 200))
        found.append(Row(text, loop["address"]))
    return found + list(_tree(data["tree"], ""))


def _tree(nodes: list[Json], indent: str) -> Iterator[Row]:
    for node in nodes:
        if "role" in node:
            yield Row(entry_line(node, indent), node["address"])
            continue
        text = line(indent, arrow(node["children"] is not None))
        if quality := node.get("quality"):
            mark, style = _QUALITIES.get(quality, ("◐", NOTICE))
            grade = f"{quality} {node['score']}" if node["score"] is not None else "digest"
            title = f"{node['address']} {node['span']} "
            text += line(
                (f"{mark} ", style), (title, "bold"), (f"{grade}  ", style), node["preview"]
            )
        else:
            text += line((node["span"], "bold"), (" not summarized", QUIET))
        yield Row(text, node["address"])
        yield from _tree(node["children"] or [], indent + "  ")


def hit_rows(found: Json, query: str, width: int) -> list[Row]:
    """For the result of `grep`."""
    listed = []
    for hit in found["hits"]:
        notes = [*dict.fromkeys(hit["tools"]), *filter(None, [hit["summary"]])]
        notes += ["abandoned branch"] * hit["abandoned"]
        title = line((f"{hit['address']} {hit['role']} ", "bold"), (", ".join(notes), QUIET))
        excerpt = line(" ".join(hit["excerpt"].split()))
        excerpt.highlight_words(query.split(), NOTICE, case_sensitive=False)
        lines = [title, *(line("  ") + each for each in folded(excerpt, width - 2))]
        listed += [Row(text, hit["address"]) for text in lines]
    return listed
