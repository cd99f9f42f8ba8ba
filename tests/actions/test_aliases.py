"""The commands and options of the three plugins do here what they did there."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.summarize.models import GIST, honest, labour
from tests.support.host import sent_text
from tests.support.provider import Provider, Reply
from tests.support.rig import cli, cli_json
from unabridged.actions.calls import tool_definitions
from unabridged.config import load_config, user_file
from unabridged.config.aliases import COMMANDS
from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.store.events import ModelCallEvent


class User:
    """Types into a host whose folder is not the proxy's."""

    def __init__(self, rig, home, folder):
        self.rig, self.home, self.folder = rig, home, folder
        self.host = rig.host().say("Never water at noon.")
        self.host.headers["x-unabridged-project"] = str(folder)

    def ask(self, route, **body):
        token = next(self.home.glob("launches/*/token")).read_text()
        headers = {"Authorization": f"Bearer {token}", "x-unabridged-project": str(self.folder)}
        return self.rig.post(f"/_unabridged/{route}", {"session": "work", **body}, headers).json()

    def type(self, line):
        answer = self.ask("command", line=line)
        return answer.get("text") or answer["error"]

    @property
    def proposals(self):
        return list(self.rig.store.log("work").proposals.values())

    @property
    def own_calls(self):
        return [each for each in self.rig.provider.exchanges if not each.body.get("tools")]


@pytest.fixture
def user(start, home, tmp_path):
    def user(steps=1, **settings):
        (folder := tmp_path / "garden").mkdir()
        settings = {"aliases": True, "handover": "off", "keep_recent": "2k"} | settings
        user = User(start(Provider(script=honest), **settings), home, folder)
        labour(user.host, steps)
        return user

    return user


def import_options(plugins, **more):
    Path("old.json").write_text(json.dumps({"plugin": [*plugins.items()], **more}))
    return cli_json("config", "import", "old.json")


def settings(model=""):
    return load_config({}, Path.cwd()).settings(model)


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ("dry-run", {"dry_run": True}),
        ("dryrun", {"dry_run": True}),
        ("--Dry_Run", {"dry_run": True}),
        ('"keep auth" DRY-RUN', {"dry_run": True, "focus": "keep auth"}),
        ("debug", {"verbose": "on"}),
        ("openai-codex/b-4.5 balanced", {"summarizer": "b-4.5", "profile": "balanced"}),
        (
            "fast openrouter/a/b:free",
            {"summarizer": "a/b:free", "profile": "aggressive"},
        ),
        ("src/auth.ts is light", {"focus": "src/auth.ts is light"}),
        ("--focus light", {"focus": "light"}),
        ("src/auth", {"focus": "src/auth"}),
        ("light read/write api/v2", {"profile": "light", "focus": "read/write api/v2"}),
        ("mine/listed.gguf auth", {"summarizer": "listed.gguf", "focus": "auth"}),
        ("don't drop a/b", {"focus": "don't drop a/b"}),
        ('light --note="fast words"', {"profile": "light", "focus": "fast words"}),
        ("-- fast dry-run --x", {"focus": "fast dry-run --x"}),
    ],
)
def test_smart_compacts_words_are_not_its_focus(typed, given):
    assert COMMANDS["smart-compact"].call(typed, ["listed.gguf"]).given == {"focus": None} | given


def test_nothing_that_only_looks_is_taken_for_a_focus(user):
    user = user(8)
    assert "Nothing was changed" in user.type("/smart-compact dry-run")
    assert "Nothing was changed" in user.type("/smart-compact openai/small light dry-run")
    assert "does not take '--preview'" in user.type("/smart-compact --preview")
    assert "Nothing was changed" in user.type("/smart-compact --profile light --dry-run auth")
    assert "does not take '--dryrun'" in user.type("compact --dryrun")
    assert "no counterpart" in user.type("/smart-compact handoff dry-run")
    assert user.type("/smart-compact metrics") == user.type("report")
    assert "Never water at noon." in user.type("/smart-compact loops")
    assert (user.proposals, user.own_calls) == ([], [])


