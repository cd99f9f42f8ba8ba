"""How the service shows who it is, and how it ends. `service/process.py` is the other side."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from unabridged.service import Service
from unabridged.service.process import version_of
from unabridged.wire.request import Refused

_CHECK_SECONDS = 2
_DRAINING_CHECK_SECONDS = 0.05


class Lifecycle:
    def __init__(self, service: Service, version: str) -> None:
        self.service, self._version = service, version
        self.site: web.BaseSite | None = None
        self.is_retired = self._is_stopped = False
        self._in_flight = 0
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()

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
        """Frees the port. A caller who names another version meant our predecessor."""
        if self.site and version == self._version and not self.is_retired:
            self.is_retired = True
            await self.site.stop()
            self._woken.set()

    def stop(self, waiting: asyncio.Transport | None = None) -> None:
        if waiting:
            # This copy is never closed, so the caller's connection ends just when the process does.
            waiting.get_extra_info("socket").dup().detach()
        self._is_stopped = True
        self._loop.call_soon_threadsafe(self._woken.set)

    async def until_ended(self) -> None:
        # With its state deleted or replaced, nobody could find the service to stop it.
        while self.service.is_set_up and not self._is_stopped:
            if self.is_retired and not self._in_flight:
                return
            self._woken.clear()
            with suppress(TimeoutError):
                seconds = _DRAINING_CHECK_SECONDS if self.is_retired else _CHECK_SECONDS
                await asyncio.wait_for(self._woken.wait(), seconds)
