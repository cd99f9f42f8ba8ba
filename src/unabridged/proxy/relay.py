"""Sending one request upstream and passing its answer on, byte for byte, as it arrives.

A copy of a turn's reply is read on the way, for the log. If the provider says instead that the
request is too long, the engine makes a smaller one, and the host gets the answer to that. There is
one such retry, and only while the host has had nothing of the reply itself.
"""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.proxy.recorder import Recorder
from unabridged.wire.codings import stream_decoder
from unabridged.wire.framing import ServerSentEvents
from unabridged.wire.network import outbound_proxy
from unabridged.wire.reply import UNAUTHORIZED, ReplyReader, opens_stream, read_overflow
from unabridged.wire.routes import Route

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


def _decoder(answer: aiohttp.ClientResponse) -> Callable[[bytes], bytes]:
    return stream_decoder(answer.headers.get("Content-Encoding", "").lower())


def _is_compressed(answer: aiohttp.ClientResponse) -> bool:
    return bool(answer.headers.get("Content-Encoding"))


def cause_of(error: Exception) -> str:
    """The error's own text can quote the URL, whose query can hold a key."""
    return getattr(error, "strerror", None) or type(error).__name__


class Relay:
    def __init__(
        self,
        engine: Engine,
        scope: Scope,
        client: aiohttp.ClientSession,
        recorder: Recorder,
        request: web.BaseRequest,
        url: str,
        body: bytes,
    ) -> None:
        self._engine, self._scope, self._notices = engine, scope, engine.notices
        self._client, self._recorder = client, recorder
        self._request, self._url, self._body = request, URL(url, encoded=True), body
        self._response = web.StreamResponse()
        self._has_retried = self._has_reply = self._has_misread = False
        self._warning = ""

    async def run(self, prepared: Prepared | None, warning: str) -> web.StreamResponse:
        """Leaving this, for whatever reason, closes the upstream request."""
        self._warning = warning
        try:
            async with await self._send(prepared) as answer:
                await self._pass_on(answer, prepared)
        except Exception as error:
            if not self._has_begun:
                raise
            self._break_off(error)
        finally:
            if prepared and not self._has_reply:
                # This stores nothing, so it needs no thread, for which a cancelled task can't wait.
                self._engine.end_without_reply(prepared)
        return self._response

    async def _send(self, prepared: Prepared | None) -> aiohttp.ClientResponse:
        headers, body = _forwarded_headers(self._request), self._body
        if prepared and prepared.is_changed:
            headers, body = _without(headers, "content-encoding"), prepared.body
        return await self._client.request(
            self._request.method,
            self._url,
            headers=headers,
            data=body or None,
            allow_redirects=False,
            proxy=outbound_proxy(str(self._url)),
        )

    # The answer

    async def _pass_on(self, answer: aiohttp.ClientResponse, prepared: Prepared | None) -> None:
        if prepared and answer.status in UNAUTHORIZED:
            # Before the host hears of it, since it may renew its token and be back at once.
            await asyncio.to_thread(self._engine.take_back, prepared)
        if not prepared or not prepared.is_turn:
            await self._pass_on_unread(answer)
        elif answer.status in _OVERFLOW_STATUSES:
            await self._pass_on_error(answer, prepared)
        elif answer.status != 200:
            await self._pass_on_unread(answer)
        elif prepared.arrival.route.is_streamed(
            prepared.arrival.request.fields, answer.content_type
        ):
            await self._pass_on_stream(answer, prepared)
        else:
            await self._pass_on_body(answer, prepared)

    async def _pass_on_unread(self, answer: aiohttp.ClientResponse, held: bytes = b"") -> None:
        await self._write(answer, held)
        async for chunk in answer.content.iter_any():
            await self._write(answer, chunk)

    async def _pass_on_error(self, answer: aiohttp.ClientResponse, prepared: Prepared) -> None:
        body = await answer.read()
        if not await self._retry(prepared, _decoder(answer)(body).decode(errors="replace")):
            await self._write(answer, body)

    async def _pass_on_body(self, answer: aiohttp.ClientResponse, prepared: Prepared) -> None:
        """A reply that is not streamed is held until it has been read: it may be an error."""
        decode, reader = _decoder(answer), ReplyReader(prepared.arrival.route.format)
        chunks: list[bytes] = []
        sent = 0
        async for chunk in answer.content.iter_any():
            # Some servers keep the connection alive with blanks ahead of the body. With a stated
            # length they are held too, since a second try's body would have another.
            if sent == len(chunks) and chunk.isspace() and answer.content_length is None:
                await self._write(answer, chunk)
                sent += 1
            chunks.append(chunk)
        with self._reading():
            await asyncio.to_thread(lambda: reader.read(decode(b"".join(chunks))))
        error = reader.assembler.error
        if not error or not await self._retry(prepared, json.dumps(error)):
            # Logging a large reply is slow and would hold up its bytes, so most leave first.
            *most, last = chunks[sent:] or [b""]
            for chunk in most:
                await self._write(answer, chunk)
            self._record_if_whole(prepared, reader)
            await self._write(answer, last)

    async def _pass_on_stream(self, answer: aiohttp.ClientResponse, prepared: Prepared) -> None:
        route = prepared.arrival.route
        decode, reader = _decoder(answer), ReplyReader(route.format, route.framing())
        seen = reader.assembler
        # A compressed stream cannot be cut between events, so no second try could follow it.
        if not _is_compressed(answer):
            held = await self._pass_on_opening(answer, route, reader)
            if seen.error and not seen.has_output:
                if not await self._retry(prepared, json.dumps(seen.error)):
                    await self._pass_on_unread(answer, held)
                return
            self._record_if_whole(prepared, reader)
            await self._write(answer, held)
        async for chunk in answer.content.iter_any():
            with self._reading():
                reader.feed(decode(chunk))
            self._record_if_whole(prepared, reader)
            await self._write(answer, chunk)
        with self._reading():
            reader.close()
        self._record_if_whole(prepared, reader)
        if seen.error:
            # It is too late for a retry, but the next request can be smaller.
            await self._shrink(prepared, json.dumps(seen.error))
        await self._write(answer, b"")

    async def _pass_on_opening(
        self, answer: aiohttp.ClientResponse, route: Route, reader: ReplyReader
    ) -> bytes:
        """Reads until output, an error or the end comes. Returns the bytes not yet passed on.

        An overflow can be reported after a stream's opening events. Those are passed on only
        whole, so that a second try's events can follow them.
        """
        # The reader frames its own copy. These frames decide which bytes may leave.
        framing, seen = route.framing(), reader.assembler
        follows_first_try = self._has_begun
        async for chunk in answer.content.iter_any():
            with self._reading():
                reader.feed(chunk)
            frames = framing.feed(chunk)
            if follows_first_try:
                frames = [frame for frame in frames if not opens_stream(route.format, frame)]
            events = b"".join(frame.raw for frame in frames)
            if seen.has_output or seen.error or seen.done:
                return events + framing.flush().raw
            if events:
                await self._write(answer, events)
        with self._reading():
            reader.close()
        return framing.flush().raw

    # Our copy

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A fault in reading our copy must not cost the host its answer."""
        try:
            yield
        except Exception as error:
            if not self._has_misread:
                self._notices.report_fault(self._scope, error, "the answer was passed on unread")
            self._has_misread = True

    def _record_if_whole(self, prepared: Prepared, reader: ReplyReader) -> None:
        """Called before the last bytes leave, so that the host's next request waits for it."""
        if reader.is_whole and not self._has_reply and not self._has_misread:
            self._has_reply = True
            self._recorder.start(prepared, reader)

    # A request that was too long

    async def _shrink(self, prepared: Prepared, error: str) -> Prepared | None:
        """If the error is an overflow, the engine learns from it and may make a smaller request."""
        overflow = None
        with self._reading():
            overflow = read_overflow(error)
        if not overflow:
            return None
        return await asyncio.to_thread(self._engine.shrink, prepared, overflow)

    async def _retry(self, prepared: Prepared, error: str) -> bool:
        """Returns whether the host got the answer to a smaller request in place of this error."""
        # Also after a second overflow, which teaches the limit for the next request.
        smaller = await self._shrink(prepared, error)
        if not smaller or self._has_retried:
            return False
        self._has_retried = True
        text = "the provider found the request too long; trying again with a smaller view"
        self._notices.tell(self._scope, text)
        async with await self._send(smaller) as answer:
            # The first try's status and headers cannot be taken back.
            if self._has_begun and (answer.status != 200 or _is_compressed(answer)):
                return False
            await self._pass_on(answer, smaller)
        return True

    # The host's side

    @property
    def _has_begun(self) -> bool:
        """Whether the host has had a status and headers."""
        return self._response.prepared

    async def _write(self, answer: aiohttp.ClientResponse, data: bytes) -> None:
        response = self._response
        if not self._has_begun:
            response.set_status(answer.status, answer.reason)
            response.headers.extend(_without(answer.headers.items()))
            # A second try's events would change the length.
            if answer.content_type == ServerSentEvents.media_type:
                response.headers.popall("Content-Length", None)
            if self._warning:
                response.headers["X-Unabridged-Warning"] = ascii(self._warning)[1:-1]
            await response.prepare(self._request)
        if data:
            await response.write(data)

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
