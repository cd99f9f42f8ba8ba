"""Which commands are builds, tests and linters, and which code each of them checks."""

import posixpath
import re
from itertools import dropwhile

from unabridged.core.ledger.facts import Check, CheckKind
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
_INTERPRETERS = re.compile(r"python[\d.]*|node|tsx|ruby|php|py|bash|sh|zsh|perl")
_INTERPRETER_SWITCH = re.compile(r"-[BOuvx]+")
_TASKS: dict[CheckKind, re.Pattern[str]] = {
    "test": re.compile(
        r"(?:^|[-_:.])(?:(?:run|nex)?tests?|spec|e2e|verify|ci)(?:$|[-_:.])|\wTest$"
    ),
    "lint": re.compile(r"(?:^|[-_:.])(?:lint|(?:type)?check|vet|clippy|analyze|credo)(?:$|[-_:.])"),
    "build": re.compile(r"(?:^|[-_:.])(?:build|compile|package|assemble)(?:$|[-_:.A-Z])"),
}
_NO_RUN = re.compile(r"--?(?:version|help|collect-only|co|list\w*|dry-run|no-run|watch|init)")
_DRY_RUN_SWITCHES = {"make": "-n", "just": "-n", "rake": "-n", "ninja": "-n", "ctest": "-N"}
_FILTER = re.compile(
    r"-[kmtg]|--?(?:run|skip|filter|grep|tests|testNamePattern|deselect|ignore|exclude|package"
    r"|workspace|project|test|bin|Dtest|pl|p|C|prefix|dir|select)"
)
_EXCLUSION = re.compile(r"^--?(?:skip|deselect|ignore|exclude)=|\bnot ")
_SWITCH_FILTERS = ("-short", "--lf", "--last-failed", "--lib", "--doc", "--onlyChanged")
_MODE = re.compile(r"--?(?:tags|features|config|target)")
_VALUE_OPTION = re.compile(r"-[ojnDWA]|--?(?:timeout|count|reporter|tb|color|format|coverprofile)")
# Subcommands that only compile, each with those that compile the same code on their way.
_COMPILED_BY = {
    "check": "build clippy test nextest",
    "build": "test nextest vet",
    "compile": "test package verify build",
    "compileJava": "assemble build test check",
    "compileKotlin": "assemble build test check",
    "assemble": "build",
}
_COMPILERS = re.compile(r"go|cargo|dotnet|swift|mix|stack|cabal|sbt|mvnw?|gradlew?")
_SKIPS_STEPS = {"--no-build", "-x", "--exclude-task"}
# Without these, cargo leaves some code out.
_CARGO_EXTENTS = ("--all-features", "--all-targets")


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
    if program in ("npm", "pnpm", "bun") and words[:1] == ["ci"]:
        return None  # It installs packages.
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
    if _DRY_RUN_SWITCHES.get(command.program) in arguments:
        return None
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
    if command.program == "cargo":
        extents = _CARGO_EXTENTS[:1] if kind == "test" else _CARGO_EXTENTS
        filters |= {f"not {extent}" for extent in extents if extent not in arguments}
    folder = resolve("/", command.folder).rstrip("/")
    is_task = bool(_TASK_RUNNERS.fullmatch(command.program))
    if is_task:
        # The same task name in another folder is another project's task.
        modes.add(folder)
    scopes = frozenset(target.rstrip("/") for target in targets)
    selection = " ".join(sorted([*targets, *(f for f in filters if not _EXCLUSION.search(f))]))
    options = frozenset(filters), frozenset(modes)
    source = preview(command.source, 160)
    includes = frozenset() if _SKIPS_STEPS & {*arguments} else _included_tools(tool)
    return Check(source, kind, tool, folder, scopes, *options, selection, is_task, includes)


def _included_tools(tool: str) -> frozenset[str]:
    program, _, subcommand = tool.partition(" ")
    if not _COMPILERS.fullmatch(program):
        return frozenset()
    included = {lesser for lesser, wider in _COMPILED_BY.items() if subcommand in wider.split()}
    if program.startswith("gradle"):
        # Here `build` and `check` run the tests as well, so only `build` includes `check`.
        included -= {"build", "check"}
        included |= {"check", "test"} if subcommand == "build" else set()
    return frozenset(f"{program} {lesser}" for lesser in included)
