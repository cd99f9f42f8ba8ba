import json

import pytest

from tests.core.ledger.session import Session, section

PYTEST_FAILS = (
    "tests/test_export.py:31: in test_since\nE   assert 2 == 3\n"
    "FAILED tests/test_export.py::test_since - assert 2 == 3\n1 failed, 4 passed in 0.1s"
)


@pytest.mark.parametrize(
    ("command", "output", "tests", "files"),
    [
        ("uv run pytest -q", PYTEST_FAILS, ["test_since"], ["tests/test_export.py"]),
        (
            "go test ./...",
            "--- FAIL: TestSow (0s)\n    sow_test.go:9: no\nFAIL",
            ["TestSow"],
            ["sow_test.go"],
        ),
        (
            "cargo test",
            "test sow::rows ... FAILED\npanicked at src/sow.rs:4:5:",
            ["sow::rows"],
            ["src/sow.rs"],
        ),
        (
            "npx jest",
            "  ● sow › rows\n at (src/sow.js:3:1)\nTests: 1 failed",
            ["sow › rows"],
            ["src/sow.js"],
        ),
        ("pnpm tsc", "src/a.ts(3,1): error TS2304: Cannot find name 'x'.", [], ["src/a.ts"]),
        ("./gradlew test", "SowTest > rows() FAILED\nBUILD FAILED in 2s", ["SowTest > rows()"], []),
        ("mvn -q verify", "[ERROR] Tests run: 3, Failures: 1, Errors: 0", [], []),
        (
            "bundle exec rspec",
            "2 examples, 1 failure\nrspec ./a_spec.rb:4 # sows",
            ["sows"],
            ["./a_spec.rb"],
        ),
        ("dotnet test", "  Failed Sow.Rows [3 ms]\nFailed! - Failed: 1", ["Sow.Rows"], []),
        ("make", "sow.c:3:1: error: expected ';'\nmake: *** [all] Error 1", [], ["sow.c"]),
        ("python3 -B -m unittest", "FAIL: test_sow (t.T)\nFAILED (failures=1)", ["test_sow"], []),
        ("ruff check .", "a.py:1:8: F401 unused\nFound 1 error.", [], ["a.py"]),
        (
            "python3 -B test_sow.py",
            'Traceback (most recent call last):\n  File "test_sow.py", line 2',
            [],
            ["test_sow.py"],
        ),
    ],
)
def test_a_failure_is_seen_through_a_pipe(command, output, tests, files):
    session = Session()
    session.bash(f"{command} 2>&1 | tail -20", output)
    [error] = session.state["unresolvedErrors"]
    assert (error["command"], error["tests"], error["files"]) == (command, tests, files)


@pytest.mark.parametrize(
    ("command", "output", "status"),
    [
        ("grep -r pytest .", "", 1),
        ("cat build.log", PYTEST_FAILS, 0),
        ("curl example.org", "error: rate limited", 22),
        ("pytest", "error: logged on purpose\n5 passed", 0),
        ("pytest | tail", "5 passed, 0 failed", 0),
        ("pytest | grep FAILED", "", 1),
        ("pytest", "Command timed out after 2m", 143),
        ("pytest", "bash: pytest: command not found", 127),
        ("git pull && pytest", "fatal: no remote", 1),
        ("npm install jest", "npm ERR! 404", 1),
        ("go run ./cmd build", "error: usage", 1),
    ],
)
def test_other_trouble_blocks_nothing(command, output, status):
    session = Session()
    session.bash(command, output, status)
    assert session.failing == []


def test_an_abort_is_no_bug():
    session = Session()
    session.call("bash", {"command": "npm test"}, "running…\n\nCommand aborted", error=True)
    assert session.failing == []
    assert "passed" not in session.checkpoint()


@pytest.mark.parametrize(
    ("failed", "passed", "status"),
    [
        ("pytest | tail", "python -m pytest -x -q", None),
        ("pytest tests/test_export.py -k since", "pytest tests", None),
        ("cd api && go test ./store", "cd .. && go test -count=1 ./...", None),
        ("npm run test", "npm test", None),
        ("pytest", "pytest -k test_since", "not rerun"),
        ("pytest", "make test", "not rerun"),
        ("pytest", "pytest tests/test_other.py", "failing"),
        ("pytest", "pytest --deselect tests/test_export.py::test_since", "failing"),
        ("pytest", "pytest --collect-only", "failing"),
        ("pytest", "ruff check .", "failing"),
        ("go test -tags=slow ./...", "go test ./...", "failing"),
    ],
)
def test_only_a_pass_that_covers_a_failure_closes_it(failed, passed, status):
    session = Session()
    session.bash(failed, PYTEST_FAILS, 0 if "|" in failed else 1)
    for _ in range(12):
        session.edit("/srv/seedbox/export.py")
    session.bash(passed, "5 passed")
    assert [state for _, state in session.failing] == [status] * bool(status)
    assert len(session.state["resolvedErrors"]) == (status is None)


