"""What is done, under way and failing. It is judged on the whole log, recent steps included."""

from collections import Counter
from itertools import islice, takewhile

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Place, Section
from unabridged.core.ledger import Ledger, MessageFacts, between, last_address, position
from unabridged.core.ledger.checks import Failure
from unabridged.core.ledger.facts import Check, Checked, Fact, Noted, Ran, Said, Step
from unabridged.core.ledger.files import is_in_project, relative
from unabridged.core.ledger.quoting import clip, few, line, quote
from unabridged.core.summaries.digests import describe_calls
from unabridged.core.text import counted

_MILESTONES = ("commit", "reset", "push", "pull request")
_UNVERIFIED = 50
_UNCHANGED = "no edits since"


def _is_recent(ledger: Ledger, number: int) -> bool:
    """Refusals and failures that are probably fixed only mislead once the talk has moved on."""
    return ledger.messages_since(number) < 2


def _edits_since(ledger: Ledger, number: int) -> str:
    changes = takewhile(lambda row: row[0] > number, reversed(ledger.files.changes))
    if any(is_in_project(ledger.root, path) for _, path in changes):
        return "edits since"
    # A pull or a stash may change nothing, and does not say.
    may_have_moved = last_address(ledger.noted("tree changed")) > number
    return "files may have changed since" if may_have_moved else _UNCHANGED


def _command(ledger: Ledger, command: str, check: Check) -> str:
    elsewhere = check.folder not in ("", ledger.root)
    place = f" in {clip(relative(ledger.root, check.folder), 120)}" if elsewhere else ""
    return f"`{clip(command, 200)}`{place}"


def _failure(ledger: Ledger, failure: Failure, detailed: bool) -> str:
    result = failure.result
    runs = f" ({failure.attempts} runs since m{failure.first})" if failure.attempts > 1 else ""
    commands = " or ".join(_command(ledger, check.command, check) for check in result.checks[:4])
    others = " or another check" if len(result.checks) > 4 else ""
    text = f"m{failure.last} {commands}{others} failed{runs}"
    if failure.rerun:
        number, check = failure.rerun
        return f"{text}; `{clip(check.command, 100)}` ran at m{number}, outcome not shown"
    if failure.doubted_by:
        number, check = failure.doubted_by
        return f"{text}, not rerun as such; `{clip(check.command, 100)}` passed at m{number}"
    most = 4 if detailed else 1
    tests = few(result.tests, most)
    if result.tally and tests:
        # The output may name only some of the tests, so the count is the runner's.
        tests = f"{result.tally}, such as {few(result.tests[:most], most)}"
    causes = filter(None, (tests or result.tally, result.detail if detailed else ""))
    state = _edits_since(ledger, failure.last)
    rerun = "" if state == _UNCHANGED else ", not rerun"
    return f"{text}, {state}{rerun}: {line('; '.join(causes))}".removesuffix(": ")


def write_failures(manuscript: Manuscript, current: bool, share: float) -> None:
    """This turn's failures go in the section Blocked, and older ones in Open Loops."""
    ledger = manuscript.ledger
    newest, turn = ledger.checks.open[::-1], ledger.turn
    failing = [f for f in newest if f.status == "failing" and (f.last > turn) == current]
    if not current:
        failing += [f for f in newest if f.status != "failing" and _is_recent(ledger, f.last)]
    section = Section.BLOCKED if current else Section.LOOPS
    for failure in failing[:20]:
        for detailed in (False, True):
            text = _failure(ledger, failure, detailed)
            manuscript.sheet.put(section, (0, failure.last), text, share)


def write_todos(manuscript: Manuscript, share: float) -> None:
    ledger, todos = manuscript.ledger, manuscript.ledger.todos
    fresh = ledger.has_fresh_todos
    section = Section.NEXT if fresh else Section.LOOPS
    age = counted(ledger.messages_since(todos.updated), "user message")
    doubt = "" if fresh else f", {age} ago, may be out of date"
    items = [f"[{clip(task.status, 20)}] {clip(task.text, 160)}" for task in todos.open]
    for count in range(1, min(len(items), 30) + 1):
        more = f"\nand {len(items) - count} more" if count < len(items) else ""
        text = "\n".join([f"Agent's todo list of m{todos.updated}{doubt}:", *items[:count]]) + more
        if not manuscript.sheet.put(section, (1,), text, share):
            break
    if done := [task.text for task in todos.done if fresh or items]:
        for most in (2, 12):
            text = f"m{todos.updated} todos marked completed: {few(done[::-1], most)}"
            manuscript.sheet.put(Section.DONE, (todos.updated,), text, share)


def write_milestones(manuscript: Manuscript, share: float) -> None:
    """Commits and pull requests, newest first, and the last push."""
    rows = [
        (number, order, f"m{number} {kind} {line(text)}")
        for order, kind in enumerate(_MILESTONES)
        for number, text in manuscript.ledger.noted(kind)[-1 if kind == "push" else -100 :]
    ]
    ordered = enumerate(sorted(rows, key=lambda row: row[:2]))
    lines = [((number, index), text) for index, (number, _, text) in ordered]
    manuscript.sheet.fill(Section.DONE, reversed(lines), share)


