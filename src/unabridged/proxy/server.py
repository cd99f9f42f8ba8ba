"""The proxy's way in. Every request takes the same steps:

1. A door says who is calling, as a `Visit`: `local.py` for this machine, or `gateway.py`.
2. `Proxy.forward` finds the upstream that the path names.
3. If the path is a route that we read, the engine prepares the request, on a thread.
4. It is relayed (`relay.py`), and the answer back. The reply is then logged (`recorder.py`).
"""

import asyncio
import io
import logging
import os
import socket
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

import aiohttp
from aiohttp import web

from unabridged.config.scope import Scope
from unabridged.dialects.requests import origin
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.engine.scopes import Scopes
from unabridged.proxy.limits import Visit, to_the_end
from unabridged.proxy.recorder import Recorder
from unabridged.proxy.relay import Relay, cause_of
from unabridged.proxy.signing import CannotSign, Login, is_lent_for, signature_of
from unabridged.proxy.upstreams import MANAGED, Upstreams
from unabridged.service.state import PREFIX
from unabridged.wire import clouds
from unabridged.wire.codings import TOO_LARGE, decode_request
from unabridged.wire.logins import for_login
from unabridged.wire.network import Target
from unabridged.wire.outbound import open_client
from unabridged.wire.request import MAX_BODY_BYTES, HeldHistory, Refused, Unreadable
from unabridged.wire.routes import Route, error_format, find_route

logger = logging.getLogger("unabridged")
_http_logger = logger.getChild("http")

_IDLE_CHECK_SECONDS = 60
_UNMANAGED = (
    "Bedrock's Converse API, and models other than Claude, are relayed but not managed or stored"
)

_Preparation = tuple[Prepared | None, str]
"""The prepared request, or None if it goes as it came, and a warning for the host."""


_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_SiteMaker = Callable[[web.BaseRunner], web.BaseSite]


