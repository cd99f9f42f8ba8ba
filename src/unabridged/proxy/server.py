"""The proxy's one route: check the caller, give the request its view, relay the answer."""

import asyncio
import json
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from unabridged.config import launches_folder
from unabridged.engine.loop import Engine
from unabridged.engine.turn import Turn
from unabridged.proxy.control import PREFIX, Control
from unabridged.proxy.relay import Relay, forwarded_headers
from unabridged.proxy.upstreams import Upstreams
from unabridged.wire import PROTOCOLS, find_route
from unabridged.wire.codings import TOO_LARGE, decode_request
from unabridged.wire.protocol import Protocol
from unabridged.wire.request import MAX_BODY_BYTES, HeldHistory, Refused, Unreadable

logger = logging.getLogger("unabridged")

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost", "[::1]")


class Proxy:
    def __init__(
        self,
        engine: Engine,
        upstreams: Upstreams,
        client: aiohttp.ClientSession,
        control: Control,
    ) -> None:
        self._engine, self._upstreams, self._client = engine, upstreams, client
        self._control = control

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route = find_route(request.raw_path)
        protocol = route[0] if route else _protocol_of(request)
        try:
            _check_caller(request)
            if request.path.startswith(PREFIX):
                return await self._control.handle(request)
            if not (target := self._upstreams.resolve(request.raw_path)):
                names = ", ".join(f"/{name}/" for name in self._upstreams.urls)
                raise Refused(f"no upstream serves this path; it must start with {names}", 404)
            upstream, url = target
            self._upstreams.requests += request.method == "POST"
            body = await _read_body(request)
            turn = None
            if route and request.method == "POST":
                headers = {name.lower(): value for name, value in request.headers.items()}
                turn = await asyncio.to_thread(self._prepare, *route, body, headers, target)
        except Refused as refusal:
            return _error(protocol, str(refusal), refusal.status)
        relay = Relay(self._engine, self._client, request, url, forwarded_headers(request), body)
        try:
            return await relay.run(turn)
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text can quote the URL, whose query can hold a key.
            cause = getattr(error, "strerror", None) or type(error).__name__
            logger.warning(message := f"no answer from {upstream}: {cause}")
            return _error(protocol, message, 502)

    def _prepare(
        self,
        protocol: Protocol,
        kind: str,
        body: bytes,
        headers: dict[str, str],
        target: tuple[str, str],
    ) -> Turn | None:
        try:
            body = decode_request(body, headers.get("content-encoding", "").strip().lower())
            return self._engine.prepare(protocol, body, headers, kind, *target)
        except Unreadable as reason:
            if not isinstance(reason, HeldHistory):
                logger.warning("a request could not be read, and went upstream whole: %s", reason)
            return None


def _check_caller(request: web.BaseRequest) -> None:
    """A web page can reach loopback, directly or through a name that it controls."""
    host = request.headers.get("Host", LOOPBACK).lower()
    name, _, port = host.rpartition(":")
    if "Origin" in request.headers or (name if port.isdigit() else host) not in _OWN_NAMES:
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


def _protocol_of(request: web.BaseRequest) -> Protocol:
    return PROTOCOLS["anthropic" if "anthropic-version" in request.headers else "chat"]


def _error(protocol: Protocol, message: str, status: int) -> web.Response:
    body = json.dumps(protocol.error_body(f"unabridged: {message}", status))
    return web.Response(status=status, text=body, content_type="application/json")


@asynccontextmanager
async def listening(engine: Engine, upstreams: Upstreams, port: int) -> AsyncIterator[Control]:
    """Serves on loopback. What it yields knows the address."""
    launches_folder().mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=launches_folder()) as folder:
        control = Control(engine, upstreams, Path(folder))
        async with _client() as client:
            server = web.Server(
                Proxy(engine, upstreams, client, control).handle,
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                max_field_size=2**16,
            )
            runner = web.ServerRunner(server, shutdown_timeout=1)
            await runner.setup()
            try:
                await web.TCPSite(runner, LOOPBACK, port).start()
                control.announce(f"http://{LOOPBACK}:{runner.addresses[0][1]}")
                yield control
            finally:
                await runner.cleanup()


def _client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A model can think for many minutes; giving up is the host's decision.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=2**16,
    )
