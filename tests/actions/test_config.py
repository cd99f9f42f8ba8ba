"""The config command, other plugins' options, and shell completion."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.rig import cli, cli_json
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.cli import main
from unabridged.config import load_config
from unabridged.core.settings.table import SettingError
from unabridged.present.calls import run_line


@pytest.fixture
def file(home, monkeypatch):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    home.mkdir()
    return home / "config.toml"


def shown(*arguments):
    rows = cli_json("config", *arguments)["settings"]
    return {row["name"]: (row["value"], row["source"]) for row in rows}


def test_each_value_comes_with_its_source(start, file, monkeypatch):
    file.write_text('profile = "light"\nsummarizer = "none"\n[models."*"]\nreserve = "3k"\n')
    Path(".unabridged.toml").write_text("trailer = false\n")
    monkeypatch.setenv("UNABRIDGED_GATE", "shrink")
    rig = start(budget="40k")
    rig.host().say("Hello.").finish()
    cli("config", "keep-recent", "5k", "--session", "work")
    expected = {
        "keep_recent": ("5k", "session"),
        "budget": ("40k", "flag"),
        "gate": ("shrink", "variable"),
        "trailer": ("off", "project file"),
        "profile": ("light", "user file"),
        "reserve": ("3k", "user file"),
        "mode": ("auto", "default"),
    }
    assert expected.items() <= shown("--session", "work").items()
    assert shown("keep_recent") == {"keep_recent": ("from the profile", "default")}
    rig.restart(budget="50k")
    assert shown("budget", "--session", "work") == {"budget": ("40k", "last request")}


def test_inside_a_host_it_changes_that_session_from_its_next_request(start, home):
    rig = start(budget="40k")
    host = rig.host().say("Hello.")
    host.finish()
    caller = Caller(rig.store, rig.scope, "work", in_host=True)
    assert "session  30k" in run_line(caller, "config budget 30k")
    host.say("Again.").finish()
    assert cli_json("status")["budget"] == 30_000
    assert "flag      40k" in run_line(caller, "config reset")
    assert shown("budget", "--session", "work") == {"budget": ("40k", "flag")}
    with pytest.raises(SettingError, match="gate takes fit, shrink or none, not 'wide open'"):
        run_line(caller, "config gate wide open")
    with pytest.raises(ActionError, match="skill is read at start"):
        run_line(caller, "config skill off")
    assert rig.store.session("work").settings == {}
    assert not (home / "config.toml").exists()


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        ("", "budget 64k", 'budget = "64k"\n'),
        ('# Mine\nbudget   = "8k"  # a "#"', "budget 64k", '# Mine\nbudget   = "64k"  # a "#"\n'),
        ("\ufeffskill = true\r\n", "one-tool YES", '\ufeffskill = true\r\none_tool = "on"\r\n'),
        (
            '# Mine\n\n# Local\n[models.a]\nbudget = "8k"\n',
            "budget 50%",
            '# Mine\nbudget = "50%"\n\n# Local\n[models.a]\nbudget = "8k"\n',
        ),
        (
            '"summarizer" = [\n  "a#1", # first\n  "b",\n] # mine\nskill = true\n',
            "summarizer Qwen",
            '"summarizer" = "Qwen" # mine\nskill = true\n',
        ),
        ('budget = "lots" # oops\n', "budget 1.5m", 'budget = "1.5m" # oops\n'),
        ("skill = false\nreserve = 1\n", "reset skill", "# skill = false\nreserve = 1\n"),
        ("summarizer = [\r\n 'a',\r\n]\r\n", "reset", "# summarizer = [\r\n#  'a',\r\n# ]\r\n"),
        ("models.a.cap = 600\n", "cap 500", 'observation_cap = "500"\nmodels.a.cap = 600\n'),
        ("[bugdet]\nsize = 1\n", "reset", "# [bugdet]\n# size = 1\n"),
        ("skill = false\n", "skill default", "# skill = false\n"),
        ("cap = 500\n[models.a]\ncap = 600\n", "reset", "# cap = 500\n[models.a]\ncap = 600\n"),
        ("oneTool = true\n", "remindAt 50/90", 'oneTool = true\nremind_at = "50/90%"\n'),
    ],
)
def test_the_users_file_keeps_its_comments_and_layout(file, before, arguments, after):
    file.write_bytes(before.encode())
    cli("config", *arguments.split())
    assert file.read_bytes().decode() == after


def test_a_file_in_utf_16_is_imported_and_the_users_stays_in_it(file):
    file.write_bytes("# Café\r\nskill = true\r\n".encode("utf-16"))
    Path("old.json").write_text('{"plugin": ["opencode-clm"]}', "utf-16")
    cli("config", "import", "old.json")
    assert file.read_bytes() == '# Café\r\nskill = true\r\nmode = "mirror"\r\n'.encode("utf-16")


def test_a_new_file_is_private_and_a_link_stays_a_link(file, tmp_path):
    file.symlink_to(dotfile := tmp_path / "dotfiles.toml")
    Path('my "brief".md').write_text("Be brief.")
    cli("config", "steering", 'my "brief".md')
    assert tomllib.loads(dotfile.read_text()) == {"steering": str(Path.cwd() / 'my "brief".md')}
    assert (file.is_symlink(), dotfile.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize(
    ("before", "arguments", "message"),
    [
        ("", "budget lots", "budget takes tokens (64k)"),
        ("", "budgte 64k", "did you mean budget?"),
        ("", "reset budgte", "did you mean budget?"),
        ("", "steering gone.md", "gone.md: No such file"),
        ("", "sidecarDir x", "no counterpart: there is one store"),
        ("", "import", "name the file"),
        ("", "import gone.json", "gone.json: No such file"),
        ("budget = 64k", "skill off", "config.toml: not valid TOML"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(file, before, arguments, message):
    file.write_text(before)
    (line,) = cli("config", *arguments.split(), fails=True).stderr.splitlines()
    assert message in line
    assert file.read_text() == before


CLM = """\ufeff{\r
  // Mine\r
  "$schema": "https://opencode.ai/config.json",\r
  "plugin": ["other", ["opencode-clm@0.3.0", {\r
    "budget": "64k", "remindAt": [50, 75], /* was: true */ "guard": true, "oneTool": 1,\r
    "observationCap": "10000:0.5", "steering": "house-brief.md", "compactPrompt": "off",\r
    "mirrorDir": "mirrors", "colour": "red",\r
  }]],\r
}"""
LOSSLESS = {
    "package": "opencode-lossless",
    "options": {"smartZone": 1e5, "swapAtRatio": 0.5, "summarizer": ["a/b/c", "auto"]},
}
SMART = {
    "profile": "light",
    "profiles": {"light": {"summaryBudgetTokens": 9000}, "balanced": {"keepRecentTokens": 1}},
    "summaryModel": "anthropic/claude-haiku-4-5",
    "segmentationModel": None,
    "autoTrigger": False,
    "backupDir": "",
}
FROM_SMART = (
    "mode=manual compaction=on profile=light checkpoint_tokens=9000 summarizer=claude-haiku-4-5"
)
FROM_LOSSLESS = "mode=auto swap_at=100000 recut_at=118000 summarizer=b/c,auto"


@pytest.mark.parametrize(
    ("content", "settings", "ignored"),
    [
        (
            CLM,
            "mode=mirror budget=64k remind_at=50/75% guard=withhold one_tool=on steering=house "
            "observation_cap=10000:0.5 compact_prompt=default",
            ["mirrorDir", "colour"],
        ),
        (
            {"plugin": [["opencode-clm", {"steering": "~/a.md", "compactPrompt": "b.md"}]]},
            "mode=mirror",
            ["steering", "compactPrompt"],
        ),
        (
            {"plugin": [["opencode-lossless", {"summarizer": False}]]},
            "mode=auto summarizer=none",
            [],
        ),
        ({"plugins": [LOSSLESS]}, FROM_LOSSLESS, []),
        ({"plugins": [LOSSLESS, "./opencode-clm/index.js"]}, f"{FROM_LOSSLESS} mirror=on", []),
        ({"smartCompact": SMART, "semanticCompact": {"mode": "fast"}}, FROM_SMART, ["backupDir"]),
        ({"semanticCompact": {"mode": "fast", "profile": "light"}}, "profile=aggressive", []),
    ],
)
def test_import(file, tmp_path, content, settings, ignored):
    source = tmp_path / "old.json"
    source.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    result = cli_json("config", "import", source)
    expected = dict(each.split("=") for each in settings.split())
    assert load_config({}, Path.cwd()).values() == expected
    assert [each["name"] for each in result["ignored"] if each["reason"]] == ignored


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n/* a\nb */ "plugin": [}', "line 3 column 17"),
        ('{"plugin": ["opencode-clm-extras", 7]}', "holds no entry for opencode-clm"),
        ('{"plugin": [["opencode-clm", {"budget": "9k", "gate": 2}]]}', "json: gate takes fit"),
        ('{"smartCompact": {"profiles": []}}', "profiles cannot be []"),
        ('{"smartCompact": {"summaryModel": {"id": "a"}}}', "summaryModel cannot be"),
        ('{"smartCompact": true}', "not an object"),
    ],
)
def test_a_bad_import_names_the_cause_and_saves_nothing(file, content, message):
    Path("old.json").write_text(content)
    (line,) = cli("config", "import", "old.json", fails=True).stderr.splitlines()
    assert message in line
    assert not file.exists()


def test_old_names_work_in_files_and_variables_and_ours_win(file, monkeypatch):
    file.write_text("keep_recent = 1\nkeepRecentTokens = 2\nswapAtRatio = 0.6\n")
    variables = {"CLM_BUDGET": "9k", "UNABRIDGED_BUDGET": "8k", "CLM_OVERFLOW": "false"}
    for name, value in (variables | {"CLM_ENABLED": "1"}).items():
        monkeypatch.setenv(name, value)
    expected = {"keep_recent": "1", "swap_at": "0.6", "budget": "8k", "guard": "off"}
    assert load_config({}, Path.cwd()).values() == expected
    assert "(variable: CLM_OVERFLOW)" in cli("config", "guard").stdout


def offered(line):
    words = ["unabridged", *line.split(" ")]
    asked = {"COMP_WORDS": " ".join(words), "COMP_CWORD": str(len(words) - 1)}
    asked["_UNABRIDGED_COMPLETE"] = "bash_complete"
    answer = CliRunner().invoke(main, prog_name="unabridged", env=asked).stdout
    return [each.removeprefix("plain,") for each in answer.split()]


def test_completion_offers_settings_their_values_and_sessions(start, home):
    assert (offered("status --session "), home.exists()) == ([], False)
    rig = start()
    for name in ("apple", "a;b"):
        rig.host(session=name).say("Hello.").finish()
    assert offered("status --session a") == offered("run --from a") == ["apple"]
    assert offered("config res") == ["reserve", "reset"]
    assert offered("config reset rem") == ["remind_at", "remind_cooldown"]
    assert offered("config gate ") == offered("run --gate ") == ["fit", "shrink", "none"]
    assert offered("config import ") == offered("serve --steering ./") == ["file,"]


def test_completion_in_a_real_shell():
    script = """eval "$(_UNABRIDGED_COMPLETE=bash_source unabridged)"
    COMP_WORDS=(unabridged config bud) COMP_CWORD=2
    _unabridged_completion unabridged; echo "${COMPREPLY[@]}" """
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    answer = subprocess.check_output(["bash", "-c", script], env=os.environ | path, text=True)
    assert answer == "budget\n"


@pytest.mark.parametrize("named", [["bugdet"], []])
def test_a_mistyped_name_in_the_file_stops_a_change_and_can_be_reset(home, named):
    home.mkdir()
    (home / "config.toml").write_text('bugdet = "9k"\n')
    assert "did you mean budget" in cli("config", "budget", "5k", fails=True).stderr
    assert (home / "config.toml").read_text() == 'bugdet = "9k"\n'
    cli("config", "reset", *named)
    assert (home / "config.toml").read_text() == '# bugdet = "9k"\n'


@pytest.mark.parametrize("words", [("reset", "smartZone"), ("smartZone", "default")])
def test_an_alias_shows_and_clears_all_that_it_set(file, words):
    cli("config", "smartZone", "100000")
    shown = {row["name"]: row["value"] for row in cli_json("config", "smartZone")["settings"]}
    assert shown == {"swap_at": "100000", "recut_at": "118000"}
    cli("config", *words)
    assert tomllib.loads(file.read_text()) == {}


def test_a_pattern_that_does_not_match_itself_still_counts_for_the_launcher():
    Path(".unabridged.toml").write_text('[models."gpt-[45]*"]\nmode = "mirror"')
    assert [each.mode for each in load_config({}, Path.cwd()).for_any_model()] == ["auto", "mirror"]
