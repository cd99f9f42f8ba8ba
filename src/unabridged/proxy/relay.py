"""Passing the answer to one request on, byte for byte, as it arrives.

A copy of a turn's reply is read on the way, for the log. An error is held back while the host has
had nothing of the reply itself: the engine may have another view to try (`engine/recovery.py`).
"""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.proxy.limits import Visit
from unabridged.proxy.recorder import Recorder
from unabridged.proxy.sending import CutShort, Headers, send
from unabridged.wire.codings import stream_decoder
from unabridged.wire.complaints import UNAUTHORIZED, Complaint, read_complaint
from unabridged.wire.framing import AwsEventStream, ServerSentEvents
from unabridged.wire.network import Target
from unabridged.wire.reply import ReplyReader, opens_stream
from unabridged.wire.routes import Route

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer")
) | {"transfer-encoding", "upgrade"}


class _Refusal(NamedTuple):
    complaint: Complaint
    answer: aiohttp.ClientResponse | None = None
    """None if the server closed the connection instead."""
    held: bytes = b""
    """What has been read of the answer, and not passed on."""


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
        visit: Visit,
        request: web.BaseRequest,
        target: Target,
        body: bytes,
    ) -> None:
        self._engine, self._scope, self._notices = engine, scope, engine.notices
        self._client, self._recorder, self._visit = client, recorder, visit
        self._request, self._url, self._body = request, URL(target.url, encoded=True), body
        self._sign = target.sign
        self._response = web.StreamResponse()
        self._has_opened = self._has_reply = self._has_misread = False
        self._warning = ""
        self._answers = AsyncExitStack()

    async def run(self, prepared: Prepared | None, warning: str) -> web.StreamResponse:
        """Leaving this, for whatever reason, closes the upstream request."""
        self._warning = warning
        try:
            async with self._answers:
                if prepared and (prepared.wants_reply or prepared.arrival.is_flattened):
                    await self._try_until_accepted(prepared)
                else:
                    await self._pass_on_unread(await self._send(prepared))
        except Exception as error:
            if not self._has_begun:
                raise
            self._break_off(error)
        finally:
            if prepared and not self._has_reply:
                # This stores nothing, so it needs no thread, for which a cancelled task can't wait.
                self._engine.end_without_reply(prepared)
        return self._response

    async def _try_until_accepted(self, own: Prepared) -> None:
        turn, refusals = own, []
        while refusal := await self._try(turn):
            refusals.append(refusal)
            if not (trial := await self._visit.run(self._engine.retry, turn, refusal.complaint)):
                return await self._give_up(own, turn, refusals[0], refusal)
            turn = trial
        return None

    async def _give_up(
        self, own: Prepared, turn: Prepared, first: _Refusal, last: _Refusal
    ) -> None:
        """The host gets the first answer, unless the last is one that it can do something about."""
        if last.answer and last.answer.status in UNAUTHORIZED:
            # Before the host hears of it, since it may renew its token and be back at once.
            await self._visit.run(self._engine.take_back, own)
            last = first if first.answer and first.answer.status in UNAUTHORIZED else last
        elif turn.is_called_for and last.complaint.cause == "passing":
            await self._keep(turn)
        else:
            last = first
        # A status that has been sent cannot be taken back.
        shown = first if self._has_begun else last
        if not shown.answer:
            raise CutShort
        await self._pass_on_unread(shown.answer, shown.held)

    async def _try(self, turn: Prepared) -> _Refusal | None:
        """None once the host has had the answer."""
        try:
            answer = await self._send(turn)
        except CutShort:
            return _Refusal(Complaint("size"))
        except aiohttp.ClientError:
            if not turn.tried:
                raise
            return _Refusal(Complaint("other"))
        if answer.status != 200:
            body = await answer.read()
            text = _decoder(answer)(body).decode(errors="replace")
            return _Refusal(self._complaint(turn, answer.status, text), answer, body)
        if turn.arrival.route.is_streamed(turn.arrival.request.fields, answer.content_type):
            return await self._pass_on_stream(answer, turn)
        return await self._pass_on_body(answer, turn)

    async def _send(self, prepared: Prepared | None) -> aiohttp.ClientResponse:
        headers, body = _forwarded_headers(self._request), self._body
        if prepared and prepared.is_changed:
            headers, body = _without(headers, "content-encoding"), prepared.body
        if prepared and prepared.tried:
            # It is another request, and its answer may have to follow plain bytes of the first.
            headers = _without(headers, "idempotency-key", "accept-encoding")
        if self._sign:
            headers = await asyncio.to_thread(self._sign, str(self._url), headers, body)
        answer = await send(self._client, self._request.method, self._url, headers, body)
        return await self._answers.enter_async_context(answer)

    async def _keep(self, turn: Prepared) -> Prepared:
        return turn if turn.is_stored else await self._visit.run(self._engine.keep, turn)

    # The answer

    async def _pass_on_unread(self, answer: aiohttp.ClientResponse, held: bytes = b"") -> None:
        await self._write(answer, held)
        async for chunk in answer.content.iter_any():
            await self._write(answer, chunk)

    async def _pass_on_body(
        self, answer: aiohttp.ClientResponse, turn: Prepared
    ) -> _Refusal | None:
        """A reply that is not streamed is held until it has been read: it may be an error."""
        decode, reader = _decoder(answer), ReplyReader(turn.arrival.request.format)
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
        if error := reader.assembler.error:
            return _Refusal(
                self._complaint(turn, None, json.dumps(error)), answer, b"".join(chunks[sent:])
            )
        turn = await self._keep(turn)
        # Logging a large reply is slow and would hold up its bytes, so most leave first.
        *most, last = chunks[sent:] or [b""]
        for chunk in most:
            await self._write(answer, chunk)
        await self._record_if_whole(turn, reader)
        await self._write(answer, last)
        return None

    async def _pass_on_stream(
        self, answer: aiohttp.ClientResponse, turn: Prepared
    ) -> _Refusal | None:
        route = turn.arrival.route
        decode, reader = _decoder(answer), ReplyReader(turn.arrival.request.format, route.framing())
        seen = reader.assembler
        # A compressed stream cannot be cut between events, so no second try could follow it.
        held = b"" if _is_compressed(answer) else await self._pass_on_opening(answer, route, reader)
        if seen.error and not seen.has_output:
            return _Refusal(self._complaint(turn, None, json.dumps(seen.error)), answer, held)
        turn = await self._keep(turn)
        await self._record_if_whole(turn, reader)
        await self._write(answer, held)
        async for chunk in answer.content.iter_any():
            with self._reading():
                reader.feed(decode(chunk))
            await self._record_if_whole(turn, reader)
            await self._write(answer, chunk)
        with self._reading():
            reader.close()
        await self._record_if_whole(turn, reader)
        if seen.error:
            # It is too late for another try, but the next request can be smaller.
            complaint = self._complaint(turn, None, json.dumps(seen.error))
            trial = await self._visit.run(self._engine.retry, turn, complaint)
            if trial and trial.is_called_for:
                await self._keep(trial)
        return None

    async def _pass_on_opening(
        self, answer: aiohttp.ClientResponse, route: Route, reader: ReplyReader
    ) -> bytes:
        """Reads until output, an error or the end comes. Returns the bytes not yet passed on.

        An error can follow a stream's opening events. Those are passed on only whole, so that a
        second try's events can follow them.
        """
        # The reader frames its own copy. These frames decide which bytes may leave.
        framing, seen = route.framing(), reader.assembler
        was_opened = self._has_opened
        async for chunk in answer.content.iter_any():
            with self._reading():
                reader.feed(chunk)
            frames = framing.feed(chunk)
            if was_opened:
                frames = [frame for frame in frames if not opens_stream(route.format, frame)]
            events = b"".join(frame.raw for frame in frames)
            if seen.has_output or seen.error or seen.done:
                return events + framing.flush().raw
            if events:
                self._has_opened |= any(opens_stream(route.format, frame) for frame in frames)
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

    async def _record_if_whole(self, prepared: Prepared, reader: ReplyReader) -> None:
        """Called before the last bytes leave, so that the host's next request waits for it."""
        is_read = reader.is_whole and not self._has_misread
        if is_read and prepared.wants_reply and not self._has_reply:
            self._has_reply = True
            await self._recorder.start(prepared, reader, self._visit)

    def _complaint(self, turn: Prepared, status: int | None, error: str) -> Complaint:
        with self._reading():
            return read_complaint(status, error, turn.arrival.request.fields)
        return Complaint("other")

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
            if answer.content_type in (ServerSentEvents.media_type, AwsEventStream.media_type):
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
