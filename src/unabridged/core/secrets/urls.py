"""A URL as it may be stored and shown."""

import functools
import re

from unabridged.core.messages import digest


@functools.lru_cache(256)
def url_without_keys(url: str) -> str:
    """Some gateways take their key as a part of the path."""
    return re.sub(r"(?<=[^/]/)[^/]{20,}", lambda part: f"[{digest(part[0])[:8]}]", url)
