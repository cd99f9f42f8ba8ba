"""Where a path goes. An upstream is never guessed: a credential goes only to its own."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from unabridged.core.errors import PlainError
from unabridged.core.model.messages import stable_hash
from unabridged.core.secrets.urls import checked_upstream, url_without_keys
from unabridged.core.settings.table import SettingError
from unabridged.proxy.launch_folder import is_a_proxy
from unabridged.proxy.signing import Login
from unabridged.service import Service
from unabridged.service.state import PREFIX
from unabridged.wire.clouds import in_its_region
from unabridged.wire.network import Target

MANAGED = PREFIX + "managed"
"""Before a path, it tells the next of our proxies in a chain only to forward the request."""


@dataclass
class Upstreams:
    urls: dict[str, str] = field(default_factory=dict)
    """By name. The one with no name takes every other path."""
    requests: int = 0
    """How many POST requests have come for them."""
    finds_local_proxies: bool = True
    """Whether to look in the data folder for another proxy of ours that is an upstream."""
    _lent: dict[str, tuple[str, Login]] = field(default_factory=dict, repr=False)
    """By a secret name: an upstream, and the login that signs for whoever knows that name."""

    @classmethod
    def parse(cls, given: Iterable[str]) -> "Upstreams":
        upstreams = cls()
        for text in given:
            named = re.fullmatch(r"([\w.-]+)=(.*)", text, re.ASCII)
            name, url = named.groups() if named else ("", text)
            if name in upstreams.urls:
                raise SettingError(
                    f"two upstreams are named {name}"
                    if name
                    else "give each upstream after the first a name: NAME=URL"
                )
            upstreams.add(name, url)
        return upstreams

    def add(self, name: str, url: str) -> None:
        try:
            self.urls[name] = checked_upstream(url)
        except PlainError as error:
            raise SettingError(str(error)) from None

    def route(self, url: str, base_url: str) -> str:
        """The URL that reaches `url` through the proxy at `base_url`."""
        if url.startswith(f"{base_url}/"):
            return url
        # A host that is installed has the service's URL in its settings.
        url = Service.here().upstream_of(url) or url
        name = stable_hash(url.rstrip("/"))[:12]
        self.add(name, url)
        return f"{base_url}/{name}"

    def lend(self, url: str, login: Login, base_url: str) -> str:
        """As `route`, for a host that we sign for. It holds only while this process lives."""
        url = checked_upstream(Service.here().upstream_of(url) or url)
        self._lent[name := self._secret_name(url, login)] = url, login
        return f"{base_url}/{name}"

    def _secret_name(self, url: str, login: Login) -> str:
        return secrets.token_hex(16)

    def expected(self) -> str:
        starts = ", ".join(f"/{name}/" for name in self.urls)
        return f"it must start with {starts or 'the base URL that the host was given'}"

    def _has(self, name: str) -> bool:
        return name in self.urls

    def _split(self, path: str) -> tuple[str, str]:
        """The upstream's name, and the path that is meant for it."""
        match = re.fullmatch(r"/([^/?]+)(.*)", path, re.DOTALL)
        is_named = match and (match[1] in self._lent or self._has(match[1]))
        return (match[1], match[2]) if match and is_named else ("", path)

    def lender(self, path: str) -> tuple[Login | None, str]:
        """The login that was lent to this path's caller, if any, and the rest of the path."""
        name, rest = self._split(path)
        return self._lent[name][1] if name in self._lent else None, rest

    def resolve(self, path: str) -> Target | None:
        name, rest = self._split(path)
        base = self._lent[name][0] if name in self._lent else self.urls.get(name)
        if base is None or not path.startswith("/"):
            return None
        # SDK base URLs end in /v1, and people paste them as they are.
        if base.endswith("/v1") and rest.startswith("/v1/"):
            rest = rest.removeprefix("/v1")
        url = base + rest
        origin = "/".join(base.split("/")[:3])
        if self.finds_local_proxies and is_a_proxy(origin):
            url = origin + MANAGED + url.removeprefix(origin)
        return in_its_region(Target(url_without_keys(base), url))


class ServiceUpstreams(Upstreams):
    """Any process of the user's can add one. Its name is a secret, since it is a way in."""

    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service

    def _secret_name(self, url: str, login: Login) -> str:
        """The same after a restart, so that the host's retry finds it."""
        return self._service.url_for(f"{url} {login.variables}").rpartition("/")[2]

    def expected(self) -> str:
        return "run `unabridged install` to set the host up again"

    def _has(self, name: str) -> bool:
        service, url = self._service, f"{self._service.base_url}/{name}"
        upstream = None if name in self.urls else service.upstream_of(url)
        # A name from before the service moved may be known to whoever took the old port.
        if upstream and service.url_for(upstream) == url:
            self.urls[name] = upstream
        return name in self.urls
