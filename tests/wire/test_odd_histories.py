"""Histories of unusual shapes, through the proxy."""

import json
from itertools import product

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall
from tests.support.rig import cli
from unabridged.core.exact_json import read_json
from unabridged.wire import FORMATS

HUGE = "7" * 5000
ODD_VALUES = {
    "a long integer": HUGE,
    "a long negative one": f"[-{HUGE}]",
    "an integer that no float holds": "9" * 400,
    "an integer past 64 bits": "9" * 30,
    "a float that overflows": "1e999",
    "no number": "NaN",
    "half a character": '"\\ud83d\\u0000"',
    "deep nesting": "[" * 600 + "]" * 600,
}
SOME = ["a long integer", "deep nesting"]


def post(host, value=""):
    """The provider's rules are passed over, since it cannot read these values either."""
    host.rig.provider.queue.append(Raw(503, b"{}"))
    # Inside a call's arguments the placeholder's quotes are escaped.
    body = json.dumps(host.body()).replace('\\"ODD\\"', json.dumps(value)[1:-1])
    answer = host.rig.post(PATHS[host.protocol], body.replace('"ODD"', value), host.headers)
    assert "x-unabridged-warning" not in answer.headers
    return host.rig.provider.exchanges[-1].raw.decode()


def add_step(host, name, arguments, result):
    if host.protocol == "anthropic":
        call = {"type": "tool_use", "id": name, "name": "read", "input": arguments}
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": name}
        host.history.append({"role": "assistant", "content": [thinking, call]})
    elif host.protocol == "chat":
        function = {"name": "read", "arguments": json.dumps(arguments)}
        calls = [{"type": "function", "id": name, "function": function}]
        host.history.append({"role": "assistant", "tool_calls": calls})
    else:
        call = {"call_id": name, "name": "read", "arguments": json.dumps(arguments)}
        host.history.append({"type": "function_call"} | call)
    host.give(name, result)


@pytest.mark.parametrize(
    ("protocol", "kind"),
    # Only Anthropic's arguments are part of the body's own JSON.
    [*(("anthropic", kind) for kind in ODD_VALUES), *product(["chat", "responses"], SOME)],
)
def test_an_odd_value_stops_neither_the_log_nor_the_cut(start, protocol, kind):
    rig, value = start(budget="12k"), ODD_VALUES[kind]
    host = rig.host(protocol, seed="ODD", max_tokens="ODD").say("Sow.")
    for step in range(12):
        arguments = {"path": "a.py", "offset": "ODD" if step in (1, 11) else 1}
        add_step(host, f"call_{step}", arguments, prose(1500 if step < 11 else 10, f"tray-{step}"))
    sent = post(host, value)
    assert len(sent) < 50_000 + 2 * len(value)
    assert ("</checkpoint>" in sent, "Infinity" in sent) == (True, False)
    last_call = sent[sent.rindex("offset") :]
    assert value in last_call or json.dumps(value)[1:-1] in last_call
    assert rig.store.counts("work")["messages"] >= 25
    if kind == "a long integer":
        address = f"m{24 + (protocol == 'chat')}"
        for flags in ([], ["--raw"], ["--raw", "--json"]):
            shown = cli("expand", address, *flags).stdout
            assert HUGE in shown
            assert '"text": "777' not in shown


@pytest.mark.parametrize("kind", SOME)
def test_a_shortened_call_with_an_odd_value_stays_json(start, protocol, kind):
    host = start(budget="12k").host(protocol).say("Sow.")
    add_step(host, "call_1", {"offset": "ODD", "text": prose(30_000)}, "Written.")
    history = read_json(post(host, ODD_VALUES[kind]))[FORMATS[protocol].history_key]
    (call,) = (c for entry in FORMATS[protocol].read_all(history) for c in entry.message.calls)
    assert call.fields
    assert len(call.arguments) < 40_000


def leaves(value):
    for key, inner in enumerate(value) if isinstance(value, list) else value.items():
        if key not in ("role", "type"):
            yield value, key
        if isinstance(inner, dict | list):
            yield from leaves(inner)


@pytest.mark.parametrize("value", [HUGE, '{"a": [null]}'], ids=["number", "object"])
def test_a_value_of_the_wrong_type_in_any_field_costs_only_its_item(start, protocol, value):
    rig = start()
    host = rig.host(protocol).say("Sow.")
    add_step(host, "call_1", {"path": "a.py"}, "Read.")
    fields = list(leaves(host.history[1:]))[2:] + list(leaves(host.history[1]))
    host.say("Go on.")
    for number, (holder, key) in enumerate(each for each in fields if isinstance(each[1], str)):
        host.headers["X-Unabridged-Session"] = f"s{number}"
        holder[key], usual = "ODD", holder[key]
        post(host, value)
        holder[key] = usual
        assert rig.store.counts(f"s{number}")["messages"] >= 4, key


def test_huge_numbers_in_text_are_only_text(start):
    host = start(budget="30k").host("chat").say(f"Take option {HUGE}, see m{HUGE}.")
    for said in ("Exit code {}", "Process exited with code {}", "{} failed, {} passed in 1s"):
        host.step(said.replace("{}", HUGE), tool="bash", arguments={"command": "pytest"})
    host.work(16)
    assert host.rig.store.log("work").revisions


