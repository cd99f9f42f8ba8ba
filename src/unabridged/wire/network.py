"""The way out of this machine."""

import ipaddress
import os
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


def named_proxies() -> dict[str, str]:
    """By scheme, and under "no" the exemptions: from the variables, else the system's settings."""
    from urllib.request import getproxies  # Slow to load, and most commands call nobody.

    named = getproxies()
    # In urllib an empty `https_proxy` hides `HTTPS_PROXY`. To curl and most hosts, it is unset.
    for scheme in ("http", "https", "all", "no"):
        variable = f"{scheme}_proxy"
        if value := os.environ.get(variable) or os.environ.get(variable.upper()):
            named[scheme] = value
    return named


def is_exempt(host: str, port: int | None = None) -> bool:
    """Whether NO_PROXY, or the system's settings, say to reach it with no proxy."""
    from urllib.request import proxy_bypass

    for entry in re.findall(r"[^,\s]+", named_proxies().get("no", "").lower()):
        if entry == "*" or _covers(entry, host) or _covers(entry.removesuffix(f":{port}"), host):
            return True
    return bool(proxy_bypass(host))


def outbound_proxy(url: str) -> str | None:
    """What the variables say, read as the hosts do. aiohttp would also send .netrc logins."""
    if is_loopback(url):
        return None
    parts, named = urlsplit(url), named_proxies()
    # Most hosts do not read ALL_PROXY, so they work without the SOCKS proxy that it often names.
    general = "" if named.get("all", "").lower().startswith("socks") else named.get("all")
    proxy = (named.get(parts.scheme) or general or named.get("http") or "").strip()
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if not proxy or is_exempt(parts.hostname or "", port):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str) -> bool:
    """The entry is an address, a range of them, or a domain with all below it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    return f".{host}".endswith(f".{entry.lstrip('*.')}")
