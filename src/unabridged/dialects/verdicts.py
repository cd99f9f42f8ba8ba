"""How each check in a script ended, as far as its own status or its own output shows."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from unabridged.core.ledger.facts import Check, Checked, Ran
from unabridged.core.text import preview
from unabridged.dialects.checks import as_check
from unabridged.dialects.shell import (
    HARMLESS,
    READERS,
    SEARCHES,
    Command,
    edits_in_place,
    pipelines,
    succeeded,
)

_SCANNED_CHARACTERS = 30_000
_LONGEST_LINE = 500
# A limit, since the ledger compares each check of a script with each check of earlier ones.
_MOST_CHECKS = 50
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
# Task runners put the task's name before each line.
_LINE = r"^(?:\[[\w:.-]{1,40}\] )?[ \t]{0,12}"
_FAILED_TEST = re.compile(
    _LINE + r"(?:--- FAIL: (\S+)|(?:FAILED|ERROR) \S+?::(\S+)|(?:FAIL|ERROR): (\w+) \("
    r"|test (\S+) \.\.\. FAILED"
    r"|(?:[✕✖×●]|not ok \d+ -?|\(fail\)) (?!failing|\d+ problem|Console)(.+)"
    r"|FAIL +\S+ > (.+)|rspec \S+ # (.+)|Failed (\S+) \[|(\S+ > .+) FAILED$"
    r"|\d+\) (\w+::\w+|test .+))",
    re.MULTILINE,
)
_PASSED_TEST = re.compile(r"--- PASS: (\S+)|::(\S+) PASSED|^test (\S+) \.\.\. ok", re.MULTILINE)
_TESTS_FAILED = re.compile(
    _LINE + r"(?:FAIL(?:\t|$)|FAILED \(|FAILURES!|(?:#|ℹ) fail [1-9])"
    r"|\b[1-9]\d* (?:(?:tests? )?failed|failing|failures?|fail$)\b(?! (?!in |out |of |test)[a-z])"
    r"|\b(?:Failures|Failed): +[1-9]",
    re.MULTILINE,
)
_CODE_REJECTED = re.compile(
    _LINE + r"(?:error(?:\[\w+\]| TS\d+): |error: could not compile|Found [1-9]\d* error"
    r"|(?:BUILD|Build) FAIL|\*\* \w+ FAILED|[1-9]\d* issues?:|✖ \d+ problems? \([1-9]"
    r"|\S+ (?:- )?error (?:TS|CS)\d+)",
    re.MULTILINE,
)
_LINE_REJECTED = re.compile(
    _LINE + r"(?:\S+\.\w+[:(]\d+(?:[:,]\d+)?\)?(?::| -) (?:fatal )?error\b|\S+\.go:\d+:\d+: )",
    re.MULTILINE,
)
# Any program may print these, so they count only if nothing but checks could have.
_SOMETHING_FAILED = re.compile(
    _LINE + r"(?:FAIL(?:ED|URES?)?\b|panic: |Traceback \(most|error: |\[ERROR\]|npm (?:ERR!|error)"
    r"|ELIFECYCLE|g?make(?:\[\d+\])?: \*\*\*|ERROR task failed)"
    r"|\b[1-9]\d* errors?(?=[,)]| in | generated)|\bErrors: +[1-9]",
    re.MULTILINE,
)
_FAILED_TASK = re.compile(
    r"^(?:\[([\w:.-]{1,40})\] ERROR task failed|g?make: \*\*\* \[(?:\S+ )?([\w:.-]+)\]"
    r"|.{0,30}(?:[Ss]cript|Recipe|run task) [`\"]([\w:.-]+)[`\"](?: failed| exited|: exit))",
    re.MULTILINE,
)
_STARTED_TASK = re.compile(r"^(?:> \S+@\S+ (\S+)|\[([\w:.-]{1,40})\] \$ )", re.MULTILINE)
# Lines that sum up a whole run, not one file or one test of it.
_RUN_PASSED = r"BUILD SUCCESS|^Finished in [\d.]+m?s$"
_TESTS_PASSED = re.compile(
    _LINE + r"(?:ok\s+\S+\s+(?:[\d.]+s|\(cached\))|PASS$|OK(?: \(.*\))?$|Passed! |(?:#|ℹ) fail 0)"
    r"|\b[1-9]\d* (?:passed|passing|pass$)|\b0 failures|test result: ok|(?:All|100%) tests passed"
    rf"|{_RUN_PASSED}",
    re.MULTILINE,
)
_CODE_ACCEPTED = re.compile(
    _LINE + r"(?:Success: no issues|(?:Found )?0 (?:issues|errors)|Build succeeded|✓ built in"
    rf"|All checks passed|Finished .{{1,60}} target\(s\))|{_RUN_PASSED}",
    re.MULTILINE,
)
# These fail a run, and come before its count of passed tests.
_COVERAGE_MISSED = re.compile(
    r"coverage.{0,80}(?:not (?:reached|met)|does not meet|is below)|Coverage failure", re.IGNORECASE
)
_TALLY = re.compile(
    r"(?<!expected )\b(?:failures|errors)=[1-9]\d{0,8}|\b(?:Failures|Failed|Errors): +[1-9]\d{0,8}"
    r"|\b[1-9]\d{0,8} (?:(?:tests? )?failed|failing|failures?|errors?|issues?|fail)\b"
    r"|(?<=[#ℹ] )fail [1-9]\d{0,8}"
)
# Cargo counts for each test binary, and gives no total.
_CARGO_TALLY = re.compile(r"^test result: FAILED\. \d+ passed; (\d{1,9}) failed", re.MULTILINE)
_NEVER_STARTED = re.compile(
    r"\bcd:|Set-Location ?:|parse error near|syntax error near|ParserError|is not recognized as"
)
_NOTHING_RAN = re.compile(r"no tests (?:ran|to run|found)|Ran 0 tests", re.IGNORECASE)
_TROUBLE = re.compile(r"\b(?:\w*error|fail\w*|exception|cannot|not found|denied)\b", re.IGNORECASE)
_NO_TROUBLE = re.compile(r"\b0 (?:tests )?\w+|\w+:? +0\b|expected failures")
_LINE_COUNT = re.compile(r"(?:-n ?|-|--lines=)(\d{1,9})")
_STATUS_VARIABLE = re.compile(r"\$\?|\$LASTEXITCODE", re.IGNORECASE)
# Programs that print what some earlier run may have left in a file.
_REPLAYS = (*READERS, *SEARCHES, "sed", "awk", "curl", "gh")
_SILENT = (*HARMLESS, "source", ".", "sleep", "rm", "cp", "mv", "touch", "ls", "pwd")
_LOCATION = re.compile(
    r"(?<![\w./@-])([\w./@-]{1,200}\.[A-Za-z]\w{0,5})(?:[:(]|\", line |:line )\d+"
)
_LIBRARY = re.compile(r"site-packages|node_modules|/usr/|/lib/python|/pkg/mod/|\.cargo/|^//")
_CAUSE = re.compile(r"^E  |^\w*(?:Error|Exception)\b|^error\b|^panic: |^Expected|^assertion")
# Killed, timed out or never started: the code was not judged.
_NO_VERDICT = (124, 126, 127, 130, 137, 143)


@dataclass(eq=False)
class _Run:
    check: Check
    command: Command
    filters: list[Command]
    """The commands that its output went through."""
    place: int
    """Which of the script's pipelines it is in."""

    @property
    def task(self) -> str:
        return self.check.tool.partition(" ")[2]

    @property
    def only_runs_tests(self) -> bool:
        """A runner such as pytest, and no subcommand that may compile first."""
        return self.check.kind == "test" and not self.task

    @property
    def may_run_tests(self) -> bool:
        does_all = self.check.is_task and self.task in ("", "check")
        return (
            self.check.kind == "test" or does_all or self.check.tool.startswith(("mvn", "gradle"))
        )


