import json

import pytest

from tests.core.ledger.session import ROOT, Session, message, section
from unabridged.core.model.messages import Call
from unabridged.dialects.tools import has_shell, is_recall, own_tool

PATCH = "*** Begin Patch\n*** Update File: src/a.py\n@@\n-x = 1\n+x = 2\n*** End Patch\n"


def files(session):
    return [sorted(session.state[f"{kind}Files"]) for kind in ("modified", "read", "deleted")]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": f"{ROOT}/src/a.py", "old_string": "x", "new_string": "y"}),
        ("edit", {"filePath": f"{ROOT}/src/a.py", "oldString": "x", "newString": "y"}),
        ("edit", {"path": "./src/a.py", "edits": [{"oldText": "x", "newText": "y"}]}),
        ("write", {"path": "src/../src/a.py", "content": ""}),
        ("apply_patch", PATCH),
        ("patch", {"patchText": PATCH}),
        ("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}));"),
        ("exec", f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch);"),
        ("exec", f"await tools.exec_command({{cmd: 'touch a.py', workdir: \"{ROOT}/src\"}})"),
        ("shell", {"command": ["bash", "-lc", "echo hi > src/a.py"]}),
        ("an_editor", {"command": "create", "path": "src/a.py", "file_text": "x"}),
        ("mcp__fs__put", {"path": "src/a.py", "content": "x"}),
    ],
)
def test_every_hosts_edit_gives_one_spelling(tool, arguments):
    session = Session()
    session.call(tool, arguments, "done")
    assert files(session) == [["src/a.py"], [], []]


@pytest.mark.parametrize(
    ("tool", "arguments", "output"),
    [
        ("edit", {"path": "a.py", "oldText": "x", "newText": "x"}, "done"),
        ("edit", {"path": "a.py", "oldText": "x", "newText": "y"}, "Could not find the exact text"),
        ("edit", {"path": "a.py", "oldString": "x"}, '{"error":{"message":"no"},"content":[]}'),
        ("write", {"path": "a.py", "content": "x"}, "Tool execution aborted"),
        ("apply_patch", PATCH, "apply_patch verification failed: no such lines"),
        ("exec", f"tools.apply_patch({json.dumps(PATCH)})", "Script failed\nOutput:\nno"),
        ("mcp__forge__put", {"repo": "x", "path": "a.py", "content": "x"}, "done"),
        ("Grep", {"pattern": "x", "path": "src"}, "a.py"),
    ],
)
def test_failed_idle_and_remote_calls_change_nothing(tool, arguments, output):
    session = Session()
    session.call(tool, arguments, output)
    assert files(session) == [[], [], []]
    assert session.failing == []


@pytest.mark.parametrize(
    ("command", "modified", "read", "deleted"),
    [
        ("cd src && cat a.py | tee b.py > /dev/null 2>&1", "src/b.py", "src/a.py", ""),
        ("(cd src; touch a.py); touch b.py", "b.py src/a.py", "", ""),
        ("sed -i 's/a/b/' a.py b.py", "a.py b.py", "", ""),
        ("sed -i '' -e 's/a/b/' a.py", "a.py", "", ""),
        ("sed -n '1,20p' a.py; head -n 5 b.py", "", "a.py b.py", ""),
        ("git mv a.py b.py && git rm c.py && git rm --cached d.py", "b.py", "", "c.py"),
        ("cp a.py b.py lib/", "lib/a.py lib/b.py", "", ""),
        ("cat > a.py <<'EOF'\nx -> y\nrm b.py > c.py\nEOF", "a.py", "", ""),
        ("pip install 'x>=1.2.3' && curl https://example.org/a.py", "", "", ""),
        ('rm *.pyc "$f"; cd "$dir" && touch a.py', "", "", ""),
        ("if false; then rm a.py; fi; true || rm b.py", "", "", ""),
    ],
)
def test_shell_commands(command, modified, read, deleted):
    session = Session()
    session.bash(command)
    assert files(session) == [modified.split(), read.split(), deleted.split()]


def test_a_failed_script_keeps_only_what_surely_ran():
    session = Session()
    session.bash("echo x > a.py && pytest && rm b.py", "1 failed", 1)
    session.bash("rm c.py", "rm: cannot remove 'c.py': No such file or directory", 1)
    assert files(session) == [["a.py"], [], []]


