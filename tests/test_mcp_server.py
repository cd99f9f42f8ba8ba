"""`unabridged mcp`, through the official client."""

import asyncio
import os
import sys
import time

import pytest
from mcp import Client, StdioServerParameters

from tests.support.host import prose, sent_text
from tests.support.provider import Reply, ToolCall
from unabridged.actions.calls import tool_definitions

KEY = "sk-ant-" + "a1B2c3D4" * 5


def talk(*calls, mode="auto"):
    """The tools, and the result of each (name, arguments, meta)."""

    async def session():
        command = ["-m", "unabridged", "mcp"]
        server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            return tools, [await client.call_tool(*call[:2], meta=call[2]) for call in calls]

    tools, results = asyncio.run(session())
    return tools, [("! " if each.is_error else "") + each.content[0].text for each in results]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_empty_session_gets_an_explanation_and_a_look_up_creates_nothing(home, mode):
    tools, answers = talk(
        ("grep", {"query": "x"}, {"threadId": "new"}), ("describe", {}, None), mode=mode
    )
    hints = {tool.name: tool.annotations.read_only_hint for tool in tools}
    assert {name for name in hints if hints[name]} == {"grep", "describe", "expand", "ask", "note"}
    assert hints.keys() == {tool["name"] for tool in tool_definitions()}
    assert "nothing is stored for this conversation yet" in answers[0]
    assert "has not gone through the unabridged proxy" in answers[1]
    assert not home.exists()


def test_the_session_is_the_one_named_or_the_one_that_made_the_call(start):
    rig = start()
    rig.provider.now = time.time()
    for name in ("apple", "pear", "plum"):
        call = ToolCall("mcp__ctx__grep", {"query": "fruit", "limit": len(name)}, f"id_{name}")
        rig.host(session=name).say(f"fruit {name}").send(Reply(calls=[call]))
    _, answers = talk(
        ("grep", {"query": "fruit"}, {"ai.opencode/sessionID": "pear"}),
        ("grep", {"query": "fruit"}, {"threadId": "pear"}),
        ("grep", {"query": "fruit"}, {"claudecode/toolUseId": "id_pear"}),
        ("grep", {"query": "fruit", "limit": 5}, None),
        ("grep", {"query": "fruit", "limit": 4}, None),
        ("expand", {"address": "plum:m1"}, {"threadId": "pear"}),
        ("grep", {"query": "fruit", "limit": "many"}, {"threadId": "pear"}),
    )
    excerpts = [answer.splitlines()[2:] for answer in answers[:4]]
    assert excerpts == [["    fruit pear"]] * 3 + [["    fruit apple"]]
    assert answers[4].startswith("! two sessions")
    assert answers[5].startswith("[From another session, plum.")
    assert answers[6] == "! limit takes an integer, not 'many'"


def test_answers_are_paged_and_masked_before_the_cut(start):
    host = start().host().say("Go.")
    host.step(
        "x" * 11_990 + f" {KEY} " + "深" * 9000 + "\n" * 4000,
        *(f"needle {number} {prose(90)}" for number in range(60)),
    )
    host.finish()
    meta = {"threadId": "work"}
    pages = [("expand", {"address": "m3", "page": page}, meta) for page in range(1, 7)]
    _, answers = talk(
        *pages,
        ("grep", {"query": "needle", "limit": 60}, meta),
        ("grep", {"query": "sk-ant"}, meta),
    )
    assert max(len(answer.encode()) for answer in answers) < 13_000
    assert max(answer.count("\n") for answer in answers) < 2000
    assert not [answer for answer in answers if "a1B2" in answer or answer.startswith("!")]
    assert sum(answer.count("深") for answer in answers[:6]) == 9000
    assert answers[6].endswith("[page 1 of 3]")


def test_what_the_model_recalls_reaches_it_whole_and_compact_is_carried_out(start, protocol):
    host = start(budget="32k", observation_cap="300").host(protocol).say("Go.")
    host.step(prose(20_000, "long"))
    for _ in range(12):
        host.step("ok", text=prose(700))
    address = "m4" if protocol == "chat" else "m3"
    meta = {"threadId": "work"}
    _, (page, _) = talk(
        ("expand", {"address": address}, meta), ("compact", {"focus": "rows"}, meta)
    )
    host.step(page, tool="mcp__ctx__expand", arguments={"address": address})
    text = sent_text(host.finish())
    assert "<checkpoint>" in text
    assert page in text


def test_the_proxy_adds_no_tool_and_relays_a_reply_that_calls_ours_and_the_hosts(start, protocol):
    host = start(budget="12k").host(protocol, stream=True).say("Go.")
    host.work(9)
    calls = [ToolCall("mcp__ctx__grep", {"query": "x"}), ToolCall("read", {"path": "a"})]
    exchange = host.send(Reply(calls=calls))
    assert exchange.body["tools"] == host.fields["tools"]
    assert host.answer.body == b"".join(exchange.chunks)
