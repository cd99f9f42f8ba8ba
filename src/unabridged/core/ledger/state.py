"""The ledger as JSON, under pi-smart-compact's field names, with addresses added."""

from unabridged.core.ledger import phrases
from unabridged.core.ledger.checks import Failure
from unabridged.core.ledger.ledger import Ledger
from unabridged.core.model.messages import Json

_TODO_PRIORITIES = {"high": "high", "low": "low"}


def ledger_state(ledger: Ledger) -> Json:
    modified = ledger.files.newest("modified", "reverted")
    read, deleted = ledger.files.newest("read"), ledger.files.newest("deleted")
    return {
        **_goal(ledger),
        "decisions": _decisions(ledger),
        "constraints": [
            _item(r.id, r.number, text=r.text, category=r.kind, confidence=r.confidence)
            for r in ledger.rules
        ],
        "modifiedFiles": [file.path for file in modified],
        "readFiles": [file.path for file in read],
        "deletedFiles": [file.path for file in deleted],
        "fileAddresses": {
            file.path: f"m{file.changed or file.touches[-1]}" for file in modified + read + deleted
        },
        "unresolvedErrors": [_error(failure) for failure in ledger.checks.open],
        "resolvedErrors": [_error(f) for f in ledger.checks.failures if f.closed],
        "openLoops": _loops(ledger),
        "nextActions": [task.text for task in ledger.todos.open if ledger.has_fresh_todos],
        "sessionType": _session_type(ledger),
    }


def _item(name: str, number: int, **fields: object) -> Json:
    return {"id": name, **fields, "address": f"m{number}"}


def _goal(ledger: Ledger) -> Json:
    """A bare go-ahead is no goal, so the request behind it stands in."""
    latest = goal = ledger.latest_request
    if latest and phrases.is_bare(latest[1].text):
        goal = ledger.request_behind(latest[0]) or latest
    return {"goal": goal and goal[1].text, "goalAddress": goal and f"m{goal[0]}"}


def _decisions(ledger: Ledger) -> list[Json]:
    found = [
        _item(f"answer-m{n}-{i}", n, type="explicit", summary=said.question, userResponse=said.text)
        for i, (n, said) in enumerate(ledger.said, 1)
        if said.manner == "answer"
    ]
    found += [
        _item(f"plan-m{n}", n, type="explicit", summary=f"Approved plan: {title}")
        for n, title in ledger.noted("plan")
    ]
    found += [
        _item(remark.id, remark.number, type="implicit", summary=remark.text)
        for remark in ledger.remarks
        if remark.kind == "decision"
    ]
    return sorted(found, key=lambda decision: int(decision["address"][1:]))


def _error(failure: Failure) -> Json:
    result = failure.result
    return _item(
        failure.id,
        failure.last,
        message=result.detail or f"{failure.command} failed",
        tool=result.checks[0].tool,
        files=list(result.files),
        command=failure.command,
        tests=list(result.tests),
        attempts=failure.attempts,
        status="resolved" if failure.closed else "not rerun" if failure.doubted_by else "failing",
        resolvedAt=f"m{failure.closed}" if failure.closed else None,
    )


def _loop(name: str, number: int, kind: str, priority: str, summary: str, **more: object) -> Json:
    fields = {"type": kind, "priority": priority, "status": "open", "summary": summary, "files": []}
    return _item(name, number, **fields | more)


def _loops(ledger: Ledger) -> list[Json]:
    latest = ledger.latest_request
    turn = latest[0] if latest else 0
    loops = [
        _loop(
            failure.id,
            failure.last,
            "retry" if failure.doubted_by else "bugfix",
            "low" if failure.doubted_by else "high" if failure.last > turn else "normal",
            f"{failure.command} failed: {failure.result.detail}".removesuffix(": "),
            files=list(failure.result.files),
        )
        for failure in ledger.checks.open
    ]
    loops += [
        _loop(
            task.id,
            ledger.todos.updated,
            "blocked" if task.status == "blocked" else "follow-up",
            _TODO_PRIORITIES.get(task.priority, "normal") if ledger.has_fresh_todos else "low",
            task.text,
            status="in-progress" if task.status == "in_progress" else "open",
        )
        for task in ledger.todos.open
    ]
    # No rule can tell when a spoken deferral is settled, so one only loses priority with age.
    loops += [
        _loop(r.id, r.number, r.kind, "normal" if r.number >= turn else "low", r.text)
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
