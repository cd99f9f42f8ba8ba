"""What a large reply costs the proxy."""

import asyncio
import json

import aiohttp
import pytest

from tests.support.host import PATHS
from tests.support.provider import Raw
from tests.support.work import allocations
from unabridged.wire.reply import ReplyReader

SIZE = 1_000_000


def delta(text):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": text}}]}).encode()


REPLIES = {
    "unstreamed": json.dumps({"choices": [{"message": {"content": "x" * SIZE}}]}).encode(),
    "one event": delta("x" * SIZE) + b"data: [DONE]\n\n",
    "many events": delta("x" * 1000) * (SIZE // 1000) + b"data: [DONE]\n\n",
}


@pytest.mark.parametrize("shape", REPLIES)
def test_a_reply_in_small_chunks_is_not_copied_for_each(start, monkeypatch, shape):
    rig, replies = start(), []
    # The first turn loads the tokenizer.
    rig.host("chat").say("Hello.").finish()
    monkeypatch.setattr(rig.engine, "record_reply", lambda _, reply: replies.append(reply))
    body = rig.host("chat", stream=shape != "unstreamed").say("Go.").body()
    rig.provider.queue.append(Raw(200, [REPLIES[shape]]))

    async def in_small_chunks(content):
        async for chunk in content.iter_chunked(1000):
            allocated.sample()
            yield chunk

    # The network decides how a reply is cut, so it is cut here.
    monkeypatch.setattr(aiohttp.StreamReader, "iter_any", in_small_chunks)
    with allocations() as allocated:
        assert rig.post(PATHS["chat"], body).body == REPLIES[shape]
    # A copy for each chunk would make it 500 times.
    assert allocated.total < 50 * SIZE
    assert replies[0].entries[0].message.text == "x" * SIZE


def test_an_unstreamed_reply_is_parsed_off_the_event_loop(start, monkeypatch):
    loops, close = [], ReplyReader.close
    monkeypatch.setattr(
        ReplyReader, "close", lambda self: (loops.append(asyncio._get_running_loop()), close(self))
    )
    start().host().say("Go.").finish()
    assert loops == [None]
