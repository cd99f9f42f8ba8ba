"""The fields that settings add to a request."""

import contextlib
import ipaddress
from urllib.parse import urlsplit

from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.engine.arrival import Arrival

# llama.cpp moves a cached span only if it has this many tokens; a label and a call have more.
_REUSED_SPAN = 16


def extra_fields(arrival: Arrival, settings: Settings) -> Json:
    request = arrival.request
    fields: Json = {}
    if settings.revises and arrival.route.kind == "turn":
        if settings.one_tool and request.tools:
            fields |= request.format.one_call_a_reply(request.fields)
        if settings.layout == "suffix" and _may_be_llama_cpp(arrival.target.url):
            fields["n_cache_reuse"] = request.fields.get("n_cache_reuse") or _REUSED_SPAN
    return fields


def _may_be_llama_cpp(url: str) -> bool:
    """Hosted providers refuse a field that they do not know."""
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return bool(host) and ("." not in host or host.endswith((".local", ".lan", ".internal")))
