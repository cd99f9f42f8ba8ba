"""Reaching a running proxy, which alone holds a session's credentials."""

import contextlib
import http.client
import json
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from unabridged.actions.action import ActionError
from unabridged.actions.results import from_json
from unabridged.config import launches_folder
from unabridged.config.listing import ListedSetting
from unabridged.core.model.messages import Json

T = TypeVar("T")

_PROBE_SECONDS = 2


def run_in_a_proxy(
    name: str, session: str, arguments: Json, flags: dict[str, str], kind: type[T]
) -> T | None:
    """An action's result, read as a `kind`. None if the session's proxy is gone or has no model."""
    asked = {"session": session, "flags": flags}
    for address in launches_folder().glob("*/url"):
        if _post(address, "has-model", asked, _PROBE_SECONDS).get("yes"):
            answer = _post(address, "action", asked | {"name": name, "arguments": arguments}, None)
            if "result" not in answer:
                raise ActionError(answer.get("error") or "the session's proxy stopped")
            return from_json(answer["result"], kind)
    return None


def settings_in_a_proxy(session: str) -> list[ListedSetting] | None:
    """None unless a running proxy has lately served the session."""
    for address in launches_folder().glob("*/url"):
        if listed := _post(address, "settings", {"session": session}, _PROBE_SECONDS).get(
            "settings"
        ):
            return from_json(listed, list[ListedSetting])
    return None


def _post(address: Path, route: str, body: Json, seconds: float | None) -> Json:
    try:
        url, token = urlsplit(address.read_text()), address.with_name("token").read_text()
        with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=seconds)) as link:
            link.request(
                "POST",
                f"{url.path}/{route}",
                json.dumps(body),
                {"Authorization": f"Bearer {token}"},
            )
            response = link.getresponse()
            return dict(json.load(response)) if response.status == 200 else {}
    except (OSError, ValueError, http.client.HTTPException):
        # A proxy that was killed leaves its address behind, and a suspended one does not answer.
        return {}