def test_only_claude_codes_shell_keeps_its_folder():
    session = Session()
    session.call("bash", {"command": "cd docs"})
    session.call("bash", {"command": "touch a.md"})
    session.bash("cd src")
    session.bash("touch b.py")
    session.bash("cd /tmp", f"Shell cwd was reset to {ROOT}")
    session.bash("touch c.py")
    assert files(session)[0] == ["a.md", "c.py", "src/b.py"]


def test_paths_follow_moves_and_deletes_of_folders():
    session = Session()
    session.edit("old/a.py")
    session.edit("tmp/b.py")
    session.edit("other/a.py")
    session.bash("mv old new && rm -r tmp")
    assert files(session) == [["new/a.py", "other/a.py"], [], ["tmp/b.py"]]
    assert "- new/a.py m8 (moved from old/a.py)" in session.checkpoint()


def test_the_root_is_learnt_from_the_host():
    session = Session(root="")
    session.add(message("system", "Primary working directory: C:\\work\\seedbox\nPlatform: win32"))
    session.edit("C:\\work\\seedbox\\src\\a.py")
    session.edit("src/a.py")
    assert files(session)[0] == ["src/a.py"]


@pytest.mark.parametrize(
    "statement",
    [
        "<cwd>\n/srv/own\n</cwd>",
        "<env>Working directory: /srv/own</env>",
        "- **Workspace Directories:**\n  - /srv/own",
        "Working directory: see below\nWorking directory: /srv/own",
    ],
)
def test_the_root_is_learnt_in_any_hosts_wording(statement):
    session = Session(root="")
    session.add(message("system", statement))
    assert session.ledger.root == "/srv/own"


def test_a_name_is_tied_to_a_file_only_while_it_is_declared_there():
    session = Session()
    session.user("tidy the export code, then tell me what you changed and why " * 100)
    session.edit("a.py", "", "def old_writer():\n    pass")
    session.edit("a.py", "def old_writer():", "def write_csv():\n    load_lots()")
    session.agent("Done.")
    checkpoint = session.checkpoint()
    assert section(checkpoint, "Files Modified") == ["- a.py m5"]
    assert "Declared in a.py, as last seen: `def write_csv()`\n" in checkpoint
    assert "Names in use: load_lots" in checkpoint
    assert "old_writer" not in checkpoint


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("ctx_grep", "{}", True),
        ("mcp__ctx__expand", "{}", True),
        ("exec", 'text(await tools.mcp__ctx__describe({address: "s1"}))', True),
        ("Bash", '{"command": "cd x && unabridged expand m4 | head"}', True),
        ("exec", 'tools.exec_command({cmd: "unabridged grep peas"})', True),
        ("mcp__ctx__edit", "{}", False),
        ("grep", '{"pattern": "ctx_grep"}', False),
        ("Bash", '{"command": "echo unabridged grep"}', False),
        ("Bash", '{"command": "unabridged status"}', False),
    ],
)
def test_recall_calls(name, arguments, expected):
    assert is_recall(Call("c", name, arguments)) is expected


def test_routes():
    assert own_tool("expand", ["Bash", "mcp__ctx__grep", "mcp__ctx__expand"]) == "mcp__ctx__expand"
    assert (
        own_tool("expand", ["exec"], "declare mcp__ctx__expand(args)") == "tools.mcp__ctx__expand"
    )
    assert own_tool("expand", ["read", "expand"], "mcp__ctx__expand") == ""
    assert all(has_shell([name]) for name in ("Bash", "shell", "exec_command", "exec"))
    assert not has_shell(["read", "edit"])


@pytest.mark.parametrize("tool", ["Edit", "Bash", "TodoWrite", "TaskUpdate", "question", "exec"])
@pytest.mark.parametrize("value", [None, 3, [], [[]], {"a": None}, [{"content": 1}], "\ud800"])
def test_arguments_of_the_wrong_type_are_survived(tool, value):
    keys = ("file_path", "edits", "command", "todos", "questions", "taskId", "input", "workdir")
    session = Session()
    session.call(tool, dict.fromkeys(keys, value), "done")
    assert session.checkpoint().encode().startswith(b"# Checkpoint of m1-m2")


def test_a_deleted_folder_that_gets_files_again_is_not_deleted():
    session = Session()
    session.bash("rm -r parts")
    session.edit("parts/a.py")
    assert session.state["deletedFiles"] == []


def test_a_file_restored_by_git_is_not_changed_since_the_commit():
    session = Session()
    session.bash("git commit -m One", "[main 4be01c7] One")
    session.edit("kept.py")
    session.edit("undone.py")
    session.bash("git checkout -- undone.py")
    assert "Changed since the last commit seen (m2): kept.py\n" in session.checkpoint() + "\n"
