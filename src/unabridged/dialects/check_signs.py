"""The signs of success and failure in what builds, tests and linters print."""

import re
from itertools import islice

from unabridged.core.ledger.facts import Check, Checked
from unabridged.core.text import captured, preview

_SCANNED_CHARACTERS = 30_000
_LONGEST_LINE = 500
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
PASSED_TEST = re.compile(r"--- PASS: (\S+)|::(\S+) PASSED|^test (\S+) \.\.\. ok", re.MULTILINE)
_TESTS_FAILED = re.compile(
    _LINE + r"(?:FAIL(?:\t|$)|FAILED \(|FAILURES!|(?:#|ℹ) fail [1-9])"
    r"|\b[1-9]\d* (?:(?:tests? )?failed|failing|failures?|fail$)\b(?! (?!in |out |of |test)[a-z])"
    r"|\b(?:Failures|Failed): +[1-9]",
    re.MULTILINE,
)
CODE_REJECTED = re.compile(
    _LINE + r"(?:error(?:\[\w+\]| TS\d+): |error: could not compile|Found [1-9]\d* error"
    r"|(?:BUILD|Build) FAIL|\*\* \w+ FAILED|[1-9]\d* issues?:|✖ \d+ problems? \([1-9]"
    r"|\S+ (?:- )?error (?:TS|CS)\d+)",
    re.MULTILINE,
)
LINE_REJECTED = re.compile(
    _LINE + r"(?:\S+\.\w+[:(]\d+(?:[:,]\d+)?\)?(?::| -) (?:fatal )?error\b|\S+\.go:\d+:\d+: )",
    re.MULTILINE,
)
# Any program may print these, so they count only if nothing but checks could have.
SOMETHING_FAILED = re.compile(
    _LINE + r"(?:FAIL(?:ED|URES?)?\b|panic: |Traceback \(most|error: |\[ERROR\]|npm (?:ERR!|error)"
    r"|ELIFECYCLE|g?make(?:\[\d+\])?: \*\*\*|ERROR task failed)"
    r"|\b[1-9]\d* errors?(?=[,)]| in | generated)|\bErrors: +[1-9]",
    re.MULTILINE,
)
FAILED_TASK = re.compile(
    r"^(?:\[([\w:.-]{1,40})\] ERROR task failed|g?make: \*\*\* \[(?:\S+ )?([\w:.-]+)\]"
    r"|.{0,30}(?:[Ss]cript|Recipe|run task) [`\"]([\w:.-]+)[`\"](?: failed| exited|: exit))",
    re.MULTILINE,
)
STARTED_TASK = re.compile(r"^(?:> \S+@\S+ (\S+)|\[([\w:.-]{1,40})\] \$ )", re.MULTILINE)
# Lines that sum up a whole run, not one file or one test of it.
_RUN_PASSED = r"BUILD SUCCESS|^Finished in [\d.]+m?s$"
TESTS_PASSED = re.compile(
    _LINE + r"(?:ok\s+\S+\s+(?:[\d.]+s|\(cached\))|PASS$|OK(?: \(.*\))?$|Passed! |(?:#|ℹ) fail 0)"
    r"|\b[1-9]\d* (?:passed|passing|pass$)|\b0 failures|test result: ok|(?:All|100%) tests passed"
    rf"|{_RUN_PASSED}",
    re.MULTILINE,
)
CODE_ACCEPTED = re.compile(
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
NEVER_STARTED = re.compile(
    r"\bcd:|Set-Location ?:|parse error near|syntax error near|ParserError|is not recognized as"
)
NOTHING_RAN = re.compile(r"no tests (?:ran|to run|found)|Ran 0 tests", re.IGNORECASE)
_TROUBLE = re.compile(r"\b(?:\w*error|fail\w*|exception|cannot|not found|denied)\b", re.IGNORECASE)
_NO_TROUBLE = re.compile(r"\b0 (?:tests )?\w+|\w+:? +0\b|expected failures")
_LOCATION = re.compile(
    r"(?<![\w./@-])([\w./@-]{1,200}\.[A-Za-z]\w{0,5})(?:[:(]|\", line |:line )\d+"
)
_LIBRARY = re.compile(r"site-packages|node_modules|/usr/|/lib/python|/pkg/mod/|\.cargo/|^//")
_CAUSE = re.compile(r"^E  |^\w*(?:Error|Exception)\b|^error\b|^panic: |^Expected|^assertion")


def plain_lines(output: str) -> list[str]:
    """Without colours, and without the middle of a very long output."""
    if len(output) > 2 * _SCANNED_CHARACTERS:
        output = f"{output[:_SCANNED_CHARACTERS]}\n{output[-_SCANNED_CHARACTERS:]}"
    return [line[:_LONGEST_LINE] for line in _COLOUR.sub("", output).splitlines()]


def names_failed_tests(text: str) -> bool:
    return bool(_TESTS_FAILED.search(text) or _FAILED_TEST.search(text))


def passes_before_failing(text: str) -> bool:
    """Whether a clean summary comes first, so that a later command printed the failure."""
    if not (summary := TESTS_PASSED.search(text)):
        return False
    return not names_failed_tests(text[: summary.end()] + text[summary.end() :].partition("\n")[0])


def ends_well(check: Check, text: str) -> bool:
    """Whether a line sums the run up as a success, and no trouble follows."""
    summaries = list((TESTS_PASSED if check.kind == "test" else CODE_ACCEPTED).finditer(text))
    failures = _TESTS_FAILED, CODE_REJECTED, LINE_REJECTED
    if not summaries or any(pattern.search(text) for pattern in failures):
        return False
    if check.kind == "test" and _COVERAGE_MISSED.search(text):
        return False
    end = _NO_TROUBLE.sub("", text[text.rfind("\n", 0, summaries[-1].start() + 1) + 1 :])
    return not (_TROUBLE.search(end) or _TALLY.search(end))


def failure(checks: tuple[Check, ...], text: str, has_tests: bool) -> Checked:
    first = _FAILED_TEST.search(text)
    detail, files = _detail(text, first.start() if first and "--- FAIL" in first[0] else 0)
    tests = found(_FAILED_TEST, text, 20) if has_tests else ()
    return Checked(checks, False, tests, detail, files, _tally(text))


def found(pattern: re.Pattern[str], text: str, most: int) -> tuple[str, ...]:
    matches = islice(pattern.finditer(text), most)
    return tuple(dict.fromkeys(preview(captured(match), 120) for match in matches))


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
