"""The whole log: open loops, and a tree of summaries that leads down to the originals."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from unabridged.actions.caller import Caller
from unabridged.actions.recall import run_describe
from unabridged.actions.results import Result
from unabridged.core.ledger.state import OpenLoop, open_loops
from unabridged.core.summaries.tree import Summary, roots
from unabridged.core.text import preview
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.stored import read_ledger
from unabridged.recall.descriptions import MessagePreview, RangeDescription
from unabridged.store.log import Log

LOOPS = "loops"
_RANGE = 100


@dataclass(frozen=True)
class Node:
    """A summary, or a range of messages that has none."""

    name: str
    span: str
    children: "Sequence[Node | MessagePreview] | None"
    """None while it is closed."""
    quality: str = ""
    score: int | None = None
    preview: str = ""


@dataclass(frozen=True)
class History(Result):
    messages: int
    summaries: int
    loops: list[OpenLoop] | None
    """None while they are closed."""
    tree: list[Node]


def read(
    caller: Caller, opened: Container[str] = (LOOPS,), cache: LedgerCache | None = None
) -> History:
    """Only the nodes in `opened` have their children read."""
    store, session = caller.store, caller.session()
    branch = store.outline.branch(session.id, session.tip)
    log = Log(session, summaries=store.outline.summaries(session.id))
    summaries, handovers = log.summaries_on(branch), log.handovers_on(branch)
    by_number, tops = {each.number: each for each in summaries}, roots(summaries)

    def summarized(summary: Summary) -> Node:
        name, span = f"s{summary.number}", f"m{summary.first}-m{summary.last}"
        children: Sequence[Node | MessagePreview] | None = None
        if name in opened:
            below = [summarized(by_number[n]) for n in summary.children if n in by_number]
            children = below or _messages(caller, span)
        text = preview(caller.shown(summary.written or summary.text), 200)
        score = summary.score if summary.written else None
        return Node(name, span, children, summary.quality, score, text)

    def unsummarized(numbers: Sequence[int]) -> Node:
        # A range is named by its start, so that it stays open while it grows.
        name, span = f"from m{numbers[0]}", f"m{numbers[0]}-m{numbers[-1]}"
        return Node(name, span, _messages(caller, span) if name in opened else None)

    rest = [number for number in branch if not tops or number > tops[-1].last]
    ranges = [rest[at : at + _RANGE] for at in range(0, len(rest), _RANGE)]
    loops = _open_loops(caller, cache) if LOOPS in opened else None
    tree = [*map(summarized, tops), *map(unsummarized, ranges), *map(summarized, handovers)]
    return History(len(branch), len(summaries) + len(handovers), loops, tree)


def _messages(caller: Caller, span: str) -> list[MessagePreview]:
    described = run_describe(caller, span).description
    assert isinstance(described, RangeDescription)
    return described.messages


def _open_loops(caller: Caller, cache: LedgerCache | None) -> list[OpenLoop]:
    # The ledger is not stored, so this reads every message that `cache` has not.
    loops = open_loops(read_ledger(caller.store, caller.log(), cache))
    return [replace(loop, summary=caller.shown(loop.summary)) for loop in loops]