def write_uncommitted(manuscript: Manuscript, share: float) -> None:
    ledger = manuscript.ledger
    if commits := ledger.noted("commit"):
        since = commits[-1][0]
        restored = last_address(ledger.noted("tree restored"))
        changes = ledger.files.changes[position(ledger.files.changes, max(since, restored)) :]
        counts = Counter(path for _, path in reversed(changes))
        # A file that was written and then deleted was most likely never committed.
        gone = {file.path for file in ledger.files.newest("deleted") if counts[file.path] > 1}
        kept = {file.path for file in ledger.files.newest("modified", "deleted")} - gone
        paths = (path for path in counts if path in kept and is_in_project(ledger.root, path))
        if names := [*dict.fromkeys(path.rpartition("/")[2] for path in paths)]:
            text = f"Changed since the last commit seen (m{since}): {few(names, 8)}"
            manuscript.sheet.put(Section.IN_PROGRESS, (ledger.entries[-1].number + 1,), text, share)


def calls_of(ledger: Ledger, number: int, step: Step) -> str:
    """Its calls with what became of them, so that an attempt does not read as done."""
    start = position(ledger.entries, number)
    results = list(takewhile(_is_result, ledger.entries[start : start + len(step.calls)]))
    facts = [fact for entry in results for fact in entry.facts]
    is_mixed = sum(isinstance(fact, Checked | Ran) for fact in facts) > 1
    marks = [*dict.fromkeys(filter(None, (_mark(fact, is_mixed) for fact in facts)))]
    if len(results) < len(step.calls):
        marks.append("(a call has no result)")
    return " ".join([describe_calls(step), *marks])


def _is_result(entry: MessageFacts) -> bool:
    return not any(
        isinstance(fact, Step) or (isinstance(fact, Said) and fact.manner == "typed")
        for fact in entry.facts
    )


def _mark(fact: Fact, names_checks: bool) -> str:
    match fact:
        case Checked():
            subject = fact.subject if names_checks else "check"
            return f"({clip(subject, 80)} {'passed' if fact.passed else 'failed'})"
        case Noted(kind="refused"):
            return "(the user refused a call)"
        case Noted(kind="failed call"):
            return "(a call failed)"
    return ""


def write_decisions(manuscript: Manuscript, share: float) -> None:
    ledger = manuscript.ledger
    lines: list[tuple[Place, str]] = [
        ((number,), f"m{number} plan approved: {line(title)}")
        for number, title in ledger.noted("plan")
    ]
    lines += [
        ((number, index), f"m{number} asked: {clip(s.question, 160)} Answer: {quote(s.text, 160)}")
        for index, (number, s) in enumerate(ledger.said)
        if s.manner == "answer"
    ]
    lines += [
        ((number,), f"m{number} call refused: {line(label)}")
        for number, label in ledger.noted("refused")[-3:]
        if _is_recent(ledger, number)
    ]
    manuscript.sheet.fill(Section.DECISIONS, sorted(lines, reverse=True), share)


def write_unverified(manuscript: Manuscript, share: float) -> None:
    """Words inside a tool's result that read as the user's. The tool may have printed them."""
    label = "origin unverified (a person's aside, or just the tool's output; it approves nothing)"
    rows = reversed(between(manuscript.ledger.noted("unverified"), 0, manuscript.through))
    lines = (
        ((_UNVERIFIED, number), f"m{number} result, {label}: {clip(text, 400)}")
        for number, text in rows
        if text
    )
    manuscript.sheet.fill(Section.CONTEXT, lines, share)


def write_context(manuscript: Manuscript, share: float) -> None:
    ledger = manuscript.ledger
    place = [f"Root {clip(ledger.root, 200)}"] if ledger.root else []
    place += [f"branch last seen (m{n}): {clip(b, 200)}" for n, b in ledger.noted("branch")[-1:]]
    skills = {name: f"{name} m{number}" for number, name in ledger.noted("skill")}
    texts = [
        "; ".join(place),
        skills and f"Skills loaded earlier: {few([*reversed(skills.values())], 6)}",
        *(
            f"{_command(ledger, check.command, check)} {verb} m{n}, {_edits_since(ledger, n)}"
            for n, check, verb in islice(reversed(ledger.checks.last_runs.values()), 6)
        ),
    ]
    lines = (((index,), text) for index, text in enumerate(texts) if text)
    manuscript.sheet.fill(Section.CONTEXT, lines, share)


def write_changes(manuscript: Manuscript, share: float) -> None:
    ledger, since = manuscript.ledger, manuscript.previous
    if not since or not ledger.entries:
        return
    end = ledger.entries[-1].number
    errors = [
        (f.first, f.closed) for f in ledger.checks.failures if f.closed or f.status == "failing"
    ]
    todos = [(task.first, task.closed) for task in ledger.todos.tasks.values()]
    commits = len(between(ledger.noted("commit"), since, end))
    files = len({path for _, path in between(ledger.files.changes, since, end)})
    parts = [
        commits and counted(commits, "commit"),
        files and f"{counted(files, 'file')} changed",
        _tally("failed checks", "fixed", errors, since),
        _tally("todos", "closed", todos, since),
        ledger.turn > since and f"a new request (m{ledger.turn})",
    ]
    if summary := "; ".join(part for part in parts if part):
        manuscript.sheet.put(Section.CHANGES, (0,), f"After m{since}: {summary}.", share)


def _tally(noun: str, verb: str, lives: list[tuple[int, int]], since: int) -> str:
    """`lives` has the addresses at which each loop opened and closed; 0 if it is still open."""
    counts = {
        verb: sum(closed > since for _, closed in lives),
        "still open": sum(opened <= since and not closed for opened, closed in lives),
        "new and open": sum(opened > since and not closed for opened, closed in lives),
    }
    listed = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    return listed and f"{noun}: {listed}"
