"""Files on Windows, in worktrees and outside the project."""

import json

import pytest

from tests.core.ledger.session import ROOT, Session, section
from tests.core.ledger.test_files import files
from unabridged.core.ledger.names import names_in

WINDOWS = "C:\\Work\\Seedbox"
HERE_STRING = "@'\nimport x\npytest\nnpm test\ndon't\n'@ | Set-Content -Encoding utf8 src\\a.py"


@pytest.mark.parametrize(
    ("command", "modified", "read", "deleted"),
    [
        (HERE_STRING, "src/a.py", "", ""),
        ('$t = @"\ntest\n"@\nSet-Content -Value $t -LiteralPath "src\\a.py"', "src/a.py", "", ""),
        ("$p = 'a.py'; (Get-Content $p) -replace 'a','b' | Out-File $p", "a.py", "", ""),
        ("Get-Content .\\a.py, b.py -TotalCount 5 | Select-Object -Skip 1", "", "a.py b.py", ""),
        (
            "Set-Location src; Add-Content a.py 'text'; 'x' >> b.py 2>$null",
            "src/a.py src/b.py",
            "",
            "",
        ),
        ("[IO.File]::WriteAllText('src\\a.py', $text)", "src/a.py", "", ""),
        ("New-Item -ItemType Directory d; New-Item d\\a.py -Force", "d/a.py", "", ""),
        ("Rename-Item src\\a.py b.py; Copy-Item c.py -Destination d.py", "d.py src/b.py", "", ""),
        ("Remove-Item -Force a.py -ErrorAction Stop; Remove-Item b.py -WhatIf", "", "", "a.py"),
        ("if (Test-Path a.py) { Remove-Item a.py }; Remove-Item $other", "", "", ""),
        ('cmd /c "cd /d src & del /q a.py & type b.py 2>nul"', "", "src/b.py", "src/a.py"),
    ],
)
@pytest.mark.parametrize("form", ["PowerShell", "shell_command", "list"])
def test_windows_shells_read_and_write(form, command, modified, read, deleted):
    session = Session(WINDOWS)
    if form == "list":
        session.call("shell", {"command": ["powershell.exe", "-NoProfile", "-Command", command]})
    else:
        session.call(form, {"command": command})
    assert files(session) == [modified.split(), read.split(), deleted.split()]
    assert not session.ledger.checks.last_runs


def test_powershell_is_known_by_its_look_but_not_inside_a_heredoc():
    session = Session()
    session.bash(HERE_STRING)
    session.bash("mkdir d\ncat > b.ps1 <<'END'\nRemove-Item c.py\nEND")
    assert files(session) == [["b.ps1", "src/a.py"], [], []]


def test_a_cmdlet_that_complains_changed_nothing():
    session = Session(WINDOWS)
    session.call("PowerShell", {"command": "Remove-Item a.py; ls"}, "Remove-Item : Der Pfad fehlt")
    assert files(session) == [[], [], []]


def test_a_windows_file_has_one_spelling():
    session = Session(WINDOWS)
    session.edit("C:\\Work\\Seedbox\\src\\Sow.py")
    session.edit("c:/work/seedbox/SRC/sow.py")
    session.edit("\\\\?\\C:\\Work\\Seedbox\\src\\Sow.py")
    session.edit(".\\src\\sow.py")
    session.bash("touch /c/Work/Seedbox/src/Sow.py /mnt/c/work/seedbox/src/sow.py")
    assert files(session)[0] == ["src/Sow.py"]
    session.bash("git mv src/Sow.py src/sow.py")
    assert files(session)[0] == ["src/sow.py"]


def test_a_windows_check_is_closed_under_another_spelling_of_its_folder():
    session = Session(WINDOWS)
    command = ".venv\\Scripts\\python.exe -m pytest"
    session.call("shell_command", {"command": command}, "Exit code: 1\nOutput:\nnein")
    assert session.failing == [(command, "failing")]
    arguments = {"command": "py -m pytest", "workdir": "c:/work/seedbox"}
    session.call("shell_command", arguments, "Exit code: 0\nOutput:\nja")
    assert session.failing == []


def test_case_counts_elsewhere_and_the_home_folder_has_one_spelling():
    session = Session("/home/ann/seedbox")
    session.bash("touch a.py A.py ~/seedbox/a.py")
    assert files(session)[0] == ["A.py", "a.py"]


