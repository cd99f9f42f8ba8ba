"""A verdict needs evidence about that very command."""

import pytest

from tests.core.ledger.session import Session, section
from unabridged.core.ledger.facts import Checked, Ran

GO_FAILS = "--- FAIL: TestSow (0s)\n    sow_test.go:9: no\nFAIL"
TS_FAILS = "src/a.ts(3,1): error TS2304: Cannot find name 'x'."


def verdicts(session):
    """What the last result says of each tool."""
    found = {}
    for fact in session.ledger.entries[-1].facts:
        if isinstance(fact, Ran):
            found |= {check.tool: "ran" for check in fact.checks}
        elif isinstance(fact, Checked):
            blame = "failed" if len(fact.checks) == 1 else "suspect"
            found |= {check.tool: "passed" if fact.passed else blame for check in fact.checks}
    return found


@pytest.mark.parametrize(
    ("command", "output", "status"),
    [
        ("dotnet test 2>&1 | tail -1", "Fehler! : Fehler: 2, erfolgreich: 9, gesamt: 11", 0),
        ("mvn test | tail -2", "テスト実行: 4, 失敗: 1", 0),
        ("npm run build | tail -3", "Waiting for the debugger to disconnect...", 0),
        ("npx eslint . | tail -1", "", 0),
        ("pytest || true", "", 0),
        ("pytest; echo 'All tests passed'", "All tests passed", 0),
        ("pytest > /dev/null; cat old.log", "5 passed", 0),
        ("pytest | tail -1; cat old.log", "?\n2 failed", 0),
        ("cargo test | grep 'result: ok'", "test result: ok. 3 passed; 0 failed", 0),
        ("go test ./... | head -1", "ok  \tseedbox/a\t0.1s", 0),
        ("npx jest | tail -1", "PASS src/a.test.js", 0),
        ("rspec | tail -1", "0 examples, 0 failures, 1 error occurred outside of examples", 0),
        ("(pytest && echo done) | tail -1", "?", 0),
        ("pytest &", "", 0),
        ("npm run build && npm audit", "3 high vulnerabilities\nnpm error audit", 1),
        ("cargo build && cargo audit", "error: 1 vulnerability found!", 1),
        ("make && ./sow", "Traceback (most recent call last):\nKeyError: 1", 1),
        ("pytest && ./upload", "5 passed in 1s\nuploads: 1 failed", 1),
        ("mise run lint | tail; git stash pop", "error: Your local changes would be lost", 1),
        ("dotnet test | Select-Object -Last 1", "Échec : 2, réussite : 3", 0),
    ],
)
def test_without_evidence_a_check_only_ran(command, output, status):
    session = Session()
    session.bash(command, output, status)
    assert list(verdicts(session).values()) == ["ran"]
    [line] = [line for line in section(session.checkpoint(), "Critical Context") if "`" in line]
    assert line.endswith("` ran m2, no edits since")


