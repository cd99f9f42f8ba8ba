"""The host's own compaction."""

import re

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.rig import cli, cli_json
from unabridged.actions.caller import Caller
from unabridged.actions.checkpoint import summary_for_host
from unabridged.config.scope import Scope

RULE = "Never water at noon."
OPENING = "The conversation history before this point was compacted into the following summary:"


def compact(host, summary, tail=()):
    host.rewind(0)
    host.add("user", f"{OPENING}\n<summary>\n{summary}\n</summary>")
    host.history += tail


@pytest.fixture
def host(start, protocol):
    host = start(budget="16k").host(protocol).say("Go.")
    host.finish()
    host.say(RULE).work(12)
    length = len(host.history)
    host.work(1, 200, label="tail")
    host.finish()
    host.tail = host.history[length:]
    return host


def test_what_we_compacted_does_not_come_back_and_the_users_words_do(host):
    for epoch in range(3):
        compact(host, f"Summary {epoch}, which forgets the rule.", host.tail if not epoch else ())
        text = sent_text(host.say(f"Next {epoch}.").work(2, 200)[-1])
        assert re.search(rf'm\d user: "{RULE}"', text)
        assert prose(1500, "result-0") not in text
        assert text.count("<checkpoint>") == 1
        assert not re.search(r"user: .*Summary \d", text)
        host.finish()
    roles = [hit["role"] for hit in cli_json("grep", "forgets the rule")["hits"]]
    assert roles.count("host") == 3
    (hit,) = cli_json("grep", "--literal", "result-0\n")["hits"]
    assert cli("expand", hit["address"], "--raw").stdout == prose(1500, "result-0")


def test_a_rewind_to_before_the_hosts_compaction_finds_the_old_view(host):
    before = host.say("Old road.").send()
    history = list(host.history)
    compact(host, "A summary.")
    host.say("Zeppelins.").work(12)
    host.rewind(0)
    host.history = history
    assert host.send().raw == before.raw


def test_a_fork_after_the_hosts_compaction_has_the_earlier_epoch(host):
    compact(host, "A summary.", host.tail)
    host.say("Next.").work(2, 200)
    host.headers["X-Unabridged-Session"] = host.promises.session = "fork"
    assert RULE in sent_text(host.work(14)[-1])


def test_our_checkpoint_as_the_hosts_summary_is_not_sent_twice(host):
    summary = summary_for_host(Caller(host.rig.store, Scope.local(), "work"))
    assert RULE in summary
    compact(host, summary, host.tail)
    before, after = sent_text(host.say("Next.").finish()).split("<checkpoint>")
    assert (RULE in before, RULE in after) == (False, True)


def test_a_request_for_a_summary_gets_the_view_and_is_told_what_to_keep(host):
    host.history.append({"role": "user", "content": "You MUST summarize the conversation above."})
    text = sent_text(host.send())
    assert "<checkpoint>" in text
    assert "word for word" in text.partition("You MUST summarize")[2]


def test_a_flattened_request_for_a_summary_is_brought_within_budget(host):
    flat = f"<conversation>\n{prose(90_000)}\nthe last step\n</conversation>\nWrite a summary."
    host.system, host.history = "You are a context summarization agent.", []
    host.add("user", flat)
    version = host.rig.store.version("work")
    host.rig.post(PATHS[host.protocol], host.body(), host.headers)
    exchange = host.rig.provider.exchanges[-1]
    assert (exchange.error, exchange.tokens < 16_000) == (None, True)
    assert all(
        words in sent_text(exchange) for words in (RULE, "the last step", "Write a summary.")
    )
    assert host.rig.store.version("work") == version
