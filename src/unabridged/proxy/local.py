"""The door for programs on this machine. The system says whose they are."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Literal
from weakref import WeakKeyDictionary

from aiohttp import web

from unabridged.config.scope import LOCAL_USER, Scope
from unabridged.engine.engine import Engine
from unabridged.engine.scopes import Scopes
from unabridged.proxy import peers
from unabridged.proxy.control import Control
from unabridged.proxy.launch_folder import LaunchFolder, launch_folder, writing
from unabridged.proxy.lifecycle import Lifecycle
from unabridged.proxy.limits import Visit
from unabridged.proxy.server import Proxy, is_for_upstream, proxying, serving
from unabridged.proxy.upstreams import Upstreams
from unabridged.service.state import LOOPBACK, PREFIX
from unabridged.wire.request import Refused

_OWN_NAMES = (LOOPBACK, "localhost", "[::1]")

Others = Literal["refused", "apart", "unchecked"]
"""What becomes of other local users' requests. Those kept apart have stores of their own."""


class LocalDoor:
    def __init__(
        self, proxy: Proxy, base: Scope, control: Control, others: Others, life: Lifecycle | None
    ) -> None:
        self._proxy, self._base, self._control = proxy, base, control
        self._others, self._life = others, life
        self._users: WeakKeyDictionary[asyncio.Transport, str] = WeakKeyDictionary()
        proxy.on_route = self._note

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not self._life:
            return await self._proxy.answering(request, self._answer)
        with self._life.serving():
            response = await self._proxy.answering(request, self._answer)
        # So that the host's next request reaches our successor.
        if self._life.is_retired:
            response.force_close()
        return response

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        _check_caller(request)
        if self._life and request.path == f"{PREFIX}health":
            return await self._life.health(request)
        if is_for_upstream(request):
            scope = replace(self._base, user=await self._user(request.transport))
            return await self._proxy.forward(request, Visit(scope))
        # The service's token lasts, and a host could once have sent it to a squatter.
        if self._life:
            await self._user(request.transport)
        await self._proxy.recorders[self._base.user].wait()
        return await self._control.handle(request)

    async def _user(self, connection: asyncio.Transport | None) -> str:
        if self._others == "unchecked":
            return LOCAL_USER
        if not connection:
            raise Refused("the caller has hung up", 400)
        if connection not in self._users:
            ends = map(connection.get_extra_info, ("peername", "sockname"))
            self._users[connection] = await asyncio.to_thread(peers.user_of, *ends)
        if self._users[connection] != LOCAL_USER and self._others == "refused":
            raise Refused("only the user who started this proxy may call it", 403)
        return self._users[connection]

    def _note(self, host: str) -> None:
        self._control.launch.restore()
        if self._life and host:
            self._life.service.note_request(host)


def _check_caller(request: web.BaseRequest) -> None:
    """A web page can reach loopback, directly or through a name that it controls."""
    host = request.headers.get("Host", LOOPBACK).lower()
    name, _, port = host.rpartition(":")
    # A page's plain GET, as for an image, has no Origin. `none` means that no page asked.
    from_a_page = (
        "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none"
    )
    reached = request.get_extra_info("sockname", [LOOPBACK])[0]
    if from_a_page or (name if port.isdigit() else host) not in (*_OWN_NAMES, reached):
        raise Refused("only local programs may call this proxy, at 127.0.0.1 or localhost", 403)


@asynccontextmanager
async def listening(
    engine: Engine,
    scope: Scope,
    upstreams: Upstreams,
    port: int | socket.socket,
    *,
    private: bool = False,
    guests: bool = False,
    life: Lifecycle | None = None,
    launch: LaunchFolder | None = None,
) -> AsyncIterator[Control]:
    """Serves on loopback. What it yields knows the address. Only the service has a `life`.

    Other users are refused if it is `private`, and kept apart if it takes `guests`.
    """
    others: Others = "refused" if private else "apart" if guests else "unchecked"
    scopes = Scopes(engine.store, engine.notices, scope, many_hosts=bool(life))
    async with AsyncExitStack() as stack:
        with writing():
            launch = launch or stack.enter_context(launch_folder())
        control = Control(engine, scopes, upstreams, launch, life)
        proxy = await stack.enter_async_context(proxying(engine, scopes, upstreams))
        door = LocalDoor(proxy, scopes.base, control, others, life)
        listener = socket.create_server((LOOPBACK, port)) if isinstance(port, int) else port
        make_site = life.site_for if life else None
        site = await stack.enter_async_context(serving(door.handle, listener, make_site))
        with writing():
            control.announce(site.name)
        yield control
