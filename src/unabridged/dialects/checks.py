"""Which commands are builds, tests and linters, and what their output says."""

import posixpath
import re
from itertools import dropwhile, islice

from unabridged.core.ledger.facts import Check, Checked, CheckKind
from unabridged.core.ledger.files import resolve
from unabridged.core.text import preview
from unabridged.dialects.shell import Command

_PROGRAMS: dict[CheckKind, str] = {
    "test": "pytest py.test unittest tox nox jest vitest mocha ava rspec phpunit pest ctest bats "
    "gotestsum busted prove",
    "build": "tsc tsgo vue-tsc gcc g++ cc clang clang++ javac rustc ninja xcodebuild msbuild "
    "webpack py_compile compileall",
    "lint": "mypy pyright flake8 pylint eslint oxlint stylelint golangci-lint staticcheck rubocop "
    "shellcheck phpstan psalm swiftlint ktlint clang-tidy pre-commit svelte-check lint-imports",
}
_KINDS = {program: kind for kind, programs in _PROGRAMS.items() for program in programs.split()}
# Programs that are checks only with a fitting subcommand; task runners hand it to the project.
_TOOLCHAINS = re.compile(
    r"go|cargo|dotnet|swift|zig|deno|mix|dart|flutter|ruff|biome|bazel|stack|cabal|dune|sbt|lein"
    r"|mvnw?|gradlew?|playwright|next|vite|ng|rails|cmake|meson|terraform|manage\.py|artisan"
)
_TASK_RUNNERS = re.compile(r"npm|pnpm|yarn|bun|make|just|mise|task|rake|composer|turbo|nx")
_INTERPRETERS = re.compile(r"python[\d.]*|node|tsx|ruby|php|bash|sh|zsh|perl")
_INTERPRETER_SWITCH = re.compile(r"-[BOuvx]+")
_TASKS: dict[CheckKind, re.Pattern[str]] = {
    "test": re.compile(
        r"(?:^|[-_:.])(?:(?:run|nex)?tests?|spec|e2e|verify|ci)(?:$|[-_:.])|\wTest$"
    ),
    "lint": re.compile(r"(?:^|[-_:.])(?:lint|(?:type)?check|vet|clippy|analyze|credo)(?:$|[-_:.])"),
    "build": re.compile(r"(?:^|[-_:.])(?:build|compile|package|assemble)(?:$|[-_:.A-Z])"),
}
_NO_RUN = re.compile(r"--?(?:version|help|collect-only|co|list\w*|dry-run|no-run|watch|init)")
_FILTER = re.compile(
    r"-[kmtg]|--?(?:run|skip|filter|grep|tests|testNamePattern|deselect|ignore|exclude|package"
    r"|workspace|project|test|bin|Dtest|pl|p|C|prefix|dir|select)"
)
_EXCLUSION = re.compile(r"^--?(?:skip|deselect|ignore|exclude)=|\bnot ")
_SWITCH_FILTERS = ("-short", "--lf", "--last-failed", "--lib", "--doc", "--onlyChanged")
_MODE = re.compile(r"--?(?:tags|features|config|target)")
_VALUE_OPTION = re.compile(r"-[ojn]|--?(?:timeout|count|reporter|tb|color|format|coverprofile)")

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
_FAILURE = re.compile(
    _LINE + r"(?:FAIL(?:ED|URES?)?\b|panic: |Traceback \(most|error(?:\[\w+\]| TS\d+)?: |\[ERROR\]"
    r"|npm (?:ERR!|error)|ELIFECYCLE|g?make(?:\[\d+\])?: \*\*\*|ERROR task failed"
    r"|Found [1-9]\d* error"
    r"|(?:BUILD|Build) FAIL|\*\* \w+ FAILED|(?:#|ℹ) fail [1-9]|[1-9]\d* issues?:"
    r"|\S+\.\w+(?:[:(]\d+(?:[:,]\d+)?\)?)(?::| -) (?:fatal )?error\b|\S+\.go:\d+:\d+: )"
    r"|\b[1-9]\d* (?:failed|failing|failures?|fail$|errors?(?=[,)]| in | generated))"
    r"|\b(?:Failures|Failed|Errors): +[1-9]",
    re.MULTILINE,
)
_SUCCESS = re.compile(
    r"^(?:ok\s|PASS\b|OK\b|Success\b)|\b\d+ (?:passed|passing|pass$)|\b0 (?:failures|issues|errors)"
    r"|test result: ok|BUILD SUCCE|Build succeeded|All (?:checks|tests) passed|(?:#|ℹ) fail 0",
    re.MULTILINE,
)
_NOTHING_RAN = re.compile(r"no tests (?:ran|to run|found)|Ran 0 tests", re.IGNORECASE)
_TROUBLE = re.compile(r"\b(?:\w*error|fail\w*|exception|cannot|not found|denied)\b", re.IGNORECASE)
_LOCATION = re.compile(
    r"(?<![\w./@-])([\w./@-]{1,200}\.[A-Za-z]\w{0,5})(?:[:(]|\", line |:line )\d+"
)
_LIBRARY = re.compile(r"site-packages|node_modules|/usr/|/lib/python|/pkg/mod/|\.cargo/|^//")
_CAUSE = re.compile(r"^E  |^\w*(?:Error|Exception)\b|^error\b|^panic: |^Expected|^assertion")
# Killed, timed out or never started: the code was not judged.
_NO_VERDICT = (124, 126, 127, 130, 137, 143)