def _found(pattern: re.Pattern[str], text: str, most: int) -> tuple[str, ...]:
    matches = islice(pattern.finditer(text), most)
    return tuple(dict.fromkeys(preview(match[match.lastindex or 0], 120) for match in matches))


def _detail(text: str, start: int) -> tuple[str, tuple[str, ...]]:
    """The first lines that say where and why, and the files that they name."""
    lines = [line.strip() for line in text[start:].splitlines()[:400] if line.strip()]
    places = [
        (line, found[1])
        for line in lines
        if (found := _LOCATION.search(line)) and not _LIBRARY.search(found[1])
        if "warning" not in line.lower()
    ]
    where = places[0][0] if places else ""
    why = next((line for line in lines if _CAUSE.search(line)), "")
    if not where and not why:
        why = next((line for line in lines if _TROUBLE.search(line)), "")
    detail = " … ".join(preview(line, 160) for line in dict.fromkeys((where, why)) if line)
    return detail, tuple(dict.fromkeys(path for _, path in places))[:5]


def _tally(text: str) -> str:
    """The counts of failures on the last line that has any."""
    if len(parts := _CARGO_TALLY.findall(text)) > 1:
        return f"{sum(map(int, parts))} failed"
    lines = (_TALLY.findall(line) for line in reversed(text.splitlines()[-40:]))
    counts = next(filter(None, lines), [])[:4]
    total = sum(map(int, re.findall(r"\d+", " ".join(counts))))
    return preview(", ".join(counts), 80) if total > 1 else ""


