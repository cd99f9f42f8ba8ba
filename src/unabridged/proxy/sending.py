"""Getting a request to the upstream, again if the server cannot have read it.

A server closes an idle connection whenever it likes, also just as we use it. Its system then
resets the connection, as it does whenever bytes are left unread. A server that has read the whole
request ends the connection cleanly, and may have served it.
"""

import asyncio
import errno
import socket
import sys
import time
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

Headers = list[tuple[str, str]]

_MOST_SENDS = 4
_RESETS = (errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE)
# One round trip. A reset that comes later may have ended a call in progress.
_PROMPT_SECONDS = _RESET_WAIT_SECONDS = 0.25
_TLS_FAREWELL_BYTES = 100
# A smaller body arrives at once, so on a new connection a reset does not show that it went unread.
_LARGE_BYTES = 2**16

_used: WeakSet[asyncio.Transport] = WeakSet()


class CutShort(aiohttp.ClientConnectionError):
    """The server keeps closing the connection during the upload."""

    strerror = "the connection was closed during the upload"


async def send(
    client: aiohttp.ClientSession, method: str, url: URL, headers: Headers, body: bytes
) -> aiohttp.ClientResponse:
    new_connections = 0
    for _ in range(_MOST_SENDS):
        upload = _Upload(body)
        try:
            return await client.request(
                method,
                url,
                headers=headers,
                data=upload if body else None,
                allow_redirects=False,
            )
        except aiohttp.ClientConnectionError as error:
            is_telling = upload.was_kept_alive or len(body) > _LARGE_BYTES
            if not is_telling or not await upload.was_left_unread(error):
                raise
            # Once may be the network's fault.
            if not upload.was_kept_alive and (new_connections := new_connections + 1) == 2:
                break
        finally:
            upload.release()
    raise CutShort


class _Upload(aiohttp.BytesPayload):
    was_kept_alive = _is_encrypted = False
    _socket: socket.socket | None = None
    _written_at: float | None = None

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        if transport := getattr(writer, "transport", None):
            self.was_kept_alive = transport in _used
            _used.add(transport)
            self._is_encrypted = bool(transport.get_extra_info("ssl_object"))
            # A copy outlives the transport, and so learns of a reset that follows a clean end.
            self._socket = transport.get_extra_info("socket").dup()
        await super().write_with_length(writer, content_length)
        self._written_at = time.monotonic()

    async def was_left_unread(self, error: Exception) -> bool:
        if not self._socket or self._written_at is None:
            return bool(self._socket)
        if time.monotonic() - self._written_at > _PROMPT_SECONDS:
            return False
        if getattr(error, "errno", None) in _RESETS:
            return True
        if self._is_encrypted:
            # TLS answers a clean end with a few bytes, which bring a reset in any case.
            return _unacknowledged(self._socket) > _TLS_FAREWELL_BYTES
        await asyncio.sleep(_RESET_WAIT_SECONDS)
        return self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in _RESETS

    def release(self) -> None:
        if self._socket:
            self._socket.close()


def _unacknowledged(connection: socket.socket) -> int:
    """How many of our bytes the server's system never took. Only Linux says."""
    if sys.platform != "linux":
        return 0
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