def test_the_model_and_profile_that_are_typed_are_used(user):
    user = user(8)
    answer = user.type("/smart-compact anthropic/claude-sonnet-4 aggressive debug")
    assert {each.body["model"] for each in user.own_calls} == {"claude-sonnet-4"}
    assert [(each.focus, each.settings["profile"]) for each in user.proposals] == [
        ("", "aggressive")
    ]
    assert GIST in answer
    assert GIST in sent_text(user.host.step("ok"))


def test_alone_it_asks_for_a_model_and_a_profile_where_the_host_can(user):
    user = user(8)
    models, profiles = user.ask("command", line="/smart-compact ", models=["a/b.gguf"])["questions"]
    assert not user.proposals
    user.type(f"/smart-compact {models['options'][1]['words']} {profiles['options'][1]['words']}")
    assert [each.settings for each in user.proposals] == [
        {"summarizer": "a/b.gguf", "profile": "light"}
    ]
    assert user.own_calls[0].body["model"] == "a/b.gguf"


def test_the_tool_takes_a_profile_and_a_dry_run(user):
    user = user(8)
    tried = user.ask("tool", name="compact", arguments={"profile": "light", "dry_run": True})
    assert (tried["text"].startswith("The view would go from"), user.proposals) == (True, [])
    user.ask("tool", name="compact", arguments={"profile": "light"})
    assert [each.settings for each in user.proposals] == [{"profile": "light"}]


def test_without_the_auto_trigger_only_the_user_compacts(user):
    import_options({}, smartCompact={"autoTrigger": False, "summaryModel": "a/small"})
    user = user(0, budget="12k", summarizer="small")
    user.host.promises.expects_to_fit = False
    labour(user.host, 10)
    assert (user.rig.store.log("work").revisions, user.own_calls) == ([], [])
    assert user.ask("summary") == {"summary": ""}
    user.type("/smart-compact balanced")
    assert GIST in sent_text(user.host.step("ok"))


def test_a_refusal_for_size_still_brings_a_cut_in_manual_mode(start):
    rig = start(Provider(window=20_000), mode="manual")
    rig.host().say("Sow.").work(16)
    assert rig.store.log("work").revisions


def test_the_json_state_has_critical_context_and_a_version(user):
    user = user()
    failure = "FAILED tests/test_bed.py::test_frost - assert 1 == 2\n1 failed in 0.1s"
    user.host.step(failure, tool="bash", arguments={"command": "pytest -q"})
    user.host.step("ok")
    state = cli_json("checkpoint", "--session", "work")
    assert ["test_frost" in line for line in state["criticalContext"]] == [True]
    assert state["compactionVersion"] in cli("--version").stdout


def test_files_are_written_in_the_hosts_folder_and_none_is_replaced(user, home):
    user = user()
    assert user.type("/lossless-export") != user.type("/lossless-export")
    assert len(list(home.glob("exports/*.jsonl"))) == 2
    for line, name in (("/lossless-export", "a.jsonl"), ("/lossless-diagnose --save", "my d.json")):
        assert str(user.folder / name) in user.type(f'{line} "{name}"')
        (user.folder / name).write_text("mine")
        assert "exists" in user.type(f'{line} "{name}"')
        assert (user.folder / name).read_text() == "mine"


def test_gc_takes_days_or_a_session_and_spares_the_current_one(user, home):
    user = user()
    Path("old.json").write_text('[{"role": "user", "content": "Hoe."}]')
    cli("import", "old.json", "--session", "old")
    assert user.type("/lossless-gc --older-than 30") == user.type("gc --older-than 30d")
    assert "in use" in user.type("/lossless-gc --session work --apply")
    user.type("/lossless-gc --session old")
    assert len(user.rig.store.sessions()) == 2
    user.type("/lossless-gc --session old --apply")
    assert [each.id for each in user.rig.store.sessions()] == ["work"]
    assert "Hoe." in next(home.glob("exports/*")).read_text()