def _printed_status(commands: list[Command], lines: list[str]) -> int | None:
    """The status that a closing `echo $?` shows."""
    if len(commands) < 2 or commands[-1].program != "echo" or commands[-2].then != ";":
        return None
    before, *after = _STATUS_VARIABLE.split(" ".join(commands[-1].words[1:]))
    last = next((line for line in reversed(lines) if line), "")
    number = last.removeprefix(before).removesuffix("".join(after))
    return int(number) if len(after) == 1 and re.fullmatch(r"\d{1,3}", number) else None


def _line_count(command: Command) -> int:
    """How many lines `head` or `tail` lets through, or 0 if that is not known."""
    count = _LINE_COUNT.fullmatch(" ".join(command.words[1:]) or "-10")
    return int(count[1]) if count else 0


class _Trial:
    """A script's checks, with all that could tell how they ended."""

    def __init__(
        self, commands: list[Command], checks: dict[Command, Check], text: str, status: int | None
    ) -> None:
        self._commands, self._text, self._status = commands, text, status
        self._pipelines = pipelines(commands)
        self._runs: list[_Run] = []
        self._others: dict[int, Command] = {}
        """By place, the commands that are no checks, but may have printed or failed."""
        logs: dict[str, _Run] = {}
        for place, pipeline in enumerate(self._pipelines):
            first = pipeline[0]
            log = next((logs.pop(word) for word in first.words if word in logs), None)
            if log and first.program in _REPLAYS:
                log.filters += pipeline
            elif not any(command in checks for command in pipeline):
                speakers = (c for c in pipeline if c.program not in _SILENT and not _only_writes(c))
                if speaker := next(speakers, None):
                    self._others[place] = speaker
            for index, command in enumerate(pipeline):
                if command in checks:
                    self._runs.append(_Run(checks[command], command, pipeline[index + 1 :], place))
                    logs |= dict.fromkeys(command.writes, self._runs[-1])
        self._is_replayed = any(other.program in _REPLAYS for other in self._others.values())

    def verdicts(self) -> list[Checked | Ran]:
        sure = succeeded(self._commands, self._status)
        suspects = [run for run in self._runs if run.command not in sure]
        failed = self._failed(suspects) if suspects else []
        shown = [run for run in suspects if not failed and self._shows_success(run)]
        # A test run that is seen shows that what its `&&` waited for succeeded.
        testers = [run for run in self._runs if run.may_run_tests]
        has_output = bool(shown or (failed and self._names_failed_tests))
        if len(testers) == 1 and has_output and testers in (failed, shown):
            sure = succeeded(self._commands, self._status, [testers[0].command])
        passed = [run for run in self._runs if run.command in sure or run in shown]
        if self._text.count("\n") < 4 and _NOTHING_RAN.search(self._text):
            return []
        judged = {*passed, *failed}
        ran = [run for run in self._runs if run not in judged and self._started(run, sure, failed)]
        found: list[tuple[int, Checked | Ran]] = []
        if passed:
            tests = _found(_PASSED_TEST, self._text, 500)
            found.append((passed[-1].place, Checked(_checks(passed), True, tests)))
        if failed:
            found.append((failed[-1].place, self._failure(failed)))
        found += [(run.place, Ran((run.check,))) for run in ran]
        return [verdict for _, verdict in sorted(found, key=lambda row: row[0])]

    @cached_property
    def _names_failed_tests(self) -> bool:
        return bool(_TESTS_FAILED.search(self._text) or _FAILED_TEST.search(self._text))

    def _failed(self, suspects: list[_Run]) -> list[_Run]:
        """The fewest runs of which one surely failed."""
        text = self._text
        if self._is_replayed:
            return self._failed_by_status(suspects)
        has_tasks = any(run.check.is_task for run in suspects)
        tasks = _found(_FAILED_TASK, text, 50) if has_tasks else ()
        if named := [r for r in suspects if any(f"{t}:".startswith(f"{r.task}:") for t in tasks)]:
            return named
        # A runner that announces its tasks did not get to one that it does not name.
        started = _found(_STARTED_TASK, text, 200) if has_tasks else ()
        runners = {run.command.program for run in self._runs if run.task in started}
        suspects = [
            run
            for run in suspects
            if run.command.program not in runners or run.filters or run.task in started
        ]
        if not suspects:
            return []
        later = [other for place, other in self._others.items() if place > suspects[-1].place]
        if self._names_failed_tests and (testers := [r for r in suspects if r.may_run_tests]):
            is_contradicted = later and self._passes_before_failing()
            return [] if is_contradicted else testers
        # A later tool may be a linter that we do not know. Git and the program just built are not.
        may_lint = any(c.program != "git" and "/" not in c.words[0] for c in later)
        if _CODE_REJECTED.search(text) or (_LINE_REJECTED.search(text) and not may_lint):
            is_accepted = _CODE_ACCEPTED.search(text) or _TESTS_PASSED.search(text)
            compilers = [run for run in suspects if not run.only_runs_tests]
            return [] if later and is_accepted else compilers or suspects
        is_alone = not self._others and len(suspects) == len(self._runs)
        if is_alone and _SOMETHING_FAILED.search(text) and not self._ends_well(suspects[-1], text):
            return suspects
        return self._failed_by_status(suspects)

    def _passes_before_failing(self) -> bool:
        """Whether a clean summary comes first, so that a later command printed the failure."""
        summary = _TESTS_PASSED.search(self._text)
        if not summary:
            return False
        before = self._text[: summary.end()] + self._text[summary.end() :].partition("\n")[0]
        return not (_TESTS_FAILED.search(before) or _FAILED_TEST.search(before))

    def _failed_by_status(self, suspects: list[_Run]) -> list[_Run]:
        """The script's status is that of some command in its last `&&` list."""
        if not self._status:
            return []
        by_command = {run.command: run for run in suspects}
        cleared = {run.command for run in self._runs if run not in suspects}
        found: list[_Run] = []
        for *piped, last in reversed(self._pipelines):
            if last.then not in ("", "&&"):
                break
            if last in by_command and not last.conditional:
                found.insert(0, by_command[last])
            elif last.conditional or piped or not (last in cleared or self._is_innocent(last)):
                return []
        return found

    def _is_innocent(self, command: Command) -> bool:
        """A silent program that fails says so, under its own name or an argument's."""
        opening = self._text[:300]
        return command.program in _SILENT and not any(
            f"{word}: " in opening for word in command.words
        )

    def _shows_success(self, run: _Run) -> bool:
        rivals = [other for other in self._runs if other.may_run_tests == run.may_run_tests]
        later = (other for place, other in self._others.items() if place > run.place)
        is_redirected = run.command.writes and not run.filters
        is_hidden = run.command.in_piped_group or run.command.conditional or is_redirected
        has_failed = self._status and run.command is self._commands[-1]
        if is_hidden or has_failed or self._is_replayed or rivals != [run]:
            return False
        if any(other.program != "git" for other in later):
            return False
        lines = self._text.strip().splitlines()
        for command in run.filters:
            count = _line_count(command)
            if command.program == "tail" and count and run.place == len(self._pipelines) - 1:
                lines = lines[-count:]
            elif command.program == "head" and self._text.count("\n") + 2 < count:
                continue
            elif command.program not in ("tail", "tee", "cat", "Out-String"):
                return False  # It may have dropped the failures and kept a line of success.
        return self._ends_well(run, "\n".join(lines))

    def _ends_well(self, run: _Run, text: str) -> bool:
        """Whether a line sums the run up as a success, and no trouble follows."""
        summaries = [
            *(_TESTS_PASSED if run.check.kind == "test" else _CODE_ACCEPTED).finditer(text)
        ]
        if not summaries or any(
            p.search(text) for p in (_TESTS_FAILED, _CODE_REJECTED, _LINE_REJECTED)
        ):
            return False
        if run.check.kind == "test" and _COVERAGE_MISSED.search(text):
            return False
        end = _NO_TROUBLE.sub("", text[text.rfind("\n", 0, summaries[-1].start() + 1) + 1 :])
        return not (_TROUBLE.search(end) or _TALLY.search(end))

    def _started(self, run: _Run, sure: set[Command], failed: list[_Run]) -> bool:
        if run.command.conditional:
            return False
        found_nothing = self._status == 1 and self._commands[-1].program in SEARCHES
        went_through = not failed and (not self._status or found_nothing)
        for *_, last in reversed(self._pipelines[: run.place]):
            if last.then != "&&" or last in sure:
                break
            if not self._is_innocent(last):
                return went_through
        return True

    def _failure(self, runs: list[_Run]) -> Checked:
        text = self._text
        first = _FAILED_TEST.search(text)
        detail, files = _detail(text, first.start() if first and "--- FAIL" in first[0] else 0)
        tests = _found(_FAILED_TEST, text, 20) if any(run.may_run_tests for run in runs) else ()
        return Checked(_checks(runs), False, tests, detail, files, _tally(text))


