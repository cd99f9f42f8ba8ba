"""Where a request goes, and whether that is on this machine."""

import ipaddress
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
    return any(covers(each, host) for each in ("localhost", "127.0.0.0/8", "::1", "0.0.0.0"))


def covers(entry: str, host: str) -> bool:
    """The entry is an address, a range of them, or a domain with all below it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    return f".{host}".endswith(f".{entry.lstrip('*.')}")
