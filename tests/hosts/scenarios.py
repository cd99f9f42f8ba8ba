"""What every host must get through. A driver holds what is particular to one.

A driver has `bench`, and:
    converse(prompt, resume=False, options=(), direct=False)   one headless turn, to its end
    compact(options=(), direct=False)                          the host's manual compaction
    shell(command), ctx(tool, **arguments), subagent(prompt)   a ToolCall, in the host's terms
`options` are the launcher's, and `direct` leaves the launcher out.
"""

import json
import re
import sys

from tests.hosts.bench import FILES
from tests.support.host import sent_text
from tests.support.provider import Reply
from unabridged.store.events import EpochEvent, ErrorEvent

RULE = "Never water the beds at noon"
CODE = "harvest code 1: quince-7919"
# Less than any host's fixed part, so the budget is raised to leave 8,000 tokens.
SMALL = ("--budget", "2k")


def call(tool_call):
    return Reply(calls=[tool_call], thinking="The next step.")


def last_result(exchange):
    """The text after the model's last call."""
    history = next(
        exchange.body[k] for k in ("messages", "input", "contents") if k in exchange.body
    )
    calls = [
        at
        for at, item in enumerate(history)
        if item.get("role") in ("assistant", "model") or str(item.get("type")).endswith("_call")
    ]
    return str(history[calls[-1] + 1 :])


def recall(driver, seen, query="quince-7919"):
    """Steps that grep, expand the hit and close the turn, noting what came back."""

    def expand(exchange):
        seen["grep"] = last_result(exchange)
        hit = re.search(r"(m\d+) tool", seen["grep"])
        return call(driver.ctx("expand", address=hit[1] if hit else "m0"))

    def close(exchange):
        seen["expand"] = last_result(exchange)
        return Reply("Found it.")

    return [call(driver.ctx("grep", query=query)), expand, close]


def turn(driver, plan, prompt, **how):
    """The requests of one turn that followed the plan to its end."""
    bench = driver.bench
    bench.plan[:], before = plan, len(bench.provider.exchanges)
    driver.converse(prompt, **how)
    exchanges = [each for each in bench.provider.exchanges[before:] if each.protocol]
    assert [each.error for each in exchanges if each.error] == []
    assert bench.plan == []
    return [each for each in exchanges if bench.is_turn(each)]


def gives_the_rule_as_the_users(request):
    """Codex keeps the user's messages through its own compaction, and we do not repeat those."""
    head, _, checkpoint = sent_text(request).partition("<checkpoint>")
    if RULE in head and "user: (shown above)" in checkpoint:
        return True
    return re.search(rf'm\d+ user: "+{RULE}', sent_text(request))


def long_session(driver):
    """Outgrows its budget, recalls, resumes, is compacted by hand, and runs a subagent."""
    bench, seen = driver.bench, {}
    turn(driver, [Reply("Hello.")], "Hello there", options=SMALL)
    reads = [call(driver.shell(f"cat bed{number}.txt")) for number in range(FILES)]
    plan = [*reads, *recall(driver, seen)]
    requests = turn(driver, plan, f"{RULE} and read every bed", resume=True, options=SMALL)
    store = bench.store()
    (session,) = store.sessions()
    assert store.counts(session.id)["revisions"] >= 3
    assert max(each.tokens for each in requests) <= session.last_turn.budget * 1.02
    assert sum(each.thinking_dropped for each in requests) == 0
    assert "bed 1\n" not in sent_text(requests[FILES])
    assert CODE in seen["grep"]
    assert CODE in seen["expand"]

    (resumed,) = turn(driver, [Reply("Still here.")], "Still there", resume=True, options=SMALL)
    assert RULE in sent_text(resumed)
    assert "<checkpoint>" in sent_text(resumed)

    driver.compact(options=SMALL)
    plan = recall(driver, seen := {}, "quince-15838")
    requests = turn(driver, plan, "Carry on", resume=True, options=SMALL)
    assert gives_the_rule_as_the_users(requests[0])
    assert "harvest code 2" in seen["expand"]
    assert [each.id for each in store.sessions()] == [session.id]
    assert len(store.events(session.id, EpochEvent)) == 1

    if hasattr(driver, "subagent"):
        subagent(driver, session.id)
    assert not store.events(session.id, ErrorEvent)


