"""URLs, which can hold keys."""

import functools
import re
from urllib.parse import urlsplit

from unabridged.core.errors import PlainError
from unabridged.core.model.messages import stable_hash


@functools.lru_cache(256)
def url_without_keys(url: str) -> str:
    """As it may be stored and shown. Some gateways take their key as a part of the path."""
    return re.sub(r"(?<=[^/]/)[^/]{20,}", lambda part: f"[{stable_hash(part[0])[:8]}]", url)


def checked_upstream(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.netloc:
        # The text is not repeated: it may hold a key.
        raise PlainError(
            "an upstream takes an http or https URL with no login or query, "
            "such as https://api.anthropic.com"
        )
    return url.rstrip("/")
