"""Which models may be called for a session, and with whose credentials."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.summarize.spending import Billing, billing_of, permission
from unabridged.wire.protocol import Protocol

KEY_VARIABLE = "UNABRIDGED_SUMMARIZER_KEY"

# Credentials, a gateway's own among them, and what says whose account and which API they are for.
_PASSED_ON = re.compile(
    r"auth|api-?key|^openai-(?:organization|project)$"
    r"|^anthropic-(?:version|workspace-id|user-profile-id)$"
)
# Where the session's text may be processed and kept: Anthropic's region, OpenRouter's routing.
_ROUTING = ("inference_geo", "provider")


@dataclass(frozen=True)
class Endpoint:
    protocol: str
    url: str = field(repr=False)
    model: str
    headers: Mapping[str, str] = field(repr=False)
    output_key: str = ""
    """The name under which the host itself limits output, which the server is known to take."""
    routing: Json = field(default_factory=dict)
    billing: Billing = "unknown"

    @property
    def server(self) -> str:
        return urlsplit(self.url).netloc


def hosts_endpoint(
    protocol: Protocol, url: str, model: str, headers: Mapping[str, str], fields: Json
) -> Endpoint:
    """The way that the host reaches its model. `chain` says whether we may take it."""
    passed = {
        name: value
        for name, value in headers.items()
        if _PASSED_ON.search(name) and "proxy" not in name
    }
    output_key = next((key for key in protocol.output_limit_keys if key in fields), "")
    routing = {key: fields[key] for key in _ROUTING if key in fields}
    return Endpoint(
        protocol.name, url, model, passed, output_key, routing, billing_of(url, headers, model)
    )


def chain(settings: Settings, host: Endpoint | None, session_model: str) -> list[Endpoint]:
    """The models to try, in order. The host's credentials never go to `summarizer_url`."""
    billing = host.billing if host else "unseen"
    own = host.model if host and not settings.summarizer_url else session_model or "default"
    models = permission(settings, billing, own).models
    if settings.summarizer_url:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        headers = {"authorization": f"Bearer {key}"} if key else {}
        url = f"{settings.summarizer_url.rstrip('/')}/chat/completions"
        host = Endpoint("chat", url, "", headers)
    return [replace(host, model=name) for name in models] if host else []
