"""Sending one request upstream and passing its answer on, byte for byte, as it arrives."""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.wire.codings import stream_decoder
from unabridged.wire.network import outbound_proxy
from unabridged.wire.reply import UNAUTHORIZED, Reply, ReplyReader, read_overflow

Headers = list[tuple[str, str]]

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer")
) | {"transfer-encoding", "upgrade"}
# llama.cpp answers 500 where others answer 400.
_OVERFLOW_STATUSES = (400, 413, 422, 500)


def _without(headers: Iterable[tuple[str, str]], *names: str) -> Headers:
    dropped = _HOP_BY_HOP.union(names)
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def _forwarded_headers(request: web.BaseRequest) -> Headers:
    kept = _without(request.headers.items(), "host", "content-length", "expect")
    return [(name, value) for name, value in kept if not name.lower().startswith("x-unabridged-")]


def cause_of(error: Exception) -> str:
    """The error's own text can quote the URL, whose query can hold a key."""
    return getattr(error, "strerror", None) or type(error).__name__


class Relay:
    def __init__(
        self,
        engine: Engine,
        scope: Scope,
        client: aiohttp.ClientSession,
        request: web.BaseRequest,
        url: str,
        body: bytes,
        recording: dict["asyncio.Task[None]", str],
    ) -> None:
        self._engine, self._client, self._request = engine, client, request
        self._url, self._headers = URL(url, encoded=True), _forwarded_headers(request)
        self._scope, self._notices = scope, engine.notices
        self._body, self._recording = body, recording
        self._response = web.StreamResponse()
        self._may_retry = True
        self._observed = self._misread = False
        self._warning = ""

    async def run(self, turn: Prepared | None, warning: str) -> web.StreamResponse:
        """Leaving this, for whatever reason, closes the upstream request."""
        self._warning = warning
        try:
            async with await self._send(turn) as answer:
                await self._pass_on(answer, turn)
        except Exception as error:
            if not self._response.prepared:
                raise
            self._break_off(error)
        finally:
            if turn and not self._observed:
                # With no reply there is nothing to store, and a cancelled task cannot wait.
                self._engine.record_reply(turn, None)
        return self._response

    def _break_off(self, error: Exception) -> None:
        """A clean end would make a cut-off reply look whole."""
        transport = self._request.transport
        if not transport or transport.is_closing():
            return
        transport.close()
        if isinstance(error, aiohttp.ClientError | TimeoutError):
            self._notices.tell(self._scope, f"the provider broke off its reply: {cause_of(error)}")
        else:
            self._notices.report_fault(self._scope, error, "the reply was cut off")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A fault in reading our copy must not cost the host its answer."""
        try:
            yield
        except Exception as error:
            if not self._misread:
                self._notices.report_fault(self._scope, error, "the answer was passed on unread")
            self._misread = True

    async def _send(self, turn: Prepared | None) -> aiohttp.ClientResponse:
        headers, body = self._headers, self._body
        if turn and turn.body is not turn.arrival.request.body:
            headers, body = _without(headers, "content-encoding"), turn.body
        return await self._client.request(
            self._request.method,
            self._url,
            headers=headers,
            data=body or None,
            allow_redirects=False,
            proxy=outbound_proxy(str(self._url)),
        )

    async def _pass_on(self, answer: aiohttp.ClientResponse, turn: Prepared | None) -> None:
        decode = stream_decoder(answer.headers.get("Content-Encoding", "").lower())
        if turn and turn.is_logged and answer.status in _OVERFLOW_STATUSES:
            error = await answer.read()
            if not await self._retried(turn, decode(error).decode(errors="replace")):
                await self._write(answer, error)
        elif turn and turn.is_logged and answer.status == 200:
            await self._pass_on_reply(answer, turn)
        else:
            if turn and answer.status in UNAUTHORIZED:
                # Before the host hears of it, since it may renew its token and be back at once.
                await asyncio.to_thread(self._engine.take_back, turn)
            await self._write(answer, b"")
            async for chunk in answer.content.iter_any():
                await self._write(answer, chunk)

    async def _pass_on_reply(self, answer: aiohttp.ClientResponse, turn: Prepared) -> None:
        coding = answer.headers.get("Content-Encoding", "").lower()
        decode = stream_decoder(coding)
        request = turn.arrival.request
        streamed = request.fields.get("stream") is True and "json" not in answer.content_type
        reader = ReplyReader(request.protocol, streamed)
        state = reader.assembler
        # Responses can report an overflow inside a stream, after opening events that carry nothing.
        # Until output starts, only whole events are passed on, so that another try can follow them.
        watching = not streamed or (not coding and self._may_retry)
        resumed = streamed and self._response.prepared
        pending, logged = b"", False
        async for chunk in answer.content.iter_any():
            with self._reading():
                reader.feed(decode(chunk))
            pending += chunk
            if state.error and watching and not state.has_output:
                watching = False
                if await self._retried(turn, json.dumps(state.error)):
                    return
            if resumed:
                pending, resumed = _after_opening_events(pending)
            if state.done and not logged:
                logged = True
                self._observe(turn, reader)
            # A reply that is not streamed is held whole, but for the blanks that keep it alive.
            whole = pending.endswith((b"\n\n", b"\r\n\r\n")) if streamed else pending.isspace()
            if not resumed and (whole or state.has_output or not watching):
                await self._write(answer, pending)
                pending = b""
        if not logged:
            with self._reading():
                reader.close()
            if state.error:
                self._may_retry &= watching and not state.has_output
                if await self._retried(turn, json.dumps(state.error)):
                    return
            elif state.done:
                self._observe(turn, reader)
        await self._write(answer, pending)

    def _observe(self, turn: Prepared, reader: ReplyReader) -> None:
        reply = None
        with self._reading():
            reply = None if self._misread or reader.assembler.error else reader.reply()
        if reply:
            # A task starts only once this one waits, which is after the last bytes have left.
            task = asyncio.create_task(self._record(turn, reply))
            self._recording[task] = turn.arrival.origin.session
            task.add_done_callback(self._recording.pop)
            self._observed = True

    async def _record(self, turn: Prepared, reply: Reply) -> None:
        await asyncio.to_thread(self._engine.record_reply, turn, reply)
        asyncio.get_running_loop().run_in_executor(None, self._engine.keep_up, turn, reply)

    async def _retried(self, turn: Prepared, error: str) -> bool:
        """On an overflow, learn from it and try once more with a smaller view."""
        overflow = None
        with self._reading():
            overflow = read_overflow(error)
        if not overflow:
            return False
        smaller = await asyncio.to_thread(self._engine.shrink, turn, overflow)
        if not smaller or not self._may_retry:
            return False
        self._may_retry = False
        text = "the provider found the request too long; trying again with a smaller view"
        self._notices.tell(self._scope, text)
        async with await self._send(smaller) as answer:
            encoded = "Content-Encoding" in answer.headers
            if self._response.prepared and (answer.status != 200 or encoded):
                return False
            await self._pass_on(answer, smaller)
        return True

    async def _write(self, answer: aiohttp.ClientResponse, data: bytes) -> None:
        response = self._response
        if not response.prepared:
            response.set_status(answer.status, answer.reason)
            response.headers.extend(_without(answer.headers.items()))
            if answer.content_type == "text/event-stream":
                response.headers.popall("Content-Length", None)
            if self._warning:
                response.headers["X-Unabridged-Warning"] = ascii(self._warning)[1:-1]
            await response.prepare(self._request)
        if data:
            await response.write(data)


def _after_opening_events(data: bytes) -> tuple[bytes, bool]:
    """Drops what the host has had from the first try. Also says whether more may follow."""
    while True:
        ends = [at + len(end) for end in (b"\n\n", b"\r\n\r\n") if (at := data.find(end)) >= 0]
        if not ends:
            return data, True
        event = data[: min(ends)]
        if b'"response.created"' not in event and b'"message_start"' not in event:
            return data, False
        data = data[min(ends) :]
