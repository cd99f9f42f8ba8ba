"""What the pipeline leaves to handovers, and what it does not spend on."""

import re

import pytest

from tests.summarize.models import honest, labour, settle
from tests.support.host import prose, sent_text
from tests.support.provider import Reply
from tests.support.rig import cli, cli_json
from unabridged.core.summaries.headings import HEADINGS
from unabridged.core.summaries.tree import Summary
from unabridged.store.log import Changes


def survey(host, beds):
    for bed in range(beds):
        host.say(f"Now look into the drainage of bed number {bed}, in some depth please.")
        host.step(prose(6500, str(bed)))
        host.finish()
    return host


@pytest.fixture
def handed_over(start):
    """A parent of sixteen digests, of which a handover covers the first three."""
    rig = start(summarizer="none", budget="32k")
    host = survey(rig.host(), 19).say("Go on.")
    cli("compact", "--keep-recent", "0")
    host.finish()
    log = rig.store.log("work")
    last = log.summaries[2].last
    note = Summary(log.next_summary, 1, last, "", written="Findings: clay.", is_handover=True)
    rig.store.commit(log.session.version, Changes(log.session, summaries=[note]))
    return rig, note


@pytest.mark.parametrize("command", [["summarize"], ["heal", "--apply"]])
def test_a_handover_and_its_span_are_not_written_again(handed_over, writer, command):
    rig, note = handed_over
    cli(*command, "--summarizer-url", writer.url)
    summaries = rig.store.log("work").summaries
    assert [bool(each.written) for each in summaries[:5]] == [False, False, False, True, True]
    assert note in summaries
    unclean = {each["address"] for each in cli_json("heal")["would_heal"]}
    assert not unclean & {"s1", "s2", "s3", f"s{note.number}"}


def test_the_background_writes_only_what_a_checkpoint_can_show(start, writer):
    host = survey(start(summarizer="none", budget="32k").host(), 12)
    host.rig = rig = start(budget="32k", checkpoint_tokens=700, summarizer_url=writer.url)
    host.say("Go on.").finish()
    settle(rig)
    written = [bool(each.written) for each in rig.store.log("work").summaries]
    assert (len(written) > 8, any(written[:-3]), any(written[-3:])) == (True, False, True)
    assert "s1" in cli_json("summarize", "--summarizer-url", writer.url)["written"]


def test_notes_are_asked_for_under_the_headings_and_shown_under_them(start, writer):
    labour(start(summarizer="none").host().say("Never water at noon."), 8)
    writer.queue.append(Reply("Findings: the agent surveyed the trays for frost.\nNext: sowing."))
    checkpoint = cli("checkpoint", "--summarizer-url", writer.url).stdout
    asked = writer.exchanges[0]
    assert all(f"{heading}:".encode() in asked.raw for heading in HEADINGS)
    assert 60 <= int(re.search(r"at most (\d+) words", sent_text(asked))[1]) < 100
    assert "  Findings: the agent surveyed the trays for frost.\n  Next: sowing." in checkpoint


def test_a_path_that_only_a_note_names_is_no_evidence_for_a_summary(start, writer):
    host = start(summarizer="none").host().say("Survey the trays.")
    host.step("Noted.", tool="mcp__ctx__note", arguments={"text": "I rewrote vault/rocket.py."})
    labour(host, 8)
    writer.script = lambda exchange: Reply(f"{honest(exchange).text} It read vault/rocket.py.")
    cli("summarize", "--summarizer", "m", "--summarizer-url", writer.url)
    assert writer.exchanges
    assert "rocket" not in cli("describe", "s1").stdout
