"""A URL as it may be stored and shown."""

import functools
import re

from unabridged.core.model.messages import stable_hash


@functools.lru_cache(256)
def url_without_keys(url: str) -> str:
    """Some gateways take their key as a part of the path."""
    return re.sub(r"(?<=[^/]/)[^/]{20,}", lambda part: f"[{stable_hash(part[0])[:8]}]", url)
