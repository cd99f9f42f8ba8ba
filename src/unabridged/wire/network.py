"""The way out of this machine."""

import functools
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Target:
    """Where a request goes."""

    upstream: str
    """The base URL without any key, so that it may be stored and shown."""
    url: str = field(repr=False)


NO_TARGET = Target("", "")
"""Of a request that its caller sends itself, or that is only replayed."""


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def outbound_proxy(url: str) -> str | None:
    """HTTPS_PROXY and its kin apply. aiohttp's own support would also send .netrc logins."""
    parts = urlsplit(url)
    return None if is_loopback(url) else _proxy_for(parts.scheme, parts.hostname or "")


# Each look-up reads the whole environment, and on some systems resolves the name.
@functools.lru_cache(64)
def _proxy_for(scheme: str, host: str) -> str | None:
    import urllib.request  # Slow to load, and most commands call nobody.

    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)