@pytest.mark.parametrize("lapsing", [{}, {"clear_at": "next_user_message"}])
def test_the_hosts_run_of_system_messages_stays_as_it_was_sent(start, lapsing):
    host = start(budget="20k").host().say("Sow.")
    run = [
        {"role": "system", "content": "Plan first."},
        {"role": "system", "content": "Ten minutes are left.", **lapsing},
        {"role": "system", "content": [], "output_config": {"effort": "low"}},
    ]
    host.history += run
    host.step(prose(9000, "giant"), thinking="Hm.")
    for exchange in host.work(10):
        assert exchange.body["messages"][1:4] == run
    assert host.rig.store.log("work").revisions


@pytest.mark.parametrize(
    ("protocol", "place"), [*((each, "head") for each in PATHS), ("anthropic", "middle")]
)
def test_a_long_run_of_the_users_messages_is_cut(start, protocol, place):
    rig = start(budget="32k")
    host = rig.host(protocol).say("Sow the marigolds.")
    if place == "middle":
        host.finish()
    for number in range(800):
        host.say(prose(50, f"Remark {number}."))
    sent = sent_text(host.step("Read.", thinking="Hm."))
    assert all(each in sent for each in ("Sow the marigolds.", "Remark 799."))
    assert "Sow the marigolds." in sent_text(host.work(5, 5000)[-1])
    assert len(rig.store.log("work").revisions) <= 2


@pytest.mark.parametrize("has_task", [False, True])
def test_a_long_run_of_replies_is_cut(start, has_task):
    host = start(budget="32k").host("chat")
    if has_task:
        host.say("Sow.")
    for number in range(800):
        host.add("assistant", prose(50, f"Musing {number}."))
    assert "Water." in sent_text(host.say("Water.").finish())


def test_an_output_with_no_call_id_is_a_result_and_can_be_shortened(start):
    rig = start(budget="12k")
    host = rig.host("responses").say("Sow.")
    for step in range(6):
        host.finish(f"Waiting {step}.")
        output = prose(20_000 if step == 0 else 2000, f"wake-{step}")
        host.history.append({"type": "function_call_output", "name": "timer", "output": output})
    assert "wake-5" in sent_text(host.finish())
    roles = [row.role for row in rig.store.log("work").messages.values()]
    assert roles == ["user", *["assistant", "tool"] * 6, "assistant"]


def test_an_output_that_was_stored_as_part_of_a_reply_is_still_read():
    output = {"type": "function_call_output", "output": "Rung."}
    items = [{"role": "assistant", "content": "Waiting."}, output]
    assert FORMATS["responses"].read_stored(items).text == "Waiting.\nRung."


def test_a_compaction_block_followed_by_tool_steps_starts_an_epoch(start):
    host = start(budget="20k").host().say("Never water the cactus.")
    host.work(3)
    block = {"type": "compaction", "content": "Trays were read."}
    host.send(Reply(calls=[ToolCall("read", {}, "after1")], blocks=[block]))
    host.give("after1", "Read.")
    host.history[:] = host.history[-2:]
    host.promises.host_changed_history()
    for exchange in host.work(14):
        assert "Never water the cactus." in sent_text(exchange).partition("Trays were read.")[2]


@pytest.mark.parametrize(
    ("model", "fields", "is_bound"),
    [
        ("anthropic/claude-opus-5.5", {"encrypted_content": "CAQS"}, True),
        ("alias", {"format": "anthropic-claude-v1", "signature": "CAQS"}, True),
        ("alias", {"encrypted_content": '[{"type":"thinking","signature":"CAQS"}]'}, True),
        ("gpt-6", {"encrypted_content": "gAAAA"}, False),
    ],
)
def test_claudes_relayed_reasoning_is_sent_only_after_its_own_prefix(
    start, model, fields, is_bound
):
    host = start(Provider(foreign_signatures=True), budget="20k").host("responses", model=model)
    host.say("Sow.")
    made_after, outlived = {}, 0
    for step in range(16):
        thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": f"t{step}"}]}
        reply = Reply(calls=[ToolCall("read", {}, f"call{step}")], blocks=[thought | fields])
        sent = host.send(reply).body["input"]
        host.give(f"call{step}", prose(1500, str(step)))
        found = {i["summary"][0]["text"]: sent[:at] for at, i in enumerate(sent) if "summary" in i}
        outlived += sum(made_after[name] != prefix for name, prefix in found.items())
        if made_after and sent[0] == made_after[f"t{step - 1}"][0]:
            assert f"t{step - 1}" in found
        made_after[f"t{step}"] = sent
    assert bool(outlived) != is_bound


def test_encrypted_arguments_go_whole_or_not_at_all(start):
    host = start(budget="12k").host("responses").say("Sow.")
    for step, tokens in enumerate((7000, 30_000)):
        add_step(host, f"call_{step}", {"message": prose(tokens)}, prose(3000))
        host.history[-2]["encrypted_function_args"] = ["message"]
        calls = [each for each in host.send().body["input"] if "arguments" in each]
        assert calls == ([] if step else [host.history[-2]])
