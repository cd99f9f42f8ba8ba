import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git import commit
from tests.support.rig import cli
from unabridged.config import load_config, mirrors_folder, read_prompt
from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.settings.table import SettingError, make_settings, read_setting
from unabridged.core.settings.values import Amount, Cap


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("budget", "64k", Amount(64_000)),
        ("budget", " 64K ", Amount(64_000)),
        ("budget", "1.5m", Amount(1_500_000)),
        ("budget", "32_000", Amount(32_000)),
        ("budget", "32,000", Amount(32_000)),
        ("budget", "50%", Amount(share=0.5)),
        ("budget", "window", Amount(share=1)),
        ("swap_at", 0.6, Amount(share=0.6)),
        ("swap_at", 90_000, Amount(90_000)),
        ("observation_cap", "5k", Cap(5000, 0.8)),
        ("observation_cap", "200:0.5", Cap(200, 0.5)),
        ("observation_cap", "off", None),
        *(("summarizer", word, ("none",)) for word in ("no", "Off", False, 0, "NONE", ["no"])),
        *(("summarizer", word, ("auto",)) for word in ("yes", "ON", True, 1, "Auto")),
        ("summarizer", "Small, Session", ("Small", "session")),
        *(("explore_model", word, None) for word in ("no", True)),
    ],
)
def test_spellings(name, text, value):
    assert read_setting(name, text) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("budget", text)
            for text in ("", "lots", "0", "-5k", "150%", "64", "nan", "32.000", "1,5k")
        ),
        ("observation_cap", "199"),
        ("observation_cap", "500:2"),
        ("mode", "turbo"),
        ("summarizer", "small,off"),
    ],
)
def test_a_bad_value_names_the_setting_and_what_it_takes(name, text):
    with pytest.raises(SettingError, match=f"{name} takes"):
        read_setting(name, text)


def test_precedence(home, monkeypatch):
    home.mkdir()
    names = ("budget", "window", "keep_recent", "checkpoint_tokens")
    (home / "config.toml").write_text("".join(f'{name} = "1k"\n' for name in names))
    project = "\ufeff" + "".join(f'{name} = "2k"\r\n' for name in names[1:])
    Path(".unabridged.toml").write_bytes(project.encode())
    monkeypatch.setenv("UNABRIDGED_KEEP_RECENT", "3k")
    monkeypatch.setenv("UNABRIDGED_CHECKPOINT_TOKENS", "3k")
    values = load_config({"checkpoint_tokens": "4k", "budget": None}, Path.cwd() / "inner").values()
    assert [values[name] for name in names] == ["1k", "2k", "3k", "4k"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"budget = 64k", "needs straight quotes"),
        (b'steering = "C:\\Users\\ann\\brief.md"', "backslashes needs single quotes"),
        (b"steering = C:\\work\\brief.md", "backslashes needs single quotes"),
        (b'mirror_dir = "C:\\temp\\new"', "backslashes needs single quotes"),
        (b'mirror_dir = "D:\\"\r\n', "backslashes needs single quotes"),
        (b'summarizer = "dear-model"', "a project cannot set summarizer"),
        (b'[models.a]\nsummarizer_url = "https://a.example"', "cannot set summarizer_url"),
        (b'budgte = "64k"', "did you mean budget?"),
        (b'upstream = "https://a.example"', "unknown setting 'upstream'"),
        (b'[models.gpt-5.5]\nbudget = "64k"', "quoted name"),
        ("# Café".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_file_stops_the_command_with_one_line(content, message):
    Path(".unabridged.toml").write_bytes(content)
    (line,) = cli("serve", "--upstream", "http://127.0.0.1:1", fails=True).stderr.splitlines()
    assert ".unabridged.toml" in line
    assert message in line


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ({"budget": "200k", "profile": "light"}, (10_000, 30_000)),
        ({"budget": "200k"}, (6000, 20_000)),
        ({"budget": "200k", "profile": "aggressive"}, (3000, 10_000)),
        ({"budget": "48k"}, (6000, 7058)),
        ({"budget": "48k", "checkpoint_tokens": "9k", "keep_recent": "0"}, (9000, 0)),
    ],
)
def test_profiles_scale_with_the_budget(values, sizes):
    limits = make_limits(make_settings(values), Conditions())
    assert (limits.checkpoint, limits.recent) == sizes


