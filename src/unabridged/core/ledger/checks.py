"""Builds, tests and linters: which fail, and what closed those that did."""

import re
from dataclasses import dataclass

from unabridged.core.ledger.facts import Check, Checked, Ran

_OPEN_FAILURES_COMPARED = 50
_SCOPE_END = re.compile(r"(?=/|::|\Z)")


@dataclass(slots=True, eq=False)
class Failure:
    id: str
    first: int
    last: int
    result: Checked
    waiting: list[Check]
    """The checks that have yet to pass."""
    attempts: int = 1
    closed: int = 0
    doubted_by: tuple[int, Check] | None = None
    """A later pass that suggests a fix without proving one."""
    rerun: tuple[int, Check] | None = None
    """A later run of the check, or of a task that may include it, that gave no verdict."""

    @property
    def status(self) -> str:
        if self.closed:
            return "resolved"
        if self.rerun:
            return "unknown"
        return "not rerun" if self.doubted_by else "failing"


def covers(wide: Check, narrow: Check) -> bool:
    """Whether `wide` checks everything that `narrow` does."""
    if wide.tool != narrow.tool and narrow.tool not in wide.includes:
        return False
    if wide.modes != narrow.modes or not wide.filters <= narrow.filters:
        return False
    scopes = _scopes(wide)
    return all(
        any(target[: end.start()] in scopes for end in _SCOPE_END.finditer(target))
        for target in _scopes(narrow)
    )


def _scopes(check: Check) -> frozenset[str]:
    return check.targets or frozenset([check.folder])


def _suggests_fix(result: Checked, check: Check, failure: Failure) -> bool:
    failed = failure.result
    if failed.tests and all(t in result.tests or t in check.selection for t in failed.tests):
        return True
    if all(waiting.tool in check.includes for waiting in failure.waiting):
        return True
    if check.tool == failed.checks[0].tool:
        return bool(failed.files) and all(file in check.selection for file in failed.files)
    return _may_include(check, failure)


def _may_include(check: Check, failure: Failure) -> bool:
    """A project's own task, run whole, very likely includes another tool's check of its kind."""
    kinds = {check.kind, "build"} if check.kind == "test" or "check" in check.tool else {check.kind}
    whole = check.is_task and not check.targets and not check.filters
    return whole and all(old.kind in kinds and old.tool != check.tool for old in failure.waiting)


class Checks:
    def __init__(self) -> None:
        self.failures: list[Failure] = []
        self.open: list[Failure] = []
        """The most recently failed comes last."""
        self.last_runs: dict[tuple[str, str], tuple[int, Check, str]] = {}
        """Each tool's last run in each folder, unless it failed: it "passed", or just "ran"."""

    def add(self, number: int, result: Checked) -> None:
        if result.passed:
            for check in result.checks:
                self._pass(number, result, check)
        else:
            self._fail(number, result)

    def add_unjudged(self, number: int, ran: Ran) -> None:
        for check in ran.checks:
            self._note_run(number, check, "ran")
            for failure in self.open[-_OPEN_FAILURES_COMPARED:]:
                is_same = any(covers(check, old) for old in failure.waiting)
                if is_same or _may_include(check, failure):
                    failure.rerun = number, check

    def _note_run(self, number: int, check: Check, verb: str) -> None:
        self.last_runs.pop((check.tool, check.folder), None)
        self.last_runs[check.tool, check.folder] = number, check, verb

    def _pass(self, number: int, result: Checked, check: Check) -> None:
        self._note_run(number, check, "passed")
        for failure in self.open[-_OPEN_FAILURES_COMPARED:]:
            waiting = [other for other in failure.waiting if not covers(check, other)]
            if not waiting:
                failure.closed = number
                self.open.remove(failure)
            elif waiting != failure.waiting or _suggests_fix(result, check, failure):
                failure.waiting, failure.doubted_by = waiting, (number, check)

    def _fail(self, number: int, result: Checked) -> None:
        for check in result.checks:
            self.last_runs.pop((check.tool, check.folder), None)
        # This run replaces an earlier failure if it checks all that the earlier one did.
        retried = [
            failure
            for failure in self.open[-_OPEN_FAILURES_COMPARED:]
            if all(
                any(new.tool == old.tool and covers(new, old) for new in result.checks)
                for old in failure.waiting
            )
        ]
        if retried:
            failure = retried[0]
            failure.attempts = 1 + sum(earlier.attempts for earlier in retried)
            failure.last, failure.result, failure.doubted_by = number, result, None
            failure.waiting, failure.rerun = list(result.checks), None
            for earlier in retried:
                self.open.remove(earlier)
            for merged in retried[1:]:
                self.failures.remove(merged)
        else:
            failure = Failure(f"error-m{number}", number, number, result, list(result.checks))
            self.failures.append(failure)
        self.open.append(failure)
