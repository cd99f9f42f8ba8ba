"""How each check in a script ended, as far as its own status or its own output shows."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from unabridged.core.ledger.facts import Check, Checked, Ran
from unabridged.dialects import check_signs as signs
from unabridged.dialects.checks import as_check
from unabridged.dialects.shell import HARMLESS, READERS, SEARCHES, Command, pipelines, succeeded
from unabridged.dialects.shell_effects import edits_in_place

# A limit, since the ledger compares each check of a script with each check of earlier ones.
_MOST_CHECKS = 50
_LINE_COUNT = re.compile(r"(?:-n ?|-|--lines=)(\d{1,9})")
_STATUS_VARIABLE = re.compile(r"\$\?|\$LASTEXITCODE", re.IGNORECASE)
# Programs that print what some earlier run may have left in a file.
_REPLAYS = (*READERS, *SEARCHES, "sed", "awk", "curl", "gh")
_SILENT = (*HARMLESS, "source", ".", "sleep", "rm", "cp", "mv", "touch", "ls", "pwd")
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
        is_jvm_build = self.check.tool.startswith(("mvn", "gradle"))
        return self.check.kind == "test" or does_all or is_jvm_build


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
        if self._text.count("\n") < 4 and signs.NOTHING_RAN.search(self._text):
            return []
        judged = {*passed, *failed}
        ran = [run for run in self._runs if run not in judged and self._started(run, sure, failed)]
        found: list[tuple[int, Checked | Ran]] = []
        if passed:
            tests = signs.found(signs.PASSED_TEST, self._text, 500)
            found.append((passed[-1].place, Checked(tuple(r.check for r in passed), True, tests)))
        if failed:
            has_tests = any(run.may_run_tests for run in failed)
            failure = signs.failure(tuple(r.check for r in failed), self._text, has_tests)
            found.append((failed[-1].place, failure))
        found += [(run.place, Ran((run.check,))) for run in ran]
        return [verdict for _, verdict in sorted(found, key=lambda row: row[0])]

    @cached_property
    def _names_failed_tests(self) -> bool:
        return signs.names_failed_tests(self._text)

    def _failed(self, suspects: list[_Run]) -> list[_Run]:
        """The fewest runs of which one surely failed."""
        text = self._text
        if self._is_replayed:
            return self._failed_by_status(suspects)
        has_tasks = any(run.check.is_task for run in suspects)
        tasks = signs.found(signs.FAILED_TASK, text, 50) if has_tasks else ()
        if named := [r for r in suspects if any(f"{t}:".startswith(f"{r.task}:") for t in tasks)]:
            return named
        # A runner that announces its tasks did not get to one that it does not name.
        started = signs.found(signs.STARTED_TASK, text, 200) if has_tasks else ()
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
            is_contradicted = later and signs.passes_before_failing(text)
            return [] if is_contradicted else testers
        # A later tool may be a linter that we do not know. Git and the program just built are not.
        may_lint = any(c.program != "git" and "/" not in c.words[0] for c in later)
        if signs.CODE_REJECTED.search(text) or (signs.LINE_REJECTED.search(text) and not may_lint):
            is_accepted = signs.CODE_ACCEPTED.search(text) or signs.TESTS_PASSED.search(text)
            compilers = [run for run in suspects if not run.only_runs_tests]
            return [] if later and is_accepted else compilers or suspects
        is_alone = not self._others and len(suspects) == len(self._runs)
        is_troubled = is_alone and signs.SOMETHING_FAILED.search(text)
        if is_troubled and not signs.ends_well(suspects[-1].check, text):
            return suspects
        return self._failed_by_status(suspects)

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
        complaints = (f"{word}: " in self._text[:300] for word in command.words)
        return command.program in _SILENT and not any(complaints)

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
        return signs.ends_well(run.check, "\n".join(lines))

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


def _only_writes(command: Command) -> bool:
    copies = command.program == "tee" or bool(command.program in READERS and command.writes)
    return copies or edits_in_place(command)


def _while_stashed(commands: list[Command]) -> set[Command]:
    """Between `git stash` and its `pop`, a check is about other code than the agent's."""
    stashes = [index for index, c in enumerate(commands) if c.words[:2] == ["git", "stash"]]
    if stashes and commands[stashes[-1]].words[2:3] in (["pop"], ["apply"]):
        return set(commands[stashes[0] : stashes[-1]])
    return set()


def judge(commands: list[Command], output: str, status: int | None) -> list[Checked | Ran]:
    """What is known of a script's checks, in the order in which they ran."""
    checks = {command: check for command in commands if (check := as_check(command))}
    if not checks or len(checks) > _MOST_CHECKS or status in _NO_VERDICT:
        return []
    if status and signs.NEVER_STARTED.search(output, 0, 200):
        return []
    if _while_stashed(commands) & checks.keys():
        return [Ran(tuple(checks.values()))]
    lines = signs.plain_lines(output)
    if (printed := _printed_status(commands, lines)) is not None:
        last = replace(commands[-2], then="")
        commands, status = [*commands[:-2], last], printed
        if check := as_check(last):
            checks[last] = check
    # What the script itself says, such as `echo OK`, is no evidence.
    echoed = {" ".join(c.words[1:]) for c in commands if c.program == "echo"} - {""}
    text = "\n".join(line for line in lines if line not in echoed)
    return [] if status in _NO_VERDICT else _Trial(commands, checks, text, status).verdicts()