class Proxy:
    def __init__(
        self, engine: Engine, scopes: Scopes, upstreams: Upstreams, client: aiohttp.ClientSession
    ) -> None:
        self._engine, self._scopes = engine, scopes
        self._upstreams, self._client = upstreams, client
        self.recorders: defaultdict[str, Recorder] = defaultdict(partial(Recorder, engine))
        """By user, so that none waits for another's reply."""
        self.on_route: Callable[[str], None] = lambda host: None
        """Hears of each request to a route that we read."""
        self.on_prepared: Callable[[float], None] = lambda seconds: None

    async def answering(self, request: web.BaseRequest, answer: _Handler) -> web.StreamResponse:
        """Whatever `answer` raises becomes an error in the caller's protocol."""
        try:
            return await answer(request)
        except Refused as refusal:
            return error_response(request, str(refusal), refusal.status)
        except CannotSign as reason:
            return error_response(request, str(reason), 403)
        except Exception as error:
            scope = self._scopes.base
            fault = self._engine.notices.report_fault(scope, error, "the request failed")
            return error_response(request, fault, 500)

    async def forward(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise Refused("WebSockets are not supported; send the request over HTTP", 426)
        path = request.raw_path.removeprefix(MANAGED)
        if not (target := self._upstreams.resolve(path)):
            raise Refused(f"no upstream serves this path; {self._upstreams.expected()}", 404)
        headers = {name.lower(): value for name, value in request.headers.items()}
        target, route = for_login(target, headers), None
        if request.method == "POST":
            self._upstreams.requests += 1
            route = find_route(path) if path == request.raw_path else None
        if route:
            self.on_route(origin(headers).host)
        body, scope = await read_body(request, visit), visit.scope
        target = await self._signed_again(request, scope, target, headers, body)
        if clouds.is_unmanaged_on_bedrock(path, body):
            route, told = None, await asyncio.to_thread(self._scopes.of_headers, scope, headers)
            self._engine.notices.tell_once(told, _UNMANAGED, target.upstream)
        prepared, warning = None, ""
        if route:
            started = time.monotonic()
            prepared, warning = await self._prepare(visit, route, body, headers, target)
            self.on_prepared(time.monotonic() - started)
        if scope.is_remote:
            # Only what became of the request. The cause can say where the database is.
            warning = warning.rpartition("; ")[2]
        if prepared:
            scope = prepared.scope
        else:
            scope = await asyncio.to_thread(self._scopes.of_headers, scope, headers)
        recorder = self.recorders[scope.user]
        relay = Relay(self._engine, scope, self._client, recorder, visit, request, target, body)
        try:
            return await relay.run(prepared, warning)
        except (aiohttp.ClientError, TimeoutError) as error:
            message = f"no answer from {target.upstream}: {cause_of(error)}"
            self._engine.notices.tell(scope, message)
            return error_response(request, message, 502)

    async def log_last_replies(self) -> None:
        await asyncio.gather(*(each.wait() for each in self.recorders.values()))

    async def _signed_again(
        self,
        request: web.BaseRequest,
        scope: Scope,
        target: Target,
        headers: dict[str, str],
        body: bytes,
    ) -> Target:
        login, rest = self._upstreams.lender(request.raw_path.removeprefix(MANAGED))
        given = signature_of(request.method, headers)
        if not given or (login and not is_lent_for(request.method, rest)):
            return target
        if scope.is_remote:
            raise CannotSign("a gateway signs nothing for AWS; use a Bedrock API key")
        if not login:
            login, url = Login.of(os.environ), f"http://{request.host}{request.raw_path}"
            if not await asyncio.to_thread(login.has_made, given, url, headers, body):
                raise CannotSign(
                    "this request was not signed with the proxy's own AWS credentials. Give both "
                    "the same ones, as with `aws configure export-credentials --format env`"
                )
        if named := clouds.AWS_URL.match(target.url):
            given = given._replace(region=named["region"])
        return replace(target, sign=partial(login.sign, given))

    async def _prepare(
        self, visit: Visit, route: Route, body: bytes, headers: dict[str, str], target: Target
    ) -> _Preparation:
        # The host can be back before its last reply is in the log.
        await self.recorders[visit.scope.user].wait(origin(headers).session)
        async with visit.thread:
            work = asyncio.get_running_loop().run_in_executor(
                None, self._call_engine, visit, route, body, headers, target
            )
            return await to_the_end(work, self._abandon)

    def _abandon(self, work: asyncio.Future[_Preparation]) -> None:
        """While a session waits for a reply, the host's retry cannot join it."""
        if not work.exception():
            prepared, _ = work.result()
            if prepared:
                self._engine.end_without_reply(prepared)

    def _call_engine(
        self, visit: Visit, route: Route, body: bytes, headers: dict[str, str], target: Target
    ) -> _Preparation:
        scope, coding = visit.scope, headers.get("content-encoding", "").strip().lower()
        try:
            body = decode_request(body, coding, partial(visit.hold, "decompressed"))
            weight = visit.weigh(body)
            inner = clouds.unwrapped(body) if route.is_wrapped else body
            if route.is_wrapped:
                weight = visit.weigh(inner)
            with visit.in_turn():
                prepared = self._engine.prepare(scope, route, inner, headers, target, weight)
            if route.is_wrapped and prepared.is_changed:
                prepared = replace(prepared, body=clouds.wrapped(prepared.body, body))
            return prepared, prepared.warning
        except Refused:
            raise
        except Unreadable as reason:
            if not isinstance(reason, HeldHistory) and not route.is_wrapped:
                text = f"a request could not be read, and went upstream whole: {reason}"
                self._engine.notices.tell(self._scopes.of_headers(scope, headers), text)
            return None, ""
        except Exception as error:
            return None, self._engine.notices.report_fault(
                self._scopes.of_headers(scope, headers), error, "the request went unchanged"
            )


def is_for_upstream(request: web.BaseRequest) -> bool:
    return request.raw_path.startswith(f"{MANAGED}/") or not request.path.startswith(PREFIX)


async def read_body(request: web.BaseRequest, visit: Visit) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise Refused(TOO_LARGE, 413)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    body = io.BytesIO()
    try:
        async with asyncio.timeout(visit.upload_seconds):
            async for chunk in request.content.iter_any():
                visit.hold("sent", body.write(chunk))
                if body.tell() > MAX_BODY_BYTES:
                    raise Refused(TOO_LARGE, 413)
    except TimeoutError:
        raise Refused(f"the body did not arrive in {visit.upload_seconds} seconds", 408) from None
    return body.getvalue()


def error_response(request: web.BaseRequest, message: str, status: int) -> web.Response:
    format = error_format(request.raw_path, request.headers)
    body = format.error_body(message := f"unabridged: {message}", status)
    if clouds.BEDROCK_PATH.search(request.raw_path):
        # AWS's clients read this, and Anthropic's the rest.
        body["message"] = message
    headers = {"Retry-After": "1"} if status in (429, 503) else {}
    return web.json_response(body, status=status, headers=headers)


@asynccontextmanager
async def proxying(engine: Engine, scopes: Scopes, upstreams: Upstreams) -> AsyncIterator[Proxy]:
    engine.scope_of = scopes.of_request
    async with AsyncExitStack() as stack:
        # While a thread reads a long history, the loop waits this long each time it wants to run.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.001)
        proxy = Proxy(engine, scopes, upstreams, await stack.enter_async_context(open_client()))
        # So that a call in flight is counted, and the last reply logged, before the store closes.
        stack.push_async_callback(asyncio.to_thread, engine.close)
        stack.push_async_callback(proxy.log_last_replies)
        stack.callback(asyncio.create_task(_release_idle_sessions(engine)).cancel)
        yield proxy


@asynccontextmanager
async def serving(
    handle: _Handler, listener: socket.socket, make_site: _SiteMaker | None = None
) -> AsyncIterator[web.BaseSite]:
    _http_logger.addFilter(_without_the_request)
    server = web.Server(
        handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=_http_logger,
        max_field_size=2**16,
    )
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        site = (
            make_site(runner)
            if make_site
            else web.SockSite(runner, listener, backlog=socket.SOMAXCONN)
        )
        await site.start()
        yield site
    finally:
        await runner.cleanup()


async def _release_idle_sessions(engine: Engine) -> None:
    while True:
        await asyncio.sleep(_IDLE_CHECK_SECONDS)
        await asyncio.to_thread(engine.release_idle_sessions)


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line that it could not parse, which can hold a key."""
    if record.exc_info and record.exc_info[0]:
        record.msg = f"an HTTP request could not be served: {record.exc_info[0].__name__}"
        record.args = record.exc_info = None
    return True