@pytest.mark.parametrize(
    ("command", "output", "folder", "shown"),
    [
        ("git worktree add -b peas ../peas main", "", "/srv/peas", "/srv/peas"),
        ("git worktree list", f"{ROOT}  4be01c7 [main]\n/tmp/w  4be01c7 [w]", "/tmp/w", "/tmp/w"),
        ("ls", "", f"{ROOT}/.claude/worktrees/peas", ".claude/worktrees/peas"),
    ],
)
def test_a_file_is_listed_once_with_the_worktree_of_its_last_change(command, output, folder, shown):
    session = Session()
    session.edit("src/a.py")
    session.bash(command, output)
    session.edit(f"{folder}/src/a.py")
    assert section(session.checkpoint(), "Files Modified") == [
        f"- src/a.py m6 (in worktree {shown})"
    ]


def test_a_pass_in_another_worktree_closes_nothing():
    session = Session()
    session.bash("pytest", "1 failed", 1)
    session.bash("git worktree add ../peas && cd ../peas && pytest")
    assert session.failing == [("pytest", "failing")]


def test_relative_paths_follow_the_hosts_new_folder():
    session = Session()
    session.edit("src/a.py")
    session.user(f"<environment_context>\n<cwd>{ROOT}/src</cwd>\n</environment_context>")
    session.edit("a.py")
    assert files(session)[0] == ["src/a.py"]


@pytest.mark.parametrize("root", [ROOT, "", "/tmp/seedbox"])
def test_a_scratch_file_is_no_uncommitted_work(root):
    session = Session(root)
    session.bash("pytest && git commit -qm Sow")
    session.edit("/tmp/try.py")
    assert "passed m2, no edits since" in session.checkpoint()
    session.edit("kept.py")
    assert "Changed since the last commit seen (m2): kept.py" in session.checkpoint().splitlines()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            json.dumps({"a": "x\nResNet\tload_lots\nmain.py “SeedLot"}),
            "ResNet load_lots main.py SeedLot",
        ),
        ('print("models:\\nResNet\\nload_lots\\n")', "ResNet load_lots"),
        ("src\\new_lots.py C:\\temp_dir\\row_data", "new_lots.py temp_dir row_data"),
        (json.dumps({"path": "src\\new_lots.py"}), "new_lots.py"),
    ],
)
def test_an_escape_is_no_part_of_a_name(text, names):
    assert names_in(text) == tuple(names.split())


def test_a_known_folder_is_not_taken_for_the_file_that_goes_into_it():
    session = Session()
    session.edit("lib/a.py")
    session.bash("mv b.py lib; cp c.py lib")
    assert files(session)[0] == ["lib/a.py", "lib/b.py"]


@pytest.mark.parametrize(
    "undo", ["git restore .", "git reset --hard", "git checkout a.py", "rm a.py"]
)
def test_an_edit_that_was_undone_is_no_uncommitted_work(undo):
    session = Session()
    session.bash("git commit -qm Sow")
    session.edit("a.py")
    session.bash(undo)
    assert "Changed since" not in session.checkpoint()


@pytest.mark.parametrize(
    ("command", "since"),
    [("sed -i s/a/b/ *.py", "files may have changed"), ("git stash list", "no edits since")],
)
def test_edits_since_a_check_need_no_named_file(command, since):
    session = Session()
    session.bash("pytest")
    session.bash(command)
    assert f"passed m2, {since}" in session.checkpoint()


def test_a_command_whose_condition_may_have_failed_changed_nothing():
    session = Session()
    session.bash("pytest > /dev/null && ./report > out.txt && rm a.py", "1 failed", 1)
    session.bash("./report > out.txt && rm a.py; exit 1", "", 1)
    session.bash("grep -q old b.py && rm b.py; echo done", "done")
    session.bash("grep -q old c.py && rm c.py")
    assert files(session) == [["out.txt"], [], ["c.py"]]


def test_a_name_is_found_without_the_line_number_or_marks_beside_it():
    text = "46→notes.txt 7│seed_tray.py “sow.md”—água.py"
    assert names_in(text) == ("notes.txt", "seed_tray.py", "sow.md", "água.py")