def _task_kind(word: str) -> CheckKind | None:
    return next((kind for kind, pattern in _TASKS.items() if pattern.search(word)), None)


def _identify(command: Command) -> tuple[CheckKind, str, list[str]] | None:
    """The kind of check, the name of its tool, and the arguments that are left."""
    program, words = command.program, command.words[1:]
    is_script = bool(command.words) and "/" in command.words[0] and "." in program
    if _INTERPRETERS.fullmatch(program):
        if "--test" in words:
            return "test", f"{program} --test", [word for word in words if word != "--test"]
        words = list(dropwhile(_INTERPRETER_SWITCH.fullmatch, words))
        if not words or words[0].startswith("-"):
            return None
        program, words, is_script = posixpath.basename(words[0]), words[1:], True
    if program in _KINDS:
        return _KINDS[program], program, [word for word in words if word != "run"]
    if _TOOLCHAINS.fullmatch(program) or _TASK_RUNNERS.fullmatch(program):
        plain = [word for word in words if word[:1] != "-" or word == "--build"]
        for index, word in enumerate(plain[:3]):
            if kind := _KINDS.get(word) or _task_kind(word):
                return kind, f"{program} {word}", [w for w in words if w not in (word, "run")]
            passing = word in ("run", "clean") and program not in ("go", "cargo", "dotnet", "deno")
            if not passing and not words[words.index(plain[index]) - 1].startswith("-"):
                return None
        return ("build", program, words) if program == "make" and not plain else None
    kind = _task_kind(program) if is_script else None
    return (kind, program, words) if kind else None


def as_check(command: Command) -> Check | None:
    found = _identify(command)
    if not found or any(_NO_RUN.fullmatch(word) for word in found[2]):
        return None
    kind, tool, arguments = found
    targets, filters, modes = set[str](), set[str](), set[str]()
    words = iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if word in _SWITCH_FILTERS:
            filters.add(word)
        elif word == "--run" or (word == "--workspace" and tool.startswith("cargo")):
            continue
        elif any(pattern.fullmatch(option) for pattern in (_FILTER, _MODE, _VALUE_OPTION)):
            value = value if equals else next(words, "")
            if not _VALUE_OPTION.fullmatch(option):
                (modes if _MODE.fullmatch(option) else filters).add(f"{option}={value}")
        elif word and word[0] != "-" and not word.isdigit():
            if not (target := resolve(command.folder or "/", word.removesuffix("...") or ".")):
                return None
            targets.add(target)
    folder = resolve("/", command.folder).rstrip("/")
    is_task = bool(_TASK_RUNNERS.fullmatch(command.program))
    if is_task:
        # The same task name in another folder is another project's task.
        modes.add(folder)
    scopes = frozenset(target.rstrip("/") for target in targets)
    selection = " ".join(sorted([*targets, *(f for f in filters if not _EXCLUSION.search(f))]))
    options = frozenset(filters), frozenset(modes)
    source = preview(command.source, 160)
    return Check(source, kind, tool, folder, scopes, *options, selection, is_task)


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


def judge(commands: list[Command], output: str, status: int | None) -> Checked | None:
    """The verdict on a script's checks, or nothing if its output and status do not give one."""
    found = [(index, check) for index, c in enumerate(commands) if (check := as_check(c))]
    if not found or len(found) > _MOST_CHECKS or status in _NO_VERDICT:
        return None
    checks = tuple(check for _, check in found)
    if len(output) > 2 * _SCANNED_CHARACTERS:
        output = f"{output[:_SCANNED_CHARACTERS]}\n{output[-_SCANNED_CHARACTERS:]}"
    text = "\n".join(line[:_LONGEST_LINE] for line in _COLOUR.sub("", output).splitlines())
    after = commands[found[0][0] :]
    # A pipe or a semicolon hides a check's status behind that of a later command.
    if not (status == 0 and all(command.then in ("", "&&") for command in after)):
        first = _FAILED_TEST.search(text)
        own_status = bool(status) and found[-1][0] == len(commands) - 1
        # The command that failed may have come before the check, which then never ran.
        alone = all(c.program in ("", "cd", "export") or as_check(c) for c in commands)
        if first or _FAILURE.search(text) or (own_status and alone and "cd:" not in text[:200]):
            tests = _found(_FAILED_TEST, text, 20)
            blamed = tuple(check for check in checks if tests and check.kind == "test")
            start = first.start() if first and "--- FAIL" in first[0] else 0
            detail, files = _detail(text, start)
            return Checked(blamed or checks, False, tests, detail, files)
        # A filter can drop the failures and keep a line that looks like success.
        programs = {command.program for command in after}
        cut = bool(programs & {"grep", "rg", "awk", "sed", "wc", "head"})
        hidden = any(c.conditional or c.then == "&" or c.writes for c in after)
        quiet = not status and not _TROUBLE.search(text) and not hidden
        if cut:
            quiet = quiet and not programs & {"grep", "rg", "wc"} and text.count("\n") < 5
        if own_status or not (quiet or (not cut and _SUCCESS.search(text))):
            return None
    if _NOTHING_RAN.search(text) and text.count("\n") < 4:
        return None
    return Checked(checks, True, _found(_PASSED_TEST, text, 500))
