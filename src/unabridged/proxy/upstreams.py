"""Where a path goes. An upstream is never guessed: a credential goes only to its own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from unabridged.core.secrets.urls import url_without_keys
from unabridged.core.settings.table import SettingError
from unabridged.wire.network import Target


@dataclass
class Upstreams:
    urls: dict[str, str] = field(default_factory=dict)
    """By name. The one with no name takes every other path."""
    requests: int = 0
    """How many POST requests have come for them."""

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
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or parts.query or parts.fragment or "@" in parts.netloc:
            # The text is not repeated: it may hold a key.
            raise SettingError(
                "an upstream takes an http or https URL with no login or query, "
                "such as https://api.anthropic.com"
            )
        self.urls[name] = url.rstrip("/")

    def resolve(self, path: str) -> Target | None:
        match = re.fullmatch(r"/([^/?]*)(.*)", path, re.DOTALL)
        if not match:
            return None
        name, rest = match.groups() if match[1] and match[1] in self.urls else ("", path)
        if (base := self.urls.get(name)) is None:
            return None
        # SDK base URLs end in /v1, and people paste them as they are.
        if base.endswith("/v1") and rest.startswith("/v1/"):
            rest = rest.removeprefix("/v1")
        return Target(url_without_keys(base), base + rest)