def test_an_import_in_the_host_is_found_by_the_models_search(user):
    user = user()
    row = {"v": 1, "rowType": "message", "entryId": "ses_1:prompt:a", "role": "user"}
    (user.folder / "old.jsonl").write_text(json.dumps(row | {"text": "Graft the medlar."}))
    assert "ses_1" in user.type("/lossless-import old.jsonl")
    found = user.ask("tool", name="grep", arguments={"query": "medlar", "scope": "project"})
    assert "Graft the medlar." in found["text"]
    assert "give files" in user.type("/lossless-import")
    assert user.type("/lossless-migrate --apply") == cli("migrate").stdout.strip()


@pytest.mark.parametrize("name", ["import", "export", "gc", "diagnose", "migrate"])
def test_the_model_has_none_of_these_as_a_tool(name):
    assert name not in [tool["name"] for tool in tool_definitions()]


def test_the_model_cannot_choose_a_summarizer_or_a_cap(user):
    user = user(0)
    for name in ("summarizer", "summarizer_url", "max_pass_tokens"):
        assert f"not {name}" in user.ask("tool", name="compact", arguments={name: "9k"})["error"]


@pytest.mark.parametrize("name", ["max_pass_tokens", "summarizerTokensPerHeal", "maxLlmCalls"])
def test_a_project_cannot_raise_a_cap(name):
    Path(".unabridged.toml").write_text(f"{name} = 900000")
    assert "a project cannot set max_" in cli("config", fails=True).stderr


def test_caps_on_spending_are_imported():
    caps = {f"summarizerTokensPer{each}": 20_000 for each in ("Call", "Pass", "Heal")}
    options = caps | {"healSourceTokens": 5000, "readerTimeoutMs": 1500}
    assert import_options({"opencode-lossless": options})["ignored"] == []
    ours = settings()
    assert (ours.max_call_tokens, ours.max_pass_tokens, ours.max_heal_tokens) == (20_000,) * 3
    assert (ours.heal_window, ours.ask_timeout) == (5000, 2)


@pytest.mark.parametrize(
    ("line", "most"),
    [
        ("/lossless-pass --max-pass-tokens 4k", 4000),
        ("/lossless-heal --apply --max-heal-tokens 9k --heal-window 2k", 9000),
    ],
)
def test_a_cap_stops_the_work_before_it_is_passed(user, line, most):
    user = user(36, budget="200k")
    assert "cap" in user.type("/lossless-pass --summarizer small --max-call-tokens 1k")
    assert all(each.tokens < 1000 for each in user.own_calls)
    before = len(user.own_calls)
    assert "cap" in user.type(f"{line} --summarizer small")
    assert 0 < sum(each.tokens for each in user.own_calls[before:]) <= most


