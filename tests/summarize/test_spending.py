"""We call a model only where that is known to be allowed, or where the user says so."""

from pathlib import Path

import pytest

from tests.summarize.models import honest, labour
from tests.support.provider import Provider
from tests.support.rig import cli, cli_json
from unabridged.summarize import spending
from unabridged.summarize.spending import billing_of

KEY = {"authorization": "Bearer sk-dummy"}
LOCAL = "http://127.0.0.1:8080/v1/messages"


@pytest.mark.parametrize(
    ("url", "headers", "billing"),
    [
        ("https://api.anthropic.com/v1/messages?beta=true", KEY, "metered"),
        ("https://api.openai.com/v1/responses", KEY, "metered"),
        ("https://api.z.ai/api/paas/v4/chat/completions", KEY, "metered"),
        ("https://api.anthropic.com/v1/messages", {"x-api-key": "sk-ant-oat01-a"}, "login"),
        ("https://api.openai.com/v1/responses", {"authorization": "Bearer eyJa.b"}, "login"),
        ("https://coding.dashscope.aliyuncs.com/v1/messages", {"x-api-key": "sk-sp-a"}, "login"),
        ("https://api.z.ai/api/anthropic/v1/messages", KEY, "unknown"),
        ("https://api.z.ai/api/coding/paas/v4/chat/completions", KEY, "unknown"),
        ("https://opencode.ai/zen/go/v1/chat/completions", KEY, "unknown"),
        ("https://api.minimax.io/anthropic/v1/messages", KEY, "unknown"),
        ("https://api.openai.com.example/v1/responses", KEY, "unknown"),
        ("https://relay.example/https://api.openai.com/v1/responses", KEY, "unknown"),
        ("https://api.openai.com/v1/plan/responses", KEY, "unknown"),
        ("https://relay.example/v1/messages", {}, "unknown"),
        (f"{LOCAL}?beta=true", {"authorization": "Bearer ", "anthropic-version": "1"}, "local"),
        (LOCAL, KEY, "keyed_local"),
        (LOCAL, {"x-api-key": "a"}, "keyed_local"),
        (f"{LOCAL}?key=a", {}, "keyed_local"),
        (f"http://localhost:8080/{'a' * 32}/v1/messages", {}, "keyed_local"),
        ("", {}, "unseen"),
    ],
)
def test_billing_is_told_by_the_exact_url_and_the_login(url, headers, billing):
    assert billing_of(url, headers, "a-model") == billing


def test_a_cloud_model_behind_a_local_server_is_a_subscription():
    assert billing_of(LOCAL, {}, "gpt-oss:120b-cloud") == "login"


def own_calls(rig):
    return [each.body["model"] for each in rig.provider.exchanges if not each.body.get("tools")]


@pytest.mark.parametrize(
    ("summarizer", "headers", "basis", "models"),
    [
        ("auto", {}, "local", ["test-model"]),
        ("yes", KEY, "keyed_local", []),
        ("session", KEY, "session", ["test-model"]),
        ("small,auto", KEY, "named", ["small"]),
        ("no", {}, "off", []),
    ],
)
def test_status_says_what_is_called_and_why(start, summarizer, headers, basis, models):
    rig = start(Provider(script=honest), budget="16k", summarizer=summarizer)
    host = rig.host().say("Sow the beds.")
    host.headers |= headers
    labour(host, 12)
    assert set(own_calls(rig)) == set(models)
    rig.restart()
    said = cli_json("status")["summarizer"]
    assert (said["basis"], said["models"]) == (basis, models)
    assert said["reason"] in (text := cli("status").stdout)
    assert ("no model is called" in text) == (not models)


def test_no_command_spends_at_a_keyed_relay_until_the_user_says_yes(start, home):
    rig = start(Provider(script=honest), budget="16k", explore_model="scout")
    host = rig.host().say("Sow the beds.")
    host.headers |= KEY
    labour(host, 12)
    for command in (["summarize"], ["heal", "--apply"]):
        assert "set summarizer to session" in cli(*command, fails=True).stderr
    for command in (["ask", "Which beds?"], ["checkpoint"], ["compact"]):
        cli(*command)
    assert len(rig.provider.exchanges) == 12
    assert cli_json("summarize", "--summarizer", "session")["written"]
    assert not [file for file in home.glob("*.*") if b"sk-dummy" in file.read_bytes()]


def test_a_projects_small_budget_does_not_bring_paid_calls_forward(start, home, monkeypatch):
    home.mkdir()
    (home / "config.toml").write_text('budget = "64k"')
    Path(".unabridged.toml").write_text('budget = "16k"')
    rig = start(Provider(script=honest))
    monkeypatch.setattr(spending, "METERED", (f"{rig.upstream}/v1",))
    host = rig.host().say("Sow the beds.")
    host.headers |= KEY
    labour(host, 10)
    status = cli_json("status")
    assert status["revision"] and status["summarizer"]["basis"] == "metered"
    assert not own_calls(rig)
    labour(host, 14)
    assert own_calls(rig)
