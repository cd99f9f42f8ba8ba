"""Which models may be called for a session, and with whose credentials."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from unabridged.core.model.messages import Json
from unabridged.core.secrets import MASK, mask_secrets
from unabridged.core.settings.table import Settings
from unabridged.store.events import Billing
from unabridged.summarize.spending import billing_of, permission
from unabridged.wire.format import Format
from unabridged.wire.framing import Framing
from unabridged.wire.network import Sign
from unabridged.wire.routes import Route, turn_route

KEY_VARIABLE = "UNABRIDGED_SUMMARIZER_KEY"

# What belongs to one connection or one request, or is meant for us. Any other header may be one
# that a gateway routes, bills or admits by.
_NOT_REPEATED = re.compile(
    r"^(?:host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|accept-encoding)$"
    r"|^(?:content|proxy|x-unabridged)-|idempotency|request-id"
)
# What describes the host, or the form of its requests and replies, is untrue of ours.
_OF_THE_HOSTS_BODY = re.compile(r"^(?:accept|user-agent)$|-beta$")
# Where the session's text may be processed and kept: Anthropic's region, OpenRouter's routing.
# Bedrock and Vertex take the protocol's version in the body.
_ROUTING = ("inference_geo", "provider", "anthropic_version")


@dataclass(frozen=True)
class Endpoint:
    route: Route
    url: str = field(repr=False)
    model: str
    headers: Mapping[str, str] = field(repr=False)
    output_key: str = ""
    """The name under which the host itself limits output, which the server is known to take."""
    routing: Json = field(default_factory=dict)
    billing: Billing = "unknown"
    framing: type[Framing] | None = None
    """Of its replies, if they are asked for as a stream."""
    sign: Sign | None = field(default=None, repr=False)

    @property
    def format(self) -> Format:
        return self.route.format.for_model(self.model)

    @property
    def request_url(self) -> str:
        return self.url if self.framing else self.route.unstreamed_url(self.url, self.model)

    @property
    def server(self) -> str:
        return urlsplit(self.url).netloc

    def masked(self, text: str) -> str:
        """A server's error can quote what it was sent."""
        parts = urlsplit(self.url)
        sent = re.findall(r"[^\s/=&;]{7,}", " ".join([parts.query, *self.headers.values()]))
        for secret in sorted([*sent, *re.findall(r"[^/]{16,}", parts.path)], key=len, reverse=True):
            text = text.replace(secret, MASK)
        return mask_secrets(text)

    def request_body(
        self, system: str, items: list[Json], tools: Sequence[Json], output_limit: int, last: bool
    ) -> Json:
        """No sampling parameter is sent: some models refuse them."""
        format = self.format
        body: Json = {} if self.route.model else {"model": self.model}
        body |= self.routing | format.own_request(system, items)
        body |= format.limit_output(output_limit, self.output_key, self.server)
        if tools:
            body["tools"] = format.declarations(tools)
            # The tools stay declared in the last call, since signed thinking is bound to them.
            if last:
                body |= format.no_calls()
        return body


def repeatable(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not _NOT_REPEATED.search(name)}


def hosts_endpoint(
    route: Route,
    url: str,
    model: str,
    headers: Mapping[str, str],
    fields: Json,
    sign: Sign | None = None,
) -> Endpoint:
    """The way that the host reaches its model. `chain` says whether we may take it."""
    passed = {
        name: value
        for name, value in repeatable(headers).items()
        if not _OF_THE_HOSTS_BODY.search(name)
    }
    output_key = next((key for key in route.format.output_limit_keys if key in fields), "")
    routing = {key: fields[key] for key in _ROUTING if key in fields}
    billing = billing_of(url, headers, model)
    return Endpoint(route, url, model, passed, output_key, routing, billing, sign=sign)


def chain(settings: Settings, host: Endpoint | None, session_model: str) -> list[Endpoint]:
    """The models to try, in order. The host's credentials never go to `summarizer_url`."""
    billing = host.billing if host else "unseen"
    own = host.model if host and not settings.summarizer_url else session_model or "default"
    models = permission(settings, billing, own).models
    if settings.summarizer_url:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        headers = {"authorization": f"Bearer {key}"} if key else {}
        route = turn_route("chat")
        url = settings.summarizer_url.rstrip("/") + route.suffix
        host = Endpoint(route, url, "", headers)
    return [replace(host, model=name) for name in models] if host else []