def nothing_to_import(bench):
    """The proxy has seen all that the host saved."""
    spent = command(bench, "report", "--all")["total"]
    saved = imported(bench)
    assert command(bench, "report", "--all")["total"] == spent
    stored = bench.store().sessions()
    assert {each["session"] for each in saved["sessions"]} == {each.id for each in stored}
    assert saved["added"] == 0


def command(bench, *arguments):
    return json.loads(bench.run([sys.executable, "-m", "unabridged", *arguments, "--json"]).stdout)


def imported(bench):
    return command(bench, "import", "--all")


def subagent(driver, parent):
    bench, seen = driver.bench, {}
    (bench.project / "shed.txt").write_text("only the helper saw this: medlar-42\n")
    inner = [call(driver.shell("cat shed.txt")), *recall(driver, seen, "medlar-42")]
    plan = [call(driver.subagent("Look in the shed")), *inner, Reply("The helper is done.")]
    turn(driver, plan, "Send a helper", resume=True, options=SMALL)
    assert "only the helper saw this" in seen["expand"]
    assert sorted(each.parent for each in bench.store().sessions()) == ["", parent]


def resumed_either_way(driver):
    """Begun and compacted without the launcher, resumed with it, then without it again."""
    plan = [call(driver.shell("cat bed1.txt")), Reply("Read.")]
    turn(driver, plan, f"{RULE} and read one bed", direct=True)
    turn(driver, [Reply("Yes.")], "Anything else", resume=True, direct=True)
    driver.compact(direct=True)
    requests = turn(driver, recall(driver, seen := {}), "Carry on", resume=True)
    assert gives_the_rule_as_the_users(requests[0])
    assert CODE in seen["expand"]
    if getattr(driver, "signs_thinking", False):
        # Thinking made under the view is refused with the whole history; the host then drops it.
        driver.converse("Are you there", resume=True, direct=True)
    (last,) = turn(driver, [Reply("Bye.")], "Goodbye", resume=True, direct=True)
    assert "Found it." in sent_text(last)
    # What was said without the launcher comes in by an import, once.
    assert [bool(imported(driver.bench)["added"]) for _ in range(2)] == [True, False]
    for text in ("Goodbye", "Found it.", "Anything else"):
        (hit,) = command(
            driver.bench,
            "grep",
            "--literal",
            text,
            "--role",
            "assistant" if text == "Found it." else "user",
        )["hits"]
        assert not hit["abandoned"]


def handoff(driver):
    """A new conversation that starts from another host's saved session."""
    source = driver.bench.home / "earlier.jsonl"
    source.write_text(
        f'{{"role": "user", "content": "{RULE}."}}\n'
        '{"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "look"}}]}\n'
        f'{{"role": "tool", "tool_call_id": "c1", "content": "{CODE}"}}\n'
        '{"role": "assistant", "content": "Noted."}\n'
    )
    requests = turn(
        driver, recall(driver, seen := {}), "Take over", options=("--from", str(source))
    )
    assert f'm1 user: "{RULE}."' in sent_text(requests[0])
    assert CODE in seen["expand"]


def a_note(driver):
    """The model is asked for a handover, calls the tool, and a later checkpoint holds it."""
    finding, asked = "Each bed file ends in a harvest code for a quince.", []
    reads = (call(driver.shell(f"cat bed{number}.txt")) for number in range(FILES))

    def step(exchange):
        if name := re.search(r"call `(\S+)` once, with a handover", last_result(exchange)):
            asked.append(name[1])
            reply = call(driver.ctx("note", text=f"## Findings\n- {finding}"))
        else:
            reply = next(reads, Reply("All read."))
        if reply.calls:
            driver.bench.plan.append(step)
        return reply

    options = (*SMALL, "--handover", "tool")
    turn(driver, [Reply("Hello.")], "Hello there", options=options)
    requests = turn(driver, [step], "Read every bed", resume=True, options=options)
    assert asked and all(name.endswith("note") for name in asked)
    assert any("Noted. Go on" in last_result(each) for each in requests)
    checkpoint = sent_text(requests[-1]).partition("<checkpoint>")[2].partition("</checkpoint>")[0]
    assert finding in checkpoint
