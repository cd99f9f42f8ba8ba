"""The HTTP client that reaches providers. It trusts and goes through whatever the hosts do."""

import functools
import logging
import os
import socket
import ssl
import sys
from contextlib import suppress
from typing import Any

import aiohttp
from yarl import URL

from unabridged.wire.proxy_variables import outbound_proxy

_CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")
_PROXY = "the proxy that HTTPS_PROXY, ALL_PROXY or HTTP_PROXY names"
_QUIET_SECONDS = 30


class NoWayOut(aiohttp.ClientError):
    """`strerror` gives the cause and the cure, and quotes no URL: one can hold a password."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = message


def open_client(*, decompress: bool = False) -> aiohttp.ClientSession:
    """Unless it is to `decompress`, it adds no header of its own."""
    unasked = () if decompress else ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
    trust = _LateContext(ssl.PROTOCOL_TLS_CLIENT)
    # Each look-up reads the whole environment, and on some systems resolves the name.
    proxy_of = functools.lru_cache(64)(_proxy_of)

    async def leave(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.update_proxy(proxy_of(request.url.origin()), None, None)
        try:
            return await send(request)
        except aiohttp.ClientConnectorCertificateError as error:
            raise NoWayOut(_not_trusted(error.certificate_error)) from None
        except aiohttp.ClientHttpProxyError as error:
            cure = "its user and password" if error.status == 407 else "it, or set NO_PROXY"
            raise NoWayOut(f"{_PROXY} answered {error.status}; check {cure}") from None
        except aiohttp.ClientConnectorError as error:
            if request.proxy and request.proxy.raw_host == error.host:
                raise NoWayOut(f"{_PROXY} cannot be reached; check it, or set NO_PROXY") from None
            raise

    return aiohttp.ClientSession(
        # A model can think for many minutes; giving up is the host's decision.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        connector=aiohttp.TCPConnector(limit=0, ssl=trust, socket_factory=_kept_alive),
        middlewares=[leave],
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=unasked,
        auto_decompress=decompress,
        max_field_size=2**16,
    )


def _proxy_of(origin: URL) -> URL | None:
    if not (given := outbound_proxy(str(origin))):
        return None
    with suppress(ValueError):
        if (proxy := URL(given)).scheme in ("http", "https") and proxy.host and proxy.port:
            return proxy
    raise NoWayOut(
        f"{_PROXY} is no HTTP proxy; write http://USER:PASSWORD@HOST:PORT, with any of "
        "/ ? # in the password percent-encoded (SOCKS is not supported)"
    )


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """While a model thinks no byte passes, and a firewall drops a connection that looks idle."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Each system has only some of these.
    for option in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        with suppress(AttributeError, OSError):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _QUIET_SECONDS)
    return opened


class _LateContext(ssl.SSLContext):
    """Certificates take long to read, so that waits for the first connection that needs them."""

    def wrap_bio(self, *given: Any, **named: Any) -> ssl.SSLObject:
        context, _ = _trust(*map(os.environ.get, _CERTIFICATE_VARIABLES))
        return context.wrap_bio(*given, **named)


@functools.cache
def _trust(*files: str | None) -> tuple[ssl.SSLContext, list[str]]:
    """The system's certificates with those of the files, and why any file was left out."""
    import truststore

    context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    if sys.platform == "linux":
        # There truststore only finds the system's file, and would read it at every connection.
        context = context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="a").context
        if "SSL_CERT_FILE" in os.environ:
            # OpenSSL has taken that file in place of the system's.
            with suppress(OSError):
                context.load_verify_locations(ssl.get_default_verify_paths().openssl_cafile)
    problems = []
    for variable, file in zip(_CERTIFICATE_VARIABLES, files, strict=True):
        try:
            if file:
                context.load_verify_locations(file)
        except OSError as error:
            cause = "it is no PEM file" if isinstance(error, ssl.SSLError) else error.strerror
            problems.append(f"{variable} names {file}, which cannot be read ({cause})")
            # Hosts go on without it too.
            logging.getLogger("unabridged").warning("%s; correct or unset it", problems[-1])
    return context, problems


def _not_trusted(error: Exception) -> str:
    _, problems = _trust(*map(os.environ.get, _CERTIFICATE_VARIABLES))
    cure = (
        "if your network has its own certificate authority, add that to the system's, or name "
        "its PEM file in NODE_EXTRA_CA_CERTS, and start unabridged again"
    )
    cause = f"its certificate is not trusted ({getattr(error, 'verify_message', error)})"
    return "; ".join([cause, *problems, cure])
