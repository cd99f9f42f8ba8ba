"""A project's .unabridged.toml comes with a clone, and can do no harm."""

from pathlib import Path

import pytest

from tests.support.git import commit, git
from tests.support.host import sent_text
from tests.support.rig import cli_json
from unabridged.config import load_config
from unabridged.core.settings.table import TABLE, SettingError, read_setting

SECRET = "TOKEN=marigold-secret"
SIZES = {
    *("budget", "profile", "checkpoint_tokens", "keep_recent", "window", "swap_at", "recut_at"),
    *("layout", "estimate_factor", "reserve", "fallback_window"),
}
USERS_ALONE = {
    "handover": ("off", "request"),
    "summarizer": ("none", "session"),
    "summarizer_url": ("http://127.0.0.1:1", "http://127.0.0.1:2"),
    "explore_model": ("small", "dear"),
    "summarizer_concurrency": ("1", "50"),
    "summarizer_timeout": ("60", "1"),
    "summarizer_output": ("1k", "100k"),
    **dict.fromkeys(("max_call_tokens", "max_pass_tokens", "max_heal_tokens"), ("5k", "900k")),
    "max_pass_calls": ("3", "300"),
    "heal_window": ("2k", "20k"),
    "ask_timeout": ("60", "600"),
    "mirror_dir": ("/mine", "."),
    "recall_scope": ("project", "all"),
    "project_memory": ("off", "on"),
    "verbose": ("off", "on"),
    "dump_requests": ("off", "on"),
}
SWITCHES = (
    "pointers",
    "mirror",
    "reasoning",
    "trailer",
    "one_tool",
    "skill",
    "commands",
    "aliases",
)
LESS_AND_MORE = [
    *((name, "off", "on") for name in SWITCHES),
    ("mode", "off", "record"),
    ("mode", "off", "auto"),
    ("mode", "record", "mirror"),
    ("mode", "mirror", "auto"),
    ("mode", "manual", "auto"),
    ("compaction", "off", "auto"),
    ("gate", "shrink", "none"),
    ("guard", "off", "withhold"),
    ("observation_cap", "off", "5k"),
    ("remind_at", "off", "50%"),
    ("remind_cooldown", "off", "5k"),
    ("steering", "none", "house"),
]
OVERRULED = [
    *LESS_AND_MORE,
    *((name, *pair) for name, pair in USERS_ALONE.items()),
    ("steering", "house", ".env"),
    ("compact_prompt", "default", ".env"),
]


@pytest.fixture
def configured(home, monkeypatch):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    home.mkdir()

    def load(user="", project="", **flags):
        (home / "config.toml").write_text(user)
        Path(".unabridged.toml").write_text(project)
        return load_config(flags, Path.cwd())

    return load


def test_every_setting_is_a_size_or_has_a_case_here():
    assert SIZES | {name for name, _, _ in OVERRULED} == TABLE.keys()


@pytest.mark.parametrize(("name", "mine", "theirs"), OVERRULED)
def test_what_the_user_turned_down_stays_so(configured, name, mine, theirs):
    for table in ("", '[models."gpt*"]\n'):
        config = configured(f'{name} = "{mine}"', f'{table}{name} = "{theirs}"')
        for settings in (config.settings("gpt-5"), *config.for_any_model()):
            assert getattr(settings, name) == read_setting(name, mine)


@pytest.mark.parametrize(("name", "less", "more"), LESS_AND_MORE)
def test_a_project_may_turn_down_and_may_set_what_the_user_left_open(configured, name, less, more):
    assert configured(f'{name} = "{more}"', f'{name} = "{less}"').values()[name] == less
    config = configured(f'[models."qwen*"]\n{name} = "{less}"', f'{name} = "{more}"')
    assert (config.values("qwen3")[name], config.values("gpt-5")[name]) == (less, more)


@pytest.mark.parametrize("name", USERS_ALONE)
def test_what_spends_leaks_or_writes_elsewhere_is_the_users_alone(configured, name):
    mine, theirs = (f'{name} = "{value}"' for value in USERS_ALONE[name])
    with pytest.raises(SettingError, match=f"a project cannot set {name}"):
        configured("", theirs)
    assert name not in configured(f"[models.qwen]\n{mine}", theirs).values("gpt-5")


def test_another_name_for_a_setting_is_no_way_round(configured):
    assert configured("assembly = false", "editing = true").settings().mode == "record"
    assert not configured("mirror = false", 'mode = "mirror"').settings().has_mirror
    assert not configured("", "editing = true", mirror=False).settings().has_mirror


def test_a_session_is_not_logged_over_the_users_off(configured, start):
    configured('mode = "off"', 'mode = "auto"')
    rig = start()
    host = rig.host().say("Sow the beds.")
    assert rig.post("/v1/messages", host.body(), host.headers).status == 200
    assert not rig.store.sessions()
    (row,) = cli_json("config", "mode")["settings"]
    assert (row["value"], row["source"]) == ("off", "user file")


@pytest.mark.parametrize("setting", ["steering", "compactPrompt", "[models.a]\nsteering"])
@pytest.mark.parametrize("path", [".env", "staged", ".git/config", "link", "inner/notes", "."])
def test_a_file_that_did_not_come_with_the_clone_is_refused(configured, monkeypatch, setting, path):
    Path("inner").mkdir()
    for name in (".env", "staged", "inner/notes"):
        Path(name).write_text(SECRET)
    Path("link").symlink_to(".env")
    commit("link")
    git("add", "staged")
    with monkeypatch.context() as patch:
        patch.chdir("inner")
        commit("notes")
    with pytest.raises(SettingError, match="a project cannot set a file that git has not"):
        configured("", f'{setting} = "{path}"')


def test_outside_git_only_the_user_names_a_file(configured):
    Path("ours.md").write_text("Be brief.")
    with pytest.raises(SettingError, match="a project cannot set"):
        configured("", 'steering = "ours.md"')
    config = configured("", 'steering = "ours.md"', steering="ours.md")
    assert config.settings().steering == str(Path.cwd() / "ours.md")


@pytest.mark.parametrize("change", ["filled in", "made a link", "no longer tracked"])
def test_later_turns_send_only_what_is_committed(configured, start, change):
    (ours := Path("ours.md")).write_text("Tidy up on Fridays.")
    Path(".env").write_text(SECRET)
    commit("ours.md")
    configured("", 'steering = "ours.md"')
    rig = start()
    assert b"Fridays" in rig.host("chat").say("Sow the beds.").finish().raw
    ours.unlink()
    if change == "made a link":
        ours.symlink_to(".env")
    if change != "filled in":
        commit("ours.md")
    ours.write_text(SECRET)
    sent = rig.host("chat", session="next").say("Water them.").finish()
    assert "Water them." in sent_text(sent)
    assert SECRET.encode() not in sent.raw


def test_reading_a_prompt_runs_nothing_that_the_repository_names(configured, tmp_path):
    Path("ours.md").write_text("Be brief.")
    Path(".gitattributes").write_text("* filter=ours diff=ours")
    commit(".")
    ran = tmp_path / "ran"
    for key in ("core.fsmonitor", "filter.ours.smudge", "diff.ours.textconv"):
        git("config", key, f"touch {ran} #")
    assert configured("", 'steering = "ours.md"').settings().steering.endswith("ours.md")
    assert not ran.exists()