@pytest.mark.parametrize(
    ("command", "output", "status", "expected"),
    [
        ("just lint && just test | grep ok", "ok", 0, {"just lint": "passed", "just test": "ran"}),
        ("just lint && just test | grep FAIL", "", 1, {"just lint": "ran", "just test": "ran"}),
        ("go vet . && go test .", GO_FAILS, 1, {"go vet": "passed", "go test": "failed"}),
        ("mypy .; pytest", "Found 2 errors\n5 passed", 0, {"mypy": "failed", "pytest": "passed"}),
        ("mypy .; pytest", "kaputt", 1, {"mypy": "ran", "pytest": "failed"}),
        ("mypy . && pytest", "kaputt", 1, {"mypy": "suspect", "pytest": "suspect"}),
        (
            "make lint && make test",
            "make: *** [Makefile:3: lint] Fehler 1",
            2,
            {"make lint": "failed"},
        ),
        ("npm run lint && npm test", "> a@1.0.0 lint\n  × unused", 1, {"npm lint": "failed"}),
        ("npm run build && npm audit", TS_FAILS, 2, {"npm build": "failed"}),
        ("tsc && ./sow | head", "error: usage", 0, {"tsc": "passed"}),
        ("set -o pipefail; tsc | tail", "", 0, {"tsc": "passed"}),
        ('dotnet test; echo "exit $?"', "Fehler: 2\nexit 1", 0, {"dotnet test": "failed"}),
        ("tsc; echo $?", "0", 0, {"tsc": "passed"}),
        ("pytest > /tmp/log 2>&1; tail -1 /tmp/log", "5 passed in 1s", 0, {"pytest": "passed"}),
        ("pytest > /tmp/log 2>&1; tail -1 /tmp/log", "1 failed in 1s", 0, {"pytest": "failed"}),
        ("pytest | tail -1; git status -s", "5 passed in 1s\n M a.py", 0, {"pytest": "passed"}),
        ("go test ./... | head -20", "ok  \tseedbox\t0.1s", 0, {"go test": "passed"}),
        ("git pull && pytest", "fatal: no remote", 1, {}),
        ("git stash && pytest | tail; git stash pop", "5 passed", 0, {"pytest": "ran"}),
        ("pytest", "(eval):1: parse error near `&'", 1, {}),
        ("npm ci", "npm ERR! 404", 1, {}),
        ("ruff check . && pytest", "Found 1 error.", 1, {"ruff check": "failed"}),
        ("source env.sh && pytest", "nein", 1, {"pytest": "failed"}),
        ("source env.sh && pytest", "bash: env.sh: nicht gefunden", 1, {}),
        ("tsc && deadcode", "a.ts:3:1: error: unused", 1, {"tsc": "ran"}),
        ("pytest | tail", "saw 3 failed logins\n5 passed in 1s", 0, {"pytest": "passed"}),
        ("for p in a b; do pytest $p | tail -1; done", "nein\n5 passed in 1s", 0, {}),
        ("! pytest", "", 0, {}),
        ("cmd /c 'gradlew.bat test'", "", 0, {"gradlew test": "passed"}),
    ],
)
def test_each_check_of_a_list_has_its_own_verdict(command, output, status, expected):
    session = Session()
    session.bash(command, output, status)
    assert verdicts(session) == expected


def test_a_host_that_gives_no_status_is_believed_once_it_has_reported_a_failure():
    session = Session()
    session.call("bash", {"command": "tsc"}, "")
    assert verdicts(session) == {"tsc": "ran"}
    session.call(
        "bash", {"command": "tsc"}, f"{TS_FAILS}\n\nCommand exited with code 2", error=True
    )
    session.call("bash", {"command": "tsc"}, "")
    assert (verdicts(session), session.failing) == ({"tsc": "passed"}, [])


def test_a_failure_that_ran_again_unseen_is_neither_blocking_nor_fixed():
    session = Session()
    session.bash("go test ./...", GO_FAILS, 1)
    session.bash("go test ./... | grep FAIL", "", 1)
    checkpoint = session.checkpoint()
    assert session.failing == [("go test ./...", "unknown")]
    assert section(checkpoint, "Blocked") == []
    assert section(checkpoint, "Open Loops") == [
        "m2 `go test ./...` failed; `go test ./...` ran at m4, outcome not shown"
    ]


def test_a_task_that_may_have_rerun_a_failure_leaves_it_unknown():
    session = Session()
    session.bash("tsc", TS_FAILS, 2)
    session.bash("npm run build | tail -1")
    assert session.failing == [("tsc", "unknown")]


def test_a_run_with_no_verdict_replaces_an_older_pass():
    session = Session()
    session.bash("dotnet test")
    session.bash("dotnet test | tail -1", "Fehler: 2")
    assert "`dotnet test` passed" not in session.checkpoint()


@pytest.mark.parametrize(
    ("failed", "passed", "status"),
    [
        ("cargo check", "cargo clippy --workspace -- -D warnings", None),
        ("cargo check -p seeds", "cargo test --workspace", None),
        ("go build ./store", "go vet ./...", None),
        ("dotnet build", "dotnet test", None),
        ("mvn compile", "mvn verify", None),
        ("cargo check", "cargo test -p seeds", "not rerun"),
        ("cargo check --all-features", "cargo clippy", "not rerun"),
        ("dotnet build", "dotnet test --no-build", "failing"),
        ("cargo clippy", "cargo check", "failing"),
    ],
)
def test_a_tool_that_compiles_the_same_code_closes_a_failure_to_compile(failed, passed, status):
    session = Session()
    session.bash(failed, "error: no", 1)
    session.bash(passed)
    assert session.failing == ([(failed, status)] if status else [])


