"""What is believed of a provider's counts, and where a model's window comes from."""

import json
import random

import pytest

from tests.support.host import prose
from tests.support.provider import Provider, Raw, Reply
from tests.support.rig import cli, cli_json
from unabridged.core.budget.calibration import calibrate, reported_input
from unabridged.core.budget.policy import Conditions
from unabridged.core.model.usage import Usage
from unabridged.engine import catalog


def learned(reports, uncertain=0):
    """The factor after each of these sizes, ours and the provider's, and the windows found."""
    known, factors, windows = Conditions(), [], []
    for counted, reported in reports:
        known, window = calibrate(known, counted, reported, lambda: uncertain)
        factors.append(known.factor)
        windows += [window] if window else []
    return factors, windows


@pytest.mark.parametrize("odd", [0.001, 0.55, 2, 3, 50])
@pytest.mark.parametrize("at", [0, 5])
def test_no_single_reply_moves_the_estimate_far(odd, at):
    sizes = range(50_000, 80_000, 1000)
    factors, windows = learned((n, int(n * odd) if n == sizes[at] else n) for n in sizes)
    assert all(0.9 <= factor <= 1.1 for factor in factors)
    assert (factors[-1], windows) == (1, [])


def test_one_low_figure_after_a_large_step_is_no_window():
    assert not learned([(8000, 8000), (12_000, 12_000), (16_000, 9000), (20_000, 20_000)])[1]


@pytest.mark.parametrize("scale", [0.6, 1.35, 1.9])
def test_another_tokenizer_is_learned_in_three_replies(scale):
    factors, windows = learned((n, round(n * scale)) for n in range(2000, 9000, 500))
    assert factors[2:] == pytest.approx([scale] * 12, rel=0.01)
    assert not windows


def test_a_provider_that_leaves_out_old_thinking_has_not_run_out_of_room():
    assert not learned([(30_000, 30_000), (40_000, 40_000), (52_000, 31_000)], 21_000)[1]


def test_nor_has_one_that_reports_only_what_is_new():
    assert not learned([(8000, 8000), (13_000, 5000), (19_000, 6000), (20_000, 1000)])[1]


@pytest.mark.parametrize("kept", [32_768, 31_000, 16_386])
def test_a_count_that_stops_growing_is_a_window(kept):
    factors, windows = learned((n, n if n < 32_768 else kept) for n in range(20_000, 45_000, 700))
    assert 31_000 <= windows[0] <= 32_768
    assert min(factors) > 0.95


@pytest.mark.parametrize("kept", [(32_768,) * 5, (32_000, 31_500, 32_600, 31_900, 32_100)])
def test_so_is_one_in_a_session_that_is_resumed_far_past_it(kept):
    _, windows = learned(zip(range(150_000, 160_000, 2000), kept, strict=True))
    assert 31_000 <= windows[0] <= 32_768


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (Usage(19_000, 9000), 10_000),
        (Usage(19_990, 9000, 990), 10_000),
        (Usage(16_000, 15_000), 16_000),
        (Usage(10_000, 4000), 10_000),
    ],
)
def test_cached_tokens_that_are_counted_twice_are_counted_once(usage, expected):
    assert reported_input(usage, 10_000) == expected


@pytest.mark.parametrize("tool", [None, "server_tool_use"])
def test_a_reply_that_reports_three_times_the_input_brings_no_cut(start, tool):
    rig = start(budget="20k")
    host = rig.host().say("Go.")
    tokens = host.work(6)[-1].tokens
    content = [{"type": tool, "id": "s", "name": "web_search"}] if tool else []
    reply = {"content": content, "usage": {"input_tokens": 3 * tokens}}
    for _ in range(3 if tool else 1):
        rig.provider.queue.append(Raw(200, json.dumps(reply).encode()))
        rig.post("/v1/messages", host.body(), host.headers)
    host.send(Reply("Found."))
    assert not rig.store.log("work").revisions


