import time

import pytest

from tests.summarize.models import GIST, honest, labour
from tests.support.host import prose
from tests.support.provider import Raw, Reply
from tests.support.rig import cli, cli_json


@pytest.fixture
def rig(start):
    """Sixteen digests under a parent, and a few more."""
    rig = start(summarizer="none", budget="32k")
    host = rig.host()
    for topic in range(19):
        host.say(f"Now look into the drainage of bed number {topic}, in some depth please.")
        host.step(prose(6500, str(topic)))
        host.finish()
    host.say("Go on.")
    cli("compact", "--keep-recent", "0")
    host.finish()
    return rig


def heal(writer, *options):
    return cli_json("heal", "--apply", "--summarizer-url", writer.url, *options)


def test_a_dry_run_is_the_default_and_needs_no_model(rig):
    version = rig.store.version("work")
    planned = cli_json("heal")["would_heal"]
    depths = [cli_json("describe", each["address"])["depth"] for each in planned]
    assert depths == sorted(depths)
    assert depths[-1] == 1
    assert "Nothing was changed" in cli("heal").stdout
    assert rig.store.version("work") == version
    assert (
        "no model is available" in cli("heal", "--apply", "--summarizer", "none", fails=True).stderr
    )


def test_a_heal_resumes_and_ends_with_everything_clean(rig, writer):
    first = heal(writer, "--max-nodes", "5")
    second = heal(writer)
    assert (len(first["repaired"]), second["remaining"]) == (5, 0)
    assert not set(first["repaired"]) & set(second["repaired"])
    assert cli("heal").stdout == "Nothing to heal.\n"


def test_a_second_mechanical_result_is_refused_and_blocks_the_parent(rig, writer):
    writer.queue += [Reply(""), Reply("")]
    report = heal(writer)
    assert report["refused"] == ["s1"]
    assert [each["reason"] for each in report["blocked"]] == ["a child could not be healed"]
    assert cli_json("describe", "s1")["quality"] == "mechanical"


def test_a_parent_of_a_digest_is_derived_until_healed(rig, writer):
    writer.script = lambda e: (
        Reply("")
        if b"user: Now look into the drainage of bed number 3," in e.raw.partition(b"<record>")[2]
        else honest(e)
    )
    parent = cli_json("summarize", "--summarizer-url", writer.url)["written"][-1]
    assert cli_json("describe", parent)["quality"] == "derived"
    writer.script = honest
    assert parent in heal(writer)["repaired"]


def test_a_failing_model_stops_the_heal_and_frees_it(rig, writer):
    writer.queue += [Reply(GIST), Raw(401, b"{}")]
    report = heal(writer)
    assert (report["repaired"], "status 401" in report["problem"]) == (["s1"], True)
    assert heal(writer)["remaining"] == 0


def test_one_heal_at_a_time(rig, writer):
    rig.store.lease("work", "heal", time.time() + 600)
    assert (
        "another heal" in cli("heal", "--apply", "--summarizer-url", writer.url, fails=True).stderr
    )
    assert not writer.exchanges


@pytest.mark.parametrize(("tokens", "calls"), [(50_000, 5), (130_000, 0)])
def test_a_large_source_goes_through_windows_or_is_blocked_with_no_call(
    start, writer, tokens, calls
):
    host = start(summarizer="none").host().say(prose(tokens, "A long brief"))
    labour(host, 1, edits=False)
    cli("summarize", "--summarizer-url", writer.url)
    assert cli_json("describe", "s1")["quality"] == "clipped"
    writer.exchanges.clear()
    report = heal(writer)
    windows = [
        each for each in writer.exchanges if b"(m2" not in each.raw and b"m2 agent" not in each.raw
    ]
    assert ("s1" in report["repaired"], len(windows)) == (bool(calls), calls)
    assert bool(report["blocked"]) != bool(calls)


def test_a_refused_summary_does_not_hold_up_the_next_heal(rig, writer):
    writer.queue += [Reply(""), Reply("")]
    assert heal(writer, "--max-nodes", "1")["refused"] == ["s1"]
    assert heal(writer, "--max-nodes", "1")["repaired"] == ["s2"]