@pytest.mark.parametrize(
    ("command", "output", "shown"),
    [
        (
            "python -m unittest 2>&1 | tail",
            "ERROR: test_a (t.T)\nFAIL: test_b (t.T)\n\nFAILED (failures=1, errors=9)",
            "failures=1, errors=9, such as test_a, test_b",
        ),
        ("pytest | tail -1", "12 failed, 3 passed, 2 errors in 1s", "12 failed, 2 errors"),
    ],
)
def test_a_failure_carries_the_runners_count(command, output, shown):
    session = Session()
    session.bash(command, output)
    assert shown in section(session.checkpoint(), "Blocked")[0]


@pytest.mark.parametrize(
    ("command", "output", "status", "done"),
    [
        ("git commit -qam 'Sow' && git log --oneline | head -1", "4be01c7 Sow", 0, "4be01c7 Sow"),
        ("git commit -qm Sow; git log --oneline -2", "4be01c7 Sow\n1111111 Dig", 0, "4be01c7 Sow"),
        ("git -c user.name=A commit --message=Sow >/dev/null && ls | wc", "3", 0, "Sow"),
        ("git commit -qm Sow && git push", "To example.org:x\n ! [rejected]", 1, "Sow"),
        ("git commit -m Sow", "[HEAD losgelöst 4be01c7] Sow", 0, "4be01c7 Sow"),
        ("git commit -qm Sow; git log --oneline", "nothing to commit\n4be01c7 Sow", 0, ""),
        ("git commit -qm Sow; git log --oneline", "1111111 Dig", 0, ""),
        ("git commit -qm Sow || true", "", 0, ""),
        ("git commit --dry-run -m Sow", "", 0, ""),
    ],
)
def test_a_commit_counts_if_its_status_or_the_log_shows_it(command, output, status, done):
    session = Session()
    session.bash(command, output, status)
    assert section(session.checkpoint(), "Done") == ([f"m2 commit {done}"] if done else [])


def test_a_reset_stands_after_the_commit_that_it_takes_back():
    session = Session()
    session.bash("git commit -qm Sow")
    session.bash("git reset --soft HEAD~1")
    assert section(session.checkpoint(), "Done") == ["m2 commit Sow", "m4 reset to HEAD~1"]


def test_found_matches_is_a_failure_only_from_an_edit():
    session = Session()
    session.user("rename the bed")
    session.call("grep", {"pattern": "bed"}, "Found 2 matches\nbeds.py:\n  Line 1: bed = bed")
    assert "a call failed" not in session.checkpoint()
    session.call("edit", {"filePath": "beds.py", "oldString": "bed"}, "Found multiple matches")
    assert "a call failed" in session.checkpoint()
    assert not session.ledger.files.changes


def test_a_pull_is_not_called_an_edit():
    session = Session()
    session.user("test and push")
    session.bash("pytest -q", "3 passed in 0.1s")
    session.bash("git pull --rebase", "fatal: Could not read from remote repository.", status=1)
    assert "`pytest -q` passed m3, files may have changed since" in session.checkpoint()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("make -n test", "pytest"),
        ("ctest -N", "Total Tests: 3"),
        ("pytest --cov | tail -2", "FAIL Required test coverage of 90% not reached.\n9 passed"),
        ("jest | tail -2", "Jest: coverage threshold for lines (90%) not met\nTests: 9 passed"),
    ],
)
def test_a_dry_run_or_a_missed_coverage_goal_is_no_pass(command, output):
    session = Session()
    session.bash(command, output)
    assert "passed" not in verdicts(session).values()


@pytest.mark.parametrize(
    ("failed", "passed", "is_closed"),
    [
        ("compileJava", "build", True),
        ("test", "build", True),
        ("test", "build -x test", False),
        ("build", "test", False),
        ("check", "test", False),
    ],
)
def test_a_gradle_task_closes_only_those_that_it_runs(failed, passed, is_closed):
    session = Session()
    session.bash(f"./gradlew {failed}", "BUILD FAILED", 1)
    session.bash(f"./gradlew {passed}", "BUILD SUCCESSFUL")
    assert (not session.failing) == is_closed


def test_the_failures_of_all_cargos_test_binaries_are_counted():
    session = Session()
    results = (f"test result: FAILED. 1 passed; {count} failed;" for count in (2, 4))
    session.bash("cargo test --no-fail-fast", "\n".join(results), 101)
    assert "6 failed" in session.checkpoint()
