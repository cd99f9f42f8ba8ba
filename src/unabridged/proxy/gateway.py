"""The door for users on other machines. Each has a token, and a share of the replica."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from aiohttp import web

from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.scopes import Scopes
from unabridged.present.calls import on_own_thread
from unabridged.proxy import mcp
from unabridged.proxy.limits import Limits, Shares, Visit, refuse_past, to_the_end
from unabridged.proxy.metrics import Metrics
from unabridged.proxy.server import (
    Proxy,
    error_response,
    is_for_upstream,
    proxying,
    read_body,
    serving,
)
from unabridged.proxy.tokens import NOT_YET, Users
from unabridged.proxy.upstreams import Upstreams
from unabridged.service.state import PREFIX
from unabridged.store import Store, StoreError, open_store
from unabridged.wire.request import Refused

logger = logging.getLogger("unabridged")

_MOST_TOOL_BYTES, _MOST_HEADER_BYTES = 2**20, 2**16
_DRAINING_CHECK_SECONDS, _RETRY_SECONDS = 0.05, 0.5


class Gateway:
    def __init__(self, engine: Engine, scopes: Scopes, proxy: Proxy, limits: Limits) -> None:
        self._engine, self._scopes, self._proxy = engine, scopes, proxy
        self.users, self._shares = Users(engine.store), Shares(limits)
        self._metrics = Metrics(engine.totals, self._shares, self.users)
        proxy.on_prepared = self._metrics.preparing.observe
        self._is_draining = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Probes and scrapers have no token.
        if request.path == f"{PREFIX}health":
            response: web.StreamResponse = self._health(request)
        elif request.path == f"{PREFIX}metrics":
            response = self._metrics.page()
        else:
            response = await self._proxy.answering(request, self._answer)
            route = "model" if is_for_upstream(request) else "tools"
            self._metrics.requests.labels(route, response.status).inc()
            if "X-Unabridged-Warning" in response.headers:
                self._metrics.warnings.inc()
        if self._is_draining:
            response.force_close()
        return response

    def _health(self, request: web.BaseRequest) -> web.Response:
        """A replica stays ready without its database: requests go on, and all would be alike."""
        state = "draining" if self._is_draining else "ok" if self.users.were_read else "starting"
        return _health(request, state, has_database=self.users.is_current)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        user = await self.users.named_by(request.headers.get("X-Unabridged-Token", ""))
        if is_for_upstream(request):
            most, answer = self._shares.limits.body, self._proxy.forward
        elif request.path == f"{PREFIX}mcp":
            most, answer = _MOST_TOOL_BYTES, self._answer_a_tool
        else:
            raise Refused(f"a gateway serves only health, metrics and mcp under {PREFIX}", 404)
        if sum(len(name) + len(value) for name, value in request.raw_headers) > _MOST_HEADER_BYTES:
            raise Refused(f"the request's headers are larger than {_MOST_HEADER_BYTES} bytes", 431)
        refuse_past(most, request.content_length or 0)
        with self._shares.visit(replace(self._scopes.base, user=user), most) as visit:
            return await answer(request, visit)

    async def _answer_a_tool(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        mcp.check_method(request)
        share = self._shares.of_user[visit.scope.user]
        working = partial(self._shares.working, share)
        call = partial(mcp.call_tool, self._engine, self._scopes, visit.scope, request, working)
        visit.weigh(body := await read_body(request, visit))
        await self._proxy.recorders[visit.scope.user].wait()
        try:
            async with share.tool_calls:
                work = on_own_thread(lambda: mcp.answer(dict(json.loads(body)), call))
                answer = await to_the_end(asyncio.ensure_future(work))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Refused("not an MCP message", 400) from None
        return web.Response(status=202) if answer is None else web.json_response(answer)

    async def drain(self, site: web.BaseSite) -> None:
        self._is_draining = True
        await site.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._shares.limits.drain_seconds):
                while self._shares.requests:
                    await asyncio.sleep(_DRAINING_CHECK_SECONDS)


def _health(request: web.BaseRequest, state: str, *, has_database: bool) -> web.Response:
    is_ready, database = state == "ok", "up" if has_database else "down"
    answer = {"status": state, "alive": True, "ready": is_ready, "database": database}
    return web.json_response(answer, status=200 if is_ready or "alive" in request.query else 503)


async def store_once_up(
    place: Path | str, listener: socket.socket, ended: asyncio.Event
) -> Store | None:
    """Until the database answers, the replica is alive but not ready. None if it ends first."""

    async def not_yet(request: web.BaseRequest) -> web.StreamResponse:
        if request.path == f"{PREFIX}health":
            return _health(request, "starting", has_database=False)
        return error_response(request, NOT_YET, 503)

    told = ""
    # A copy, so that the port stays open for the replica itself.
    async with serving(not_yet, listener.dup()):
        while not ended.is_set():
            try:
                return await asyncio.to_thread(open_store, place)
            except StoreError as error:
                if error.cause != "unreachable":
                    raise
                if told != str(error):
                    logger.error("%s; waiting for it", told := str(error))
            await asyncio.sleep(_RETRY_SECONDS)
    return None


@asynccontextmanager
async def replica(
    engine: Engine, config: Config, upstreams: Upstreams, listener: socket.socket, limits: Limits
) -> AsyncIterator[None]:
    """Serves on `listener`, and drains at the end. `config` is the operator's."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(limits.threads))
    base = Scope("", "", config.without_project(), is_remote=True)
    scopes = Scopes(engine.store, engine.notices, base, many_hosts=False)
    upstreams.finds_local_proxies = False
    async with AsyncExitStack() as stack:
        proxy = await stack.enter_async_context(proxying(engine, scopes, upstreams))
        gateway = Gateway(engine, scopes, proxy, limits)
        stack.callback(asyncio.create_task(gateway.users.keep_fresh()).cancel)
        await gateway.users.read_again()
        site = await stack.enter_async_context(serving(gateway.handle, listener))
        stack.push_async_callback(gateway.drain, site)
        yield
