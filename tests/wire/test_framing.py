"""Cutting a stream into events."""

import pytest

from unabridged.wire.framing import ServerSentEvents

STREAM = b': ping\n\nevent: a\r\ndata: {"a":\r\ndata: 1}\r\n\r\n\ndata:[DONE]\n\ndata: cut'


@pytest.mark.parametrize("size", [1, 2, 7, len(STREAM)])
def test_frames_keep_every_byte_wherever_the_chunks_end(size):
    framing = ServerSentEvents()
    chunks = [STREAM[at : at + size] for at in range(0, len(STREAM), size)]
    frames = [*(frame for chunk in chunks for frame in framing.feed(chunk)), framing.flush()]
    assert b"".join(frame.raw for frame in frames) == STREAM
    assert [frame.payload for frame in frames] == [b"", b'{"a":\r\n 1}', b"", b"[DONE]", b"cut"]
