"""Writing again, from the log, the summaries that are not clean."""

from dataclasses import replace

from unabridged.core.ledger.quoting import clip
from unabridged.core.model.messages import TokenCounter
from unabridged.core.settings.table import Settings
from unabridged.core.summaries.tree import Summary
from unabridged.store.events import CapEvent, HealEvent
from unabridged.summarize import prompt
from unabridged.summarize.client import REPLY_TOKENS, Capped, Client, Declined, Unavailable
from unabridged.summarize.prune import prune
from unabridged.summarize.reports import Blocked, HealPlan, HealReport, Unclean
from unabridged.summarize.subject import Subject
from unabridged.summarize.synthesize import notes_task, write, write_parent

MOST_WINDOWS = 8
_TOO_LARGE = f"its source is larger than {MOST_WINDOWS} windows"


def candidates(subject: Subject) -> list[Summary]:
    """All that are not clean, and their ancestors: from the bottom up, mechanical first."""
    chosen: dict[int, Summary] = {}
    for summary in sorted(subject.summaries(), key=lambda each: each.depth):
        if summary.quality != "clean" or chosen.keys() & set(summary.children):
            chosen[summary.number] = summary
    return sorted(
        chosen.values(), key=lambda s: (s.refused, s.depth, s.quality != "mechanical", s.number)
    )


def plan(subject: Subject, settings: Settings, count: TokenCounter, most: int) -> HealPlan:
    """A dry run, which needs no model."""
    todo, blocked = _sorted_out(subject, _window(settings), count)
    would_heal = [Unclean(f"s{summary.number}", summary.quality) for summary in todo[:most]]
    return HealPlan(would_heal, blocked, remaining=len(todo[most:]))


async def heal(subject: Subject, client: Client, most: int) -> HealReport:
    """Each result is stored as it comes, so a heal that is stopped resumes where it was."""
    todo, blocked = _sorted_out(subject, _window(client.settings), client.count)
    report = HealReport(blocked, remaining=len(todo))
    failed: set[int] = set()
    for summary in todo[:most]:
        summary = subject.summary(summary.number)
        address = f"s{summary.number}"
        try:
            if failed & set(summary.children):
                report.blocked.append(Blocked(address, "a child could not be healed"))
                failed.add(summary.number)
            elif (new := await _unless_declined(subject, client, summary)).written:
                subject.save(new)
                (report.repaired if new.quality == "clean" else report.improved).append(address)
            else:
                subject.save(replace(summary, refused=True))
                report.refused.append(address)
                failed.add(summary.number)
        except (Capped, Unavailable) as error:
            report.problem = str(error) or "the cap on a heal was reached"
            if isinstance(error, Capped):
                subject.record(CapEvent(work="heal"))
            break
        report.remaining -= 1
    event = HealEvent(
        repaired=len(report.repaired),
        improved=len(report.improved),
        refused=len(report.refused),
        blocked=len(report.blocked),
    )
    subject.record(event)
    return report


def _window(settings: Settings) -> int:
    """A call also holds the instructions, the facts and the reply."""
    return min(settings.heal_window, settings.call_cap * 2 // 3)


def _sorted_out(
    subject: Subject, window: int, count: TokenCounter
) -> tuple[list[Summary], list[Blocked]]:
    todo, blocked = [], []
    for summary in candidates(subject):
        large = not summary.children and subject.tokens(summary) > window * MOST_WINDOWS / 2
        if large and len(_windows(subject, summary, window, count)) > MOST_WINDOWS:
            blocked.append(Blocked(f"s{summary.number}", _TOO_LARGE))
        else:
            todo.append(summary)
    return todo, blocked


async def _unless_declined(subject: Subject, client: Client, summary: Summary) -> Summary:
    try:
        return await _rewritten(subject, client, summary)
    except Declined:
        return replace(summary, written="")


async def _rewritten(subject: Subject, client: Client, summary: Summary) -> Summary:
    blank = replace(summary, written="", refused=False)
    if summary.children:
        return await write_parent(subject, client, blank, subject.children(summary))
    windows = _windows(subject, summary, _window(client.settings), client.count)
    lines = windows[0]
    if len(windows) > 1:
        # Half a set of windows is worth nothing, so the cap is checked for all of them first.
        if (
            sum(client.count("\n".join(each)) + 3 * REPLY_TOKENS for each in windows)
            > client.expenses.left
        ):
            raise Capped
        lines = []
        for index, window in enumerate(windows, 1):
            answer = await client.say("window", prompt("prose"), notes_task("\n".join(window)))
            if answer.cut_off or not answer.text:
                return blank
            lines.append(f"Notes on part {index}: {clip(answer.text, 1500)}")
    return await write(
        subject, client, blank, subject.messages(summary.first, summary.last), lines, "clean"
    )


def _windows(subject: Subject, leaf: Summary, window: int, count: TokenCounter) -> list[list[str]]:
    """All that was said, whole. Tools' output is still cut to its head, errors and tail."""
    span = leaf.first, leaf.last
    piece = window // 2
    windows: list[list[str]] = [[]]
    used = 0
    for line in prune(subject.entries(*span), subject.messages(*span), 2**60).lines:
        for text in (line[start : start + piece] for start in range(0, len(line), piece)):
            if (used := used + (size := count(text))) > window:
                windows.append([])
                used = size
            windows[-1].append(text)
    return windows
