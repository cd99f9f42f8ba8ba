"""Where calls of our own are allowed. A coding plan may ban them, and its key looks like any."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from unabridged.core.settings.table import Settings
from unabridged.dialects.providers import METERED
from unabridged.store import Store
from unabridged.store.events import Billing, BillingEvent
from unabridged.wire.clouds import AWS_URL, AZURE_URL, VERTEX_URL
from unabridged.wire.network import is_loopback

# Gemini's own API is paid by the token only with an API key.
_METERED_GEMINI = re.compile(r"https://generativelanguage\.googleapis\.com/[^?]*enerateContent")
# A service account's token opens with ya29.c.
_GOOGLE_LOGIN = re.compile(r"\bya29\.(?!c\.)")
_ROUTE = re.compile(r"/(?:messages|chat/completions|responses|models/[^/]+:\w+)$")
_KEY_HEADER = re.compile(r"^(?!x-unabridged-|idempotency-).*(?:auth|key|token|secret|cookie)")
# Some relays take their key as a part of the path.
_KEY_IN_PATH = re.compile(r"[^/]{20}")
# Each row is a header, or the model's name, and a sign of a subscription.
_SUBSCRIPTION = (
    ("authorization", r"sk-ant-oat|sk-sp-|\beyJ|\bgh[ou]_|\btid=|\bya29\."),
    ("x-api-key", r"sk-ant-oat|sk-sp-"),
    ("anthropic-beta", r"oauth"),
    ("chatgpt-account-id", r"."),
    ("copilot-integration-id", r"."),
    # Ollama takes no key, and relays these models to its own plan.
    ("model", r":(?:.*-)?cloud$"),
)

_SAY_YES = "if its terms allow other calls, set summarizer to session or to a model's name"
_UNDER_AUTO: dict[Billing, str] = {
    "metered": "the session's upstream is a known metered API",
    "local": "the session's upstream is a local server that takes no key",
    "login": f"the session uses a subscription; {_SAY_YES}",
    "google_login": "a Google account's login is never used for other calls; set summarizer_url",
    "keyed_local": f"a local server that takes a key may relay a coding plan; {_SAY_YES}",
    "unknown": f"the session's upstream is not a known metered API; {_SAY_YES}",
    "unseen": "no upstream is known for the session; set summarizer_url, or use the proxy",
}


class Permission(NamedTuple):
    models: tuple[str, ...]
    """Those that may be called, in order."""
    basis: str
    """off, named, session, or else the `Billing` that decided."""
    reason: str


def billing_of(url: str, headers: Mapping[str, str], model: str) -> Billing:
    """Header names are in lower case."""
    if not url:
        return "unseen"
    if any(map(_GOOGLE_LOGIN.search, (url, *headers.values()))):
        return "google_login"
    # A cloud sells no subscription, though its tokens look like one's.
    if any(cloud.match(url) for cloud in (AWS_URL, AZURE_URL, VERTEX_URL)):
        return "metered"
    signs = {**headers, "model": model}
    if any(re.search(sign, signs.get(name, "")) for name, sign in _SUBSCRIPTION):
        return "login"
    if _ROUTE.sub("", url.partition("?")[0]) in METERED:
        return "metered"
    if _METERED_GEMINI.match(url) and (headers.get("x-goog-api-key") or "key" in _query(url)):
        return "metered"
    if not is_loopback(url):
        return "unknown"
    return "keyed_local" if _has_key(url, headers) else "local"


def stored_billing(store: Store, session: str) -> Billing:
    """Of the session's latest turn. Unlike its credentials, any process can read this."""
    noted = store.events(session, BillingEvent)
    return noted[-1].billing if noted else "unseen"


def _query(url: str) -> set[str]:
    return set(parse_qs(urlsplit(url).query))


def _has_key(url: str, headers: Mapping[str, str]) -> bool:
    if _KEY_IN_PATH.search(_ROUTE.sub("", urlsplit(url).path)) or _query(url) - {"beta", "alt"}:
        return True
    values = (value for name, value in headers.items() if _KEY_HEADER.match(name))
    return any(value.strip().lower() not in ("", "bearer") for value in values)


def permission(settings: Settings, billing: Billing, session_model: str) -> Permission:
    """The one decision behind every call of ours, and behind what `status` says of them."""
    wanted = settings.summarizer
    if wanted == ("none",):
        return Permission((), "off", "summarizer is none; set it to auto, session or a model")
    if settings.summarizer_url:
        basis, reason = "named", "you named a server with summarizer_url"
    elif billing in ("unseen", "google_login"):
        return Permission((), billing, _UNDER_AUTO[billing])
    else:
        if billing not in ("metered", "local"):
            wanted = tuple(name for name in wanted if name != "auto")
        if set(wanted) <= {"auto"}:
            basis, reason = billing, _UNDER_AUTO[billing]
        elif "session" in wanted:
            basis, reason = "session", "you set summarizer to session"
        else:
            basis, reason = "named", "you named the model with summarizer"
    models = tuple(session_model if name in ("auto", "session") else name for name in wanted)
    return Permission(models, basis, reason)


def handover_route(settings: Settings, billing: Billing) -> str:
    """How the working model is asked for a handover: request, tool or off."""
    route = _wanted_route(settings, billing)
    # A request sends the whole view again, whatever its size.
    is_capped = settings.max_call_tokens or settings.max_pass_tokens
    return "tool" if route == "request" and is_capped else route


def _wanted_route(settings: Settings, billing: Billing) -> str:
    if settings.mode != "auto" or (settings.handover == "request" and billing == "unseen"):
        return "off"
    if settings.handover == "request" and billing == "google_login":
        return "tool"
    if settings.handover != "auto":
        return settings.handover
    if settings.summarizer == ("none",):
        return "off"
    # Naming another model, or another server, allows no call of the session's own.
    allowed = () if settings.summarizer_url else permission(settings, billing, "session").models
    return "request" if "session" in allowed else "tool"
