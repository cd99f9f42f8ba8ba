"""Reaching a running proxy, which alone holds a session's credentials."""

import contextlib
import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

from unabridged.actions.action import ActionError
from unabridged.config import launches_folder
from unabridged.core.model.messages import Json

_PROBE_SECONDS = 2


def run_in_a_proxy(name: str, session: str, arguments: Json, flags: dict[str, str]) -> Json | None:
    """An action's result from the session's proxy; None if that is gone or has no model."""
    asked = {"session": session, "flags": flags}
    for address in launches_folder().glob("*/url"):
        if _post(address, "has-model", asked, _PROBE_SECONDS).get("yes"):
            answer = _post(address, "action", asked | {"name": name, "arguments": arguments}, None)
            if "result" not in answer:
                raise ActionError(answer.get("error") or "the session's proxy stopped")
            return dict(answer["result"])
    return None


def settings_in_a_proxy(session: str) -> list[Json] | None:
    """None unless a running proxy has lately served the session."""
    addresses = launches_folder().glob("*/url")
    answers = (_post(each, "settings", {"session": session}, _PROBE_SECONDS) for each in addresses)
    return next((answer["settings"] for answer in answers if "settings" in answer), None)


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