def test_a_gateway_that_always_counts_cache_reads_twice_brings_no_cut(start):
    rig = start(budget="20k")
    host = rig.host("chat").say("Go.")
    for step in range(8):
        host.add("assistant", "ok")
        host.say(prose(1500, str(step)))
        cached = 1500 * step
        usage = {"prompt_tokens": 2 * cached + 1500, "prompt_cache_hit_tokens": cached}
        reply = {"choices": [{"message": {"content": "ok"}}], "usage": usage}
        rig.provider.queue.append(Raw(200, json.dumps(reply).encode()))
        rig.post("/v1/chat/completions", host.body(), host.headers)
    assert cli_json("status")["calibration"] == pytest.approx(1, abs=0.15)
    assert not rig.store.log("work").revisions


def test_a_server_that_drops_old_messages_in_silence_teaches_its_window(start):
    rig = start(Provider(window=16_384, truncates=True))
    host, chooser = rig.host("chat").say("Go."), random.Random(1)
    exchanges = [host.work(1, chooser.choice([300, 900, 2000]))[0] for _ in range(34)]
    assert 1 <= sum(each.truncated for each in exchanges) <= 4
    assert not any(each.truncated for each in exchanges[-12:])
    status = cli_json("status")
    assert 14_000 < status["window"] <= 16_384
    assert status["calibration"] == pytest.approx(1, abs=0.1)
    assert "drops old messages" in cli("status").stdout


LISTINGS = {
    "/props": {"default_generation_settings": {"n_ctx": 9000}},
    "/api/ps": {"models": [{"name": "gpt-4o:latest", "context_length": 9000}]},
    "/api/v0/models": {
        "data": [{"id": "gpt-4o", "max_context_length": 99_000, "loaded_context_length": 9000}]
    },
    "/v1/models": {
        "data": [{"id": "other", "max_model_len": 4000}, {"id": "gpt-4o", "max_model_len": 9000}]
    },
}


@pytest.mark.parametrize("path", LISTINGS)
def test_the_window_is_what_the_server_lists(start, monkeypatch, path):
    monkeypatch.setattr("unabridged.engine.load.look_up_window", lambda model: 128_000)
    rig = start(Provider(window=9000, listings={path: LISTINGS[path]}), budget="64k")
    host = rig.host("chat", model="gpt-4o").say("Go.")
    host.headers["Authorization"] = "Bearer dummy"
    host.work(1)
    rig.drain()
    host.work(7)
    assert cli_json("status")["window"] == 9000
    assert not any(each.error for each in rig.provider.exchanges)
    assert [each.path for each in rig.provider.look_ups].count(path) == 1
    assert rig.provider.look_ups[-1].headers["authorization"] == "Bearer dummy"


def test_the_users_window_wins_and_a_subscription_is_not_asked(start):
    rig = start(Provider(listings=LISTINGS), window="50k")
    host = rig.host("chat", model="other-model").say("Go.")
    host.headers["chatgpt-account-id"] = "a"
    host.finish()
    rig.drain()
    assert not rig.provider.look_ups
    host = rig.host("chat", session="second").say("Again.")
    host.work(1)
    rig.drain()
    host.work(1)
    assert rig.provider.look_ups
    assert cli_json("status", "--session", "second")["window"] == 50_000


def test_a_host_that_asks_for_the_long_window_gets_it(start):
    host = start().host().say("Go.")
    host.headers["anthropic-beta"] = "context-1m-2025-08-07"
    host.finish()
    assert cli_json("status")["window"] == 1_000_000


def test_a_failed_look_up_is_not_remembered(start, monkeypatch):
    answers = iter([None, 64_000])
    monkeypatch.setattr(catalog, "_apart", lambda *_: next(answers, None))
    start().host(model="known-at-the-second-try").say("Go.").work(2, 100)
    assert cli_json("status")["window"] == 64_000