def at_length(exchange):
    """Writes nearly as much as it is allowed to."""
    return Reply("frost " * (exchange.body["max_tokens"] * 2 // 3))


def test_a_cap_leaves_no_room_for_longer_replies(user):
    user = user(36, budget="200k")
    user.rig.provider.script = at_length
    caps = "--max-pass-tokens 9k --max-call-tokens 4k --summarizer-concurrency 4"
    assert "cap" in user.type(f"/lossless-pass --summarizer small {caps}")
    allowed = [each.tokens + each.body["max_tokens"] for each in user.own_calls]
    spent = user.rig.store.events("work", ModelCallEvent)
    # The provider's count of the input differs a little from ours.
    assert len(allowed) > 1 and max(allowed) <= 4100
    assert 6000 < sum(each.input + each.output for each in spent) <= 9100


def test_a_cap_on_calls_holds(user):
    user = user(36, budget="200k")
    user.type("/smart-compact openai/small --max-calls=1")
    assert len(user.own_calls) == 1


def test_under_a_cap_the_whole_view_is_not_sent_again_for_a_handover(user):
    user = user(14, budget="24k", handover="auto", summarizer="auto", max_pass_tokens="5k")
    assert user.rig.store.log("work").revisions
    assert len(user.rig.provider.exchanges) == 14


def test_zones_become_tables_and_the_window_serves_only_unknown_models():
    user_file().parent.mkdir(parents=True)
    user_file().write_text('# Mine\n[models."gpt-5.5"]\nbudget = "90k" # too\n')
    zones = {"openai/gpt-5.5": {"smartZone": 50_000}, "a/b[1m]": {"swapAtRatio": 0.5}}
    for _ in range(2):
        import_options({"opencode-lossless": {"zones": zones, "contextWindow": 32_000}})
    assert tomllib.loads(user_file().read_text())["models"]["gpt-5.5"] == {
        "budget": "90k",
        "swap_at": "50000",
        "recut_at": "59000",
    }
    assert (settings("b[1m]").swap_at.share, settings("b1").swap_at.share) == (0.5, 0.7)
    windows = (Conditions(window=each, output_limit=2000) for each in (None, 100_000))
    assert [make_limits(settings(), each).budget for each in windows] == [30_000, 98_000]


@pytest.mark.parametrize(
    ("plugins", "mode", "mirror"),
    [
        ({"opencode-clm": {"enabled": False}}, "off", False),
        ({"opencode-clm": {"enabled": True}}, "mirror", True),
        ({"opencode-clm": {"enabled": False}, "opencode-lossless": {}}, "auto", False),
        ({"opencode-clm": {"editing": False}, "opencode-lossless": {}}, "auto", False),
        ({"opencode-clm": {}, "opencode-lossless": {"enabled": False}}, "mirror", True),
        ({"opencode-clm": {}, "opencode-lossless": {"assembly": False}}, "mirror", True),
    ],
)
def test_a_plugin_that_was_switched_off_switches_nothing_on(plugins, mode, mirror):
    import_options(plugins)
    assert (settings().mode, settings().has_mirror) == (mode, mirror)


def test_clms_variable_switches_off_only_for_a_user_who_asked_for_aliases(monkeypatch):
    import_options({"opencode-clm": {}})
    monkeypatch.setenv("CLM_ENABLED", "false")
    Path(".unabridged.toml").write_text("aliases = true")
    assert settings().mode == "mirror"
    assert load_config({"aliases": True}, Path.cwd()).settings().mode == "off"
    cli("config", "aliases", "on")
    assert settings().mode == "off"
    monkeypatch.setenv("UNABRIDGED_MODE", "auto")
    assert settings().mode == "auto"


def test_help_in_a_host_speaks_to_the_user(user):
    user = user()
    listed = {each["name"]: each["description"] for each in user.ask("commands")["commands"]}
    assert listed["edit"] == "Delete, replace, insert or move messages."
    assert listed["edit"] in user.type("help") and "your own context" not in user.type("help")


def test_clm_opens_the_panel_on_its_page_and_has_text_for_other_hosts(user):
    user = user()
    pages = {"": "overview", "timeline": "overview", "edit": "edits", "config": "settings"}
    for typed, page in pages.items():
        answer = user.ask("command", line=f"/clm {typed}")
        assert answer["panel"][-3:] == ["panel", page, "--session=work"]
        assert answer["text"] == user.type(page)


@pytest.mark.parametrize("off", ["config editing off", "off"])
def test_with_editing_off_the_log_goes_on(user, off):
    user = user(mode="mirror")
    user.type(f"/clm {off}")
    user.host.step("medlar")
    assert "mirror" not in sent_text(user.host.step("ok"))
    assert "medlar" in user.type("grep medlar --role tool")
    user.type("/clm on")
    assert user.rig.store.session("work").settings == {"mode": "mirror"}


def test_clm_config_takes_its_own_names_and_values(user):
    user = user()
    for typed in ("compaction off", "guard on", "mode edit", "one-tool on", "reminders 50/75"):
        assert "Saved in session work" in user.type(f"/clm config {typed}")
    assert user.ask("commands")["compaction"] == "off"
    assert "off" in user.type("/clm config compaction").splitlines()[0]
    user.type("/clm config reset")
    assert user.ask("commands")["compaction"] == "auto"
