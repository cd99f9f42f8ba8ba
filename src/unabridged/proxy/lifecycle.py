"""How the service shows who it is, and how it ends. `service/process.py` is the other side."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from unabridged.service import Service, ServiceError
from unabridged.service.certificate import has_certificate, write_trusted
from unabridged.service.process import version_of
from unabridged.service.standby import Standby
from unabridged.wire.request import Refused

_CHECK_SECONDS = 2
_TRUST_CHECK_SECONDS = 600
_DRAINING_CHECK_SECONDS = 0.05
_TLS_HANDSHAKE = b"\x16"
_FIRST_BYTE_SECONDS = 60


class EitherWaySite(web.BaseSite):
    """Takes plain HTTP and TLS on one socket. The first byte tells them apart."""

    def __init__(self, runner: web.BaseRunner, listener: socket.socket, tls: ssl.SSLContext | None):
        super().__init__(runner)
        self._listener, self._tls, self._loop = listener, tls, asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def name(self) -> str:
        return "http://{}:{}".format(*self._listener.getsockname())

    async def start(self) -> None:
        await super().start()
        self._listener.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())

    async def stop(self) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        await super().stop()

    async def _accept(self) -> None:
        while True:
            try:
                link, _ = await self._loop.sock_accept(self._listener)
            except OSError:
                # Out of descriptors, most likely.
                await asyncio.sleep(1)
            else:
                self._tasks.add(task := asyncio.create_task(self._admit(link)))
                task.add_done_callback(self._tasks.discard)

    async def _admit(self, link: socket.socket) -> None:
        assert self._runner.server
        try:
            tls = self._tls if self._tls and await self._peek(link) == _TLS_HANDSHAKE else None
            await self._loop.connect_accepted_socket(self._runner.server, link, ssl=tls)
        except OSError:
            link.close()

    async def _peek(self, link: socket.socket) -> bytes:
        self._loop.add_reader(link, (has_spoken := asyncio.Event()).set)
        try:
            await asyncio.wait_for(has_spoken.wait(), _FIRST_BYTE_SECONDS)
        finally:
            self._loop.remove_reader(link)
        return link.recv(1, socket.MSG_PEEK)


class Lifecycle:
    def __init__(self, service: Service, version: str, listener: socket.socket) -> None:
        self.service, self._version, self._listener = service, version, listener
        self._standby = Standby(service, listener)
        self.is_retired = self._is_stopped = False
        self._in_flight = 0
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()

    def site_for(self, runner: web.BaseRunner) -> web.BaseSite:
        tls = None
        if has_certificate(self.service):
            try:
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_cert_chain(self.service.key_file)
            except OSError as error:
                raise ServiceError(f"{self.service.key_file} cannot be used: {error}") from None
        self._site = EitherWaySite(runner, self._listener, tls)
        return self._site

    @contextmanager
    def serving(self) -> Iterator[None]:
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    async def health(self, request: web.BaseRequest) -> web.Response:
        """It needs no token, since the caller does not yet know whom it would be giving it to."""
        answer: dict[str, object] = {"status": "ok"}
        if request.body_exists:
            try:
                challenge = (asked := await request.json())["challenge"]
            except (ValueError, TypeError, KeyError, web.HTTPException):
                raise Refused("not a challenge", 400) from None
            # It spares a plugin the start of a Python at each prompt.
            if asked.get("check_version"):
                answer["outdated"] = (
                    await asyncio.to_thread(version_of, self.service) != self._version
                )
            # Whoever took the port after us could pass a challenge on by an old connection.
            if self.is_retired and request.transport:
                request.transport.abort()
            answer |= {"proof": self.service.proof(challenge), "version": self._version}
        return web.json_response(answer)

    async def retire(self, version: str) -> None:
        """Hands the port on. A caller who names another version meant our predecessor."""
        if version == self._version and not self.is_retired:
            self.is_retired = True
            await self._site.stop()
            self._standby.hand_over()
            self._listener.close()
            self._woken.set()

    def stop(self, waiting: asyncio.Transport | None = None) -> None:
        if waiting:
            # This copy is never closed, so the caller's connection ends just when the process does.
            waiting.get_extra_info("socket").dup().detach()
        self._is_stopped = True
        self._loop.call_soon_threadsafe(self._woken.set)

    async def until_ended(self) -> None:
        following = asyncio.create_task(self._follow_the_systems_trust())
        try:
            await self._watch()
        finally:
            following.cancel()
            self._standby.dismiss()

    async def _follow_the_systems_trust(self) -> None:
        while has_certificate(self.service):
            # On a full disk the last copy serves.
            with suppress(ServiceError):
                await asyncio.to_thread(write_trusted, self.service)
            await asyncio.sleep(_TRUST_CHECK_SECONDS)

    async def _watch(self) -> None:
        # With its state deleted or replaced, nobody could find the service to stop it.
        while self.service.is_set_up and not self._is_stopped:
            if not self.is_retired:
                self._standby.keep()
            elif not self._in_flight:
                return
            self._woken.clear()
            with suppress(TimeoutError):
                seconds = _DRAINING_CHECK_SECONDS if self.is_retired else _CHECK_SECONDS
                await asyncio.wait_for(self._woken.wait(), seconds)
