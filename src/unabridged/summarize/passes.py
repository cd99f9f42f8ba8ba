"""One pass over the digests that no model has tried: explore, leaves in parallel, then parents."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

from unabridged.core.summaries.tree import Summary
from unabridged.store.events import CapEvent
from unabridged.summarize.client import Capped, Client, Declined, Unavailable
from unabridged.summarize.explore import explore
from unabridged.summarize.reports import PassReport
from unabridged.summarize.subject import Subject
from unabridged.summarize.synthesize import write_leaf, write_parent

# Under this, the instructions alone would be a large share of the span.
SMALLEST_LEAF = 3000
_EXPLORE_SHARE, _LARGEST_EXPLORE = 0.05, 30_000
_AT_ONCE = 8


async def run_pass(
    subject: Subject, client: Client, smallest: int = SMALLEST_LEAF, *, unasked: bool = False
) -> PassReport:
    """Unasked, it spends only on what a checkpoint can show."""
    report = PassReport()
    summaries = subject.wanted_by_checkpoint() if unasked else subject.summaries()
    # The newest are the ones that a checkpoint shows, should a cap stop the pass.
    untried = [summary for summary in reversed(summaries) if not summary.tried]
    leaves = [each for each in untried if not each.children and subject.tokens(each) >= smallest]
    subject.trace("pass", untried=len(untried), leaves=len(leaves))
    findings = await _findings(subject, client, leaves)
    gate = asyncio.Semaphore(_AT_ONCE)
    capped = []

    async def settle(summary: Summary) -> None:
        address = f"s{summary.number}"
        async with gate:
            try:
                subject.save(done := await writing(summary))
            except (Capped, Unavailable) as error:
                report.problem = report.problem or str(error) or "a cap was reached"
                if isinstance(error, Capped):
                    capped.append(summary)
                if isinstance(error, Declined):
                    subject.save(replace(summary, tried=True))
                    report.rejected.append(address)
                else:
                    report.left.append(address)
            else:
                (report.written if done.written else report.rejected).append(address)

    def writing(summary: Summary) -> Awaitable[Summary]:
        if summary.children:
            return write_parent(subject, client, summary, subject.children(summary))
        return write_leaf(subject, client, summary, findings)

    await asyncio.gather(*map(settle, leaves))
    for parent in sorted((each for each in untried if each.children), key=lambda each: each.depth):
        if not report.left and any(child.written for child in subject.children(parent)):
            await settle(parent)
    if capped:
        subject.record(CapEvent(work="summary"))
    return report


async def _findings(subject: Subject, client: Client, leaves: list[Summary]) -> str:
    if leaves and not subject.is_simple(min(s.first for s in leaves), max(s.last for s in leaves)):
        tokens = min(int(sum(map(subject.tokens, leaves)) * _EXPLORE_SHARE), _LARGEST_EXPLORE)
        # With room for less than two calls it could look nothing up.
        if tokens >= 1500:
            subject.trace("explore", tokens=tokens)
            try:
                return await explore(subject, client, leaves, tokens)
            except Capped:
                subject.record(CapEvent(work="explore"))
            except Unavailable:
                pass
    return ""
