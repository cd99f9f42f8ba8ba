"""The proxy's way in. `Proxy.handle` takes every request through the same steps:

1. Check the caller, and find the upstream that the path names.
2. If the path is a route that we read, have the engine prepare the request, on a thread.
3. Relay it (`relay.py`), and the answer back. The reply is then logged (`recorder.py`).
"""

import asyncio
import json
import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from weakref import WeakSet

import aiohttp
from aiohttp import web

from unabridged.config import launches_folder
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.dialects.requests import origin
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.proxy import peers
from unabridged.proxy.control import PREFIX, Control
from unabridged.proxy.launch_folder import launch_folder
from unabridged.proxy.recorder import Recorder
from unabridged.proxy.relay import Relay, cause_of
from unabridged.proxy.upstreams import Upstreams
from unabridged.wire.codings import TOO_LARGE, decode_request
from unabridged.wire.network import Target
from unabridged.wire.outbound import open_client
from unabridged.wire.request import MAX_BODY_BYTES, HeldHistory, Refused, Unreadable
from unabridged.wire.routes import Route, error_format, find_route

logger = logging.getLogger("unabridged")
_http_logger = logger.getChild("http")

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost", "[::1]")
_IDLE_CHECK_SECONDS = 60

_Preparation = tuple[Prepared | None, str]
"""The prepared request, or None if it goes as it came, and a warning for the host."""


class Proxy:
    def __init__(
        self,
        engine: Engine,
        scope: Scope,
        upstreams: Upstreams,
        client: aiohttp.ClientSession,
        control: Control,
        private: bool,
    ) -> None:
        self._engine, self._upstreams, self._client = engine, upstreams, client
        self._scope = scope
        self._control, self._private = control, private
        self._own_connections: WeakSet[asyncio.Transport] = WeakSet()
        self.recorder = Recorder(engine)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            _check_caller(request)
            if request.path.startswith(PREFIX):
                await self.recorder.wait()
                return await self._control.handle(request)
            if self._private:
                await self._check_user(request.transport)
            return await self._forward(request)
        except Refused as refusal:
            return _error(request, str(refusal), refusal.status)
        except Exception as error:
            fault = self._engine.notices.report_fault(self._scope, error, "the request failed")
            return _error(request, fault, 500)

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (target := self._upstreams.resolve(request.raw_path)):
            names = ", ".join(f"/{name}/" for name in self._upstreams.urls)
            raise Refused(f"no upstream serves this path; it must start with {names}", 404)
        route = None
        if request.method == "POST":
            self._upstreams.requests += 1
            route = find_route(request.raw_path)
        body = await _read_body(request)
        prepared, warning = None, ""
        if route:
            prepared, warning = await self._prepare(request, route, body, target)
        relay = Relay(
            self._engine, self._scope, self._client, self.recorder, request, target.url, body
        )
        try:
            return await relay.run(prepared, warning)
        except (aiohttp.ClientError, TimeoutError) as error:
            message = f"no answer from {target.upstream}: {cause_of(error)}"
            self._engine.notices.tell(self._scope, message)
            return _error(request, message, 502)

    async def _check_user(self, connection: asyncio.Transport | None) -> None:
        if connection in self._own_connections:
            return
        ends = ("peername", "sockname")
        if not connection or not await asyncio.to_thread(
            peers.is_own, *map(connection.get_extra_info, ends)
        ):
            raise Refused("only the user who started this proxy may call it", 403)
        self._own_connections.add(connection)

    async def _prepare(
        self, request: web.BaseRequest, route: Route, body: bytes, target: Target
    ) -> _Preparation:
        self._control.launch.restore()
        headers = {name.lower(): value for name, value in request.headers.items()}
        # The host can be back before its last reply is in the log.
        await self.recorder.wait(origin(headers).session)
        work = asyncio.get_running_loop().run_in_executor(
            None, self._call_engine, route, body, headers, target
        )
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            # The host has hung up, but a thread cannot be stopped.
            work.add_done_callback(self._abandon)
            raise

    def _abandon(self, work: asyncio.Future[_Preparation]) -> None:
        """While a session waits for a reply, the host's retry cannot join it."""
        if not work.exception():
            prepared, _ = work.result()
            if prepared:
                self._engine.end_without_reply(prepared)

    def _call_engine(
        self, route: Route, body: bytes, headers: dict[str, str], target: Target
    ) -> _Preparation:
        try:
            body = decode_request(body, headers.get("content-encoding", "").strip().lower())
            prepared = self._engine.prepare(self._scope, route, body, headers, target)
            return prepared, prepared.warning
        except Refused:
            raise
        except Unreadable as reason:
            if not isinstance(reason, HeldHistory):
                text = f"a request could not be read, and went upstream whole: {reason}"
                self._engine.notices.tell(self._scope, text)
            return None, ""
        except Exception as error:
            return None, self._engine.notices.report_fault(
                self._scope, error, "the request went unchanged"
            )


def _check_caller(request: web.BaseRequest) -> None:
    """A web page can reach loopback, directly or through a name that it controls."""
    host = request.headers.get("Host", LOOPBACK).lower()
    name, _, port = host.rpartition(":")
    # A page's plain GET, as for an image, has no Origin. `none` means that no page asked.
    from_a_page = (
        "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none"
    )
    if from_a_page or (name if port.isdigit() else host) not in _OWN_NAMES:
        raise Refused("only local programs may call this proxy, at 127.0.0.1 or localhost", 403)
    if request.headers.get("Upgrade", "").lower() == "websocket":
        raise Refused("WebSockets are not supported; send the request over HTTP", 426)


async def _read_body(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise Refused(TOO_LARGE, 413)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise Refused(TOO_LARGE, 413)
    return b"".join(chunks)


def _error(request: web.BaseRequest, message: str, status: int) -> web.Response:
    format = error_format(request.raw_path, request.headers)
    body = json.dumps(format.error_body(f"unabridged: {message}", status))
    return web.Response(status=status, text=body, content_type="application/json")


@asynccontextmanager
async def listening(
    engine: Engine, scope: Scope, upstreams: Upstreams, port: int, *, private: bool = False
) -> AsyncIterator[Control]:
    """Serves on loopback; if `private`, this user alone. What it yields knows the address."""
    async with AsyncExitStack() as stack:
        # While a thread reads a long history, the loop waits this long each time it wants to run.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.001)
        with _writing():
            control = Control(engine, scope, upstreams, stack.enter_context(launch_folder()))
        client = await stack.enter_async_context(open_client())
        _http_logger.addFilter(_without_the_request)
        proxy = Proxy(engine, scope, upstreams, client, control, private)
        # So that a call in flight is counted, and the last reply logged, before the store closes.
        stack.push_async_callback(asyncio.to_thread, engine.jobs.close)
        stack.push_async_callback(proxy.recorder.wait)
        stack.callback(asyncio.create_task(_release_idle_sessions(engine)).cancel)
        server = web.Server(
            proxy.handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_http_logger,
            max_field_size=2**16,
        )
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, port).start()
        with _writing():
            control.announce(f"http://{LOOPBACK}:{runner.addresses[0][1]}")
        yield control


async def _release_idle_sessions(engine: Engine) -> None:
    while True:
        await asyncio.sleep(_IDLE_CHECK_SECONDS)
        await asyncio.to_thread(engine.release_idle_sessions)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlainError(f"cannot write in {launches_folder()}: {error.strerror}") from None


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line that it could not parse, which can hold a key."""
    if record.exc_info and record.exc_info[0]:
        record.msg = f"an HTTP request could not be served: {record.exc_info[0].__name__}"
        record.args = record.exc_info = None
    return True
