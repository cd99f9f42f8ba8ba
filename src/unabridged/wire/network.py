"""The way out of this machine."""

import ipaddress
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

Sign = Callable[[str, Iterable[tuple[str, str]], bytes], list[tuple[str, str]]]
"""Gives the headers to send, from a URL, the caller's headers and a body. It may block."""


@dataclass(frozen=True)
class Target:
    """Where a request goes."""

    upstream: str
    """The base URL without any key, so that it may be stored and shown."""
    url: str = field(repr=False)
    sign: Sign | None = field(default=None, repr=False)
    """Set where the caller's own signature would not hold."""


NO_TARGET = Target("", "")
"""Of a request that its caller sends itself, or that is only replayed."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return any(_covers(each, host) for each in ("localhost", "127.0.0.0/8", "::1", "0.0.0.0"))


def outbound_proxy(url: str) -> str | None:
    """What the variables say, read as the hosts do. aiohttp would also send .netrc logins."""
    if is_loopback(url):
        return None
    import urllib.request  # Slow to load, and most commands call nobody.

    parts, named = urlsplit(url), urllib.request.getproxies()
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    for entry in re.findall(r"[^,\s]+", named.get("no", "").lower()):
        if entry == "*" or _covers(entry, host) or _covers(entry.removesuffix(f":{port}"), host):
            return None
    # Most hosts do not read ALL_PROXY, so they work without the SOCKS proxy that it often names.
    general = "" if named.get("all", "").lower().startswith("socks") else named.get("all")
    proxy = (named.get(parts.scheme) or general or named.get("http") or "").strip()
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str) -> bool:
    """The entry is an address, a range of them, or a domain with all below it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    return f".{host}".endswith(f".{entry.lstrip('*.')}")
