import shlex

import pytest
from click.shell_completion import ShellComplete

from tests.support.rig import cli
from unabridged.actions import SHELL_ACTIONS
from unabridged.cli import main
from unabridged.present.guide import ENTRIES, example_of


def test_the_help_lists_every_command_on_one_line_and_the_everyday_ones_first():
    lines = [" ".join(line.split()) for line in cli("--help").stdout.splitlines()]
    assert set(SHELL_ACTIONS) <= set(ENTRIES), "give the command a row in present/guide.py"
    places = [lines.index(f"{name} {entry.summary}") for name, entry in ENTRIES.items()]
    assert lines[min(places)].startswith("install ")


@pytest.mark.parametrize("name", ENTRIES)
def test_each_commands_help_is_short_and_has_an_example_that_it_takes(name):
    text = cli(name, "--help").stdout
    assert example_of(name) in text and "your own context" not in text
    assert text.count("\n  --") <= 13
    command = main.get_command(None, name)
    assert command.make_context(name, shlex.split(example_of(name))[2:]).args == []


def test_a_setting_that_the_help_leaves_out_still_works_and_completes():
    text = cli("run", "--help").stdout
    assert "--budget" in text and "--keep-recent" not in text and "`unabridged config" in text
    assert "keep_recent" in cli("run", "--keep-recent", "x", "--", "true", fails=True).stderr
    offered = ShellComplete(main, {}, "unabridged", "").get_completions(["run"], "--keep")
    assert [each.value for each in offered] == ["--keep-recent"]


def test_pointers_takes_a_value_and_a_switch_does_not():
    flags = ["--pointers", "off", "--no-mirror", "--", "true"]
    given = main.get_command(None, "run").make_context("run", flags).params
    assert (given["pointers"], given["mirror"]) == ("off", False)


@pytest.mark.parametrize("line", ["run -- true", "install claude --dry-run"])
def test_what_keeps_sessions_here_refuses_while_commands_look_elsewhere(line, monkeypatch, home):
    monkeypatch.setenv("UNABRIDGED_STORE", "postgresql:///gateway")
    assert "UNABRIDGED_STORE names a database" in cli(*line.split(), fails=True).stderr
    assert not home.exists()