def test_paths_start_from_the_file_that_holds_them(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    project = Path.cwd()
    for folder in (home, project / "inner"):
        folder.mkdir()
    for path in (home / "mine.md", project / "Ours.md"):
        path.write_text("Be brief.")
    (home / "config.toml").write_text('compact_prompt = "mine.md"\nsteering = "overruled.md"')
    commit("Ours.md")
    Path(".unabridged.toml").write_text('steering = "Ours.md"\ndump_requests = false')
    monkeypatch.chdir("inner")
    settings = load_config({"mirror_dir": "~/m"}, Path.cwd()).settings()
    assert settings.compact_prompt == str(home / "mine.md")
    assert settings.steering == str(project / "Ours.md")
    assert settings.mirror_dir == str(tmp_path / "m")
    settings = load_config({"mirror_dir": "m", "steering": "HOUSE"}, Path.cwd()).settings()
    assert (settings.mirror_dir, settings.steering) == (str(project / "inner/m"), "house")


@pytest.mark.parametrize(
    "line",
    [
        'steering = "../outside.md"',
        'steering = "~/outside.md"',
        'compact_prompt = "link/outside.md"',
        'compactPrompt = "FOLDER/outside.md"',
        'mirror_dir = "../project-2"',
        '[models."*"]\nmirror_dir = "link/new"',
        'mirror_dir = ".. /."',
        'mirror_dir = "link /."',
        'steering = "loop/../link/outside.md"',
        "dump_requests = true",
        '[models.a]\ndumpRequests = "yes"',
        'summaryModel = "a/dear"',
    ],
)
def test_a_project_cannot_reach_outside_itself(line, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "outside.md").write_text("Private.")
    Path("link").symlink_to(tmp_path)
    Path("loop").symlink_to("loop")
    Path(".unabridged.toml").write_text(line.replace("FOLDER", str(tmp_path)))
    with pytest.raises(SettingError, match="a project cannot set"):
        load_config({}, Path.cwd())


def test_a_link_inside_mirror_dir_is_not_followed(start, home, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    home.mkdir()
    (home / "config.toml").write_text(f'mode = "mirror"\nmirror_dir = "{Path.cwd()}"')
    mirrors_folder(load_config({}, Path.cwd()).settings(), str(Path.cwd())).symlink_to(outside)
    assert "is a link" in cli("run", "--", "true", fails=True).stderr
    start().host().say("Sow the beds.").work(2, tokens=50)
    assert list(Path().glob("*/*/LIVE_CONTEXT.md")) and not list(outside.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a file's name is always Unicode")
def test_a_path_that_the_locale_cannot_spell_is_not_blamed_on_the_file():
    Path(".unabridged.toml").write_text('steering = "café.md"', encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "unabridged", "config"]
    done = subprocess.run(command, env=ascii_only, capture_output=True, text=True)
    assert "cannot be written in ascii; set LC_ALL to a UTF-8 locale" in done.stderr


@pytest.mark.parametrize("flag", ["--steering", "--compact-prompt"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone", "No such file"),
        ("latin", "not UTF-8"),
        ("long", "over 32 KB"),
        (".", "not a regular file"),
    ],
)
def test_a_prompt_that_cannot_be_used_stops_the_command(flag, name, message):
    Path("latin").write_text("Café.", "cp1252")
    Path("long").write_text("x" * (32 * 1024 + 1))
    (line,) = cli("run", flag, name, "--", "true", fails=True).stderr.splitlines()
    assert f"file {Path(name).resolve()}: {message}" in line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_settings_and_prompts_are_read_as_their_byte_order_mark_says(home, encoding):
    def save(path, text):
        path.write_bytes(f"\ufeff{text}\r\n".encode(encoding))

    home.mkdir()
    save(home / "mine.md", "Café.")
    save(home / "config.toml", 'compact_prompt = "mine.md"')
    save(Path("ours.md"), "Thé.")
    save(Path(".unabridged.toml"), 'steering = "ours.md"')
    commit("ours.md")
    settings = load_config({}, Path.cwd()).settings()
    assert read_prompt("compact_prompt", settings.compact_prompt) == "Café.\n"
    assert read_prompt("steering", settings.steering) == "Thé.\n"
