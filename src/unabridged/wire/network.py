"""The way out of this machine."""

import urllib.request
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def outbound_proxy(url: str) -> str | None:
    """HTTPS_PROXY and its kin apply. aiohttp's own support would also send .netrc logins."""
    parts = urlsplit(url)
    if is_loopback(url) or urllib.request.proxy_bypass(parts.hostname or ""):
        return None
    return urllib.request.getproxies().get(parts.scheme)
