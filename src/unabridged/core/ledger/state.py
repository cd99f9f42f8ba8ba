"""The ledger as plain data, under pi-smart-compact's field names, with addresses added."""

from dataclasses import dataclass, field

from unabridged.core.ledger import phrases
from unabridged.core.ledger.checks import Failure
from unabridged.core.ledger.ledger import Ledger

_TODO_PRIORITIES = {"high": "high", "low": "low"}


@dataclass(frozen=True)
class Item:
    id: str
    address: str


@dataclass(frozen=True)
class Decision(Item):
    type: str
    summary: str


@dataclass(frozen=True)
class AnsweredQuestion(Decision):
    userResponse: str


@dataclass(frozen=True)
class Constraint(Item):
    text: str
    category: str
    confidence: float


@dataclass(frozen=True)
class FailedCheck(Item):
    message: str
    tool: str
    files: list[str]
    command: str
    tests: list[str]
    attempts: int
    status: str
    resolvedAt: str | None


@dataclass(frozen=True)
class OpenLoop(Item):
    type: str
    priority: str
    summary: str
    status: str = "open"
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LedgerState:
    goal: str | None
    goalAddress: str | None
    decisions: list[Decision | AnsweredQuestion]
    constraints: list[Constraint]
    modifiedFiles: list[str]
    readFiles: list[str]
    deletedFiles: list[str]
    fileAddresses: dict[str, str]
    unresolvedErrors: list[FailedCheck]
    resolvedErrors: list[FailedCheck]
    openLoops: list[OpenLoop]
    nextActions: list[str]
    sessionType: str


def ledger_state(ledger: Ledger) -> LedgerState:
    modified = ledger.files.newest("modified", "reverted")
    read, deleted = ledger.files.newest("read"), ledger.files.newest("deleted")
    goal = ledger.latest_request
    # A bare go-ahead is no goal, so the request behind it stands in.
    if goal and phrases.is_bare(goal[1].text):
        goal = ledger.request_behind(goal[0]) or goal
    return LedgerState(
        goal=goal[1].text if goal else None,
        goalAddress=f"m{goal[0]}" if goal else None,
        decisions=_decisions(ledger),
        constraints=[
            Constraint(rule.id, f"m{rule.number}", rule.text, rule.kind, rule.confidence)
            for rule in ledger.constraints
        ],
        modifiedFiles=[file.path for file in modified],
        readFiles=[file.path for file in read],
        deletedFiles=[file.path for file in deleted],
        fileAddresses={
            file.path: f"m{file.changed or file.touches[-1]}" for file in modified + read + deleted
        },
        unresolvedErrors=[_failed_check(failure) for failure in ledger.checks.open],
        resolvedErrors=[_failed_check(each) for each in ledger.checks.failures if each.closed],
        openLoops=open_loops(ledger),
        nextActions=[task.text for task in ledger.todos.open if ledger.has_fresh_todos],
        sessionType=_session_type(ledger),
    )


def _decisions(ledger: Ledger) -> list[Decision]:
    found: list[Decision] = [
        AnsweredQuestion(f"answer-m{n}-{i}", f"m{n}", "explicit", said.question, said.text)
        for i, (n, said) in enumerate(ledger.said, 1)
        if said.manner == "answer"
    ]
    found += [
        Decision(f"plan-m{n}", f"m{n}", "explicit", f"Approved plan: {title}")
        for n, title in ledger.noted("plan")
    ]
    found += [
        Decision(remark.id, f"m{remark.number}", "implicit", remark.text)
        for remark in ledger.remarks
        if remark.kind == "decision"
    ]
    return sorted(found, key=lambda decision: int(decision.address[1:]))


def _failed_check(failure: Failure) -> FailedCheck:
    result = failure.result
    return FailedCheck(
        failure.id,
        f"m{failure.last}",
        message=result.detail or f"{result.command} failed",
        tool=result.checks[0].tool,
        files=list(result.files),
        command=result.command,
        tests=list(result.tests),
        attempts=failure.attempts,
        status=failure.status,
        resolvedAt=f"m{failure.closed}" if failure.closed else None,
    )


def open_loops(ledger: Ledger) -> list[OpenLoop]:
    turn = ledger.turn
    loops = [
        OpenLoop(
            failure.id,
            f"m{failure.last}",
            "bugfix" if failure.status == "failing" else "retry",
            "low" if failure.doubted_by else "high" if failure.last > turn else "normal",
            f"{failure.result.command} failed: {failure.result.detail}".removesuffix(": "),
            files=list(failure.result.files),
        )
        for failure in ledger.checks.open
    ]
    loops += [
        OpenLoop(
            task.id,
            f"m{ledger.todos.updated}",
            "blocked" if task.status == "blocked" else "follow-up",
            _TODO_PRIORITIES.get(task.priority, "normal") if ledger.has_fresh_todos else "low",
            task.text,
            status="in-progress" if task.status == "in_progress" else "open",
        )
        for task in ledger.todos.open
    ]
    # No rule can tell when a spoken deferral is settled, so one only loses priority with age.
    loops += [
        OpenLoop(r.id, f"m{r.number}", r.kind, "normal" if r.number >= turn else "low", r.text)
        for r in ledger.remarks
        if r.kind != "decision"
    ]
    return loops


def _session_type(ledger: Ledger) -> str:
    changed = len({path for _, path in ledger.files.changes})
    if sum(failure.attempts for failure in ledger.checks.failures) > changed:
        return "debugging"
    if changed:
        return "implementation"
    return "review" if ledger.files.by_path else "discussion"