def _only_writes(command: Command) -> bool:
    copies = command.program == "tee" or bool(command.program in READERS and command.writes)
    return copies or edits_in_place(command)


def _while_stashed(commands: list[Command]) -> set[Command]:
    """Between `git stash` and its `pop`, a check is about other code than the agent's."""
    stashes = [index for index, c in enumerate(commands) if c.words[:2] == ["git", "stash"]]
    if stashes and commands[stashes[-1]].words[2:3] in (["pop"], ["apply"]):
        return set(commands[stashes[0] : stashes[-1]])
    return set()


def _checks(runs: list[_Run]) -> tuple[Check, ...]:
    return tuple(run.check for run in runs)


def judge(commands: list[Command], output: str, status: int | None) -> list[Checked | Ran]:
    """What is known of a script's checks, in the order in which they ran."""
    checks = {command: check for command in commands if (check := as_check(command))}
    if not checks or len(checks) > _MOST_CHECKS or status in _NO_VERDICT:
        return []
    if status and _NEVER_STARTED.search(output, 0, 200):
        return []
    if _while_stashed(commands) & checks.keys():
        return [Ran(tuple(checks.values()))]
    if len(output) > 2 * _SCANNED_CHARACTERS:
        output = f"{output[:_SCANNED_CHARACTERS]}\n{output[-_SCANNED_CHARACTERS:]}"
    lines = [line[:_LONGEST_LINE] for line in _COLOUR.sub("", output).splitlines()]
    if (printed := _printed_status(commands, lines)) is not None:
        commands, status = [*commands[:-2], last := replace(commands[-2], then="")], printed
        if check := as_check(last):
            checks[last] = check
    # What the script itself says, such as `echo OK`, is no evidence.
    echoed = {" ".join(c.words[1:]) for c in commands if c.program == "echo"} - {""}
    text = "\n".join(line for line in lines if line not in echoed)
    return [] if status in _NO_VERDICT else _Trial(commands, checks, text, status).verdicts()
