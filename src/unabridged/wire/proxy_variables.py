"""The network proxy that the user's variables, or the system's settings, put before a provider."""

import os
import re
from urllib.parse import urlsplit

from unabridged.wire.network import covers, is_loopback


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
        if entry == "*" or covers(entry, host) or covers(entry.removesuffix(f":{port}"), host):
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