def test_a_retry_keeps_its_id_and_a_failing_one_without_a_flag_closes_nothing():
    session = Session()
    session.user("fix the export")
    session.call("bash", {"command": "pytest"}, PYTEST_FAILS, error=True)
    session.call("bash", {"command": "pytest -q"}, PYTEST_FAILS)
    [loop] = session.state["openLoops"]
    assert (loop["id"], loop["type"], loop["priority"]) == ("error-m3", "bugfix", "high")
    assert section(session.checkpoint(), "Blocked") == [
        "m5 `pytest -q` failed (2 runs since m3), no edits since: test_since; "
        "tests/test_export.py:31: in test_since … E assert 2 == 3"
    ]
    session.user("never mind that, update the docs")
    assert section(session.checkpoint(), "Blocked") == []
    assert section(session.checkpoint(), "Open Loops")[0].startswith("m5 `pytest -q` failed")


def test_a_fix_in_the_recent_steps_counts():
    session = Session()
    cut = session.bash("pytest", PYTEST_FAILS, 1)
    session.bash("pytest", "5 passed")
    session.edit("a.py")
    checkpoint = session.checkpoint(through=cut)
    assert "`pytest` passed m4, edits since" in checkpoint
    assert "Blocked" not in checkpoint


def test_a_pass_says_where_it_ran_and_that_git_has_changed_the_tree():
    session = Session()
    session.bash("cd web && npm test")
    session.bash("git switch main", "Switched to branch 'main'")
    assert "`npm test` in web passed m2, files may have changed since" in session.checkpoint()


def test_a_command_that_outlives_its_call_is_judged_when_it_ends():
    session = Session()
    running = "Chunk ID: 1\nProcess running with session ID 7\nOutput:\nok  \tseedbox/a\n"
    session.call("exec_command", {"cmd": "go test ./..."}, running)
    assert "passed" not in session.checkpoint()
    ended = "Chunk ID: 2\nProcess exited with code 1\nOutput:\n--- FAIL: TestSow (0s)\n"
    session.call("write_stdin", {"session_id": 7}, ended)
    assert session.failing == [("go test ./...", "failing")]


def test_code_mode_results_are_unwrapped():
    session = Session()
    result = json.dumps({"exit_code": 1, "output": PYTEST_FAILS}, indent=2)
    session.call("exec", 'tools.exec_command({cmd:"pytest"})', "Script running with cell ID 3\n")
    session.call("wait", {"cell_id": "3"}, f"Script completed\nOutput:\n\n{result}")
    assert session.state["unresolvedErrors"][0]["tests"] == ["test_since"]


def test_a_fenced_command_is_judged_by_its_observation():
    session = Session()
    session.user("fix the export")
    session.agent("Run it.\n```bash\npytest\n```")
    session.user(f"<observation>\n{PYTEST_FAILS}\n</observation>")
    assert session.failing == [("pytest", "failing")]
    assert "unfinished" in session.checkpoint()


def test_commits_come_only_from_commands_that_make_them():
    session = Session()
    session.bash("cat old.log", "[main 1111111] Not now")
    session.bash("git commit -m 'Sow'", "[peas 4be01c7] Sow\n 1 file changed")
    session.bash("git commit -qm 'Water'")
    session.bash("git commit -m 'Weed'", "nothing to commit", 1)
    session.bash("git push", "To example.org:x\n   1111111..4be01c7  peas -> peas")
    session.bash("git push", " ! [rejected]  peas -> peas (fetch first)", 1)
    checkpoint = session.checkpoint()
    assert section(checkpoint, "Done") == [
        "m4 commit 4be01c7 Sow",
        "m6 commit Water",
        "m10 push peas -> peas",
    ]
    assert "branch last seen (m4): peas" in checkpoint


def test_task_tools_keep_a_list():
    session = Session()
    for number, subject in enumerate(("Sow", "Water"), 1):
        session.call("TaskCreate", {"subject": subject}, f"Task #{number} created successfully")
    session.call("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status")
    assert session.state["nextActions"] == ["Water"]
