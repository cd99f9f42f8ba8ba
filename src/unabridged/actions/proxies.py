"""Reaching a running proxy, which alone holds a session's credentials."""

import time
from pathlib import Path
from typing import TypeVar

from unabridged.actions.action import ActionError
from unabridged.actions.results import from_json
from unabridged.config import launches_folder
from unabridged.config.listing import ListedSetting
from unabridged.core.model.messages import Json
from unabridged.service.process import post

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
        answer = _post(address, "settings", {"session": session}, _PROBE_SECONDS)
        if listed := answer.get("settings"):
            return from_json(listed, list[ListedSetting])
    return None


def _post(address: Path, route: str, body: Json, seconds: float | None) -> Json:
    deadline = None if seconds is None else time.monotonic() + seconds
    try:
        token = address.with_name("token").read_text()
        return post(address.read_text(), route, body, deadline, token)
    except (OSError, ValueError):
        # A proxy that was killed leaves its address behind, and a suspended one does not answer.
        return {}
