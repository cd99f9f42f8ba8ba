"""Reaching a running proxy, which alone holds a session's credentials."""

import contextlib
import http.client
import json
from urllib.parse import urlsplit

from unabridged.actions.action import ActionError
from unabridged.config import launches_folder
from unabridged.core.messages import Json


def run_in_a_proxy(name: str, session: str, arguments: Json, flags: dict[str, str]) -> Json | None:
    """An action's result from the proxy that has a model for the session; None if none has."""
    body = json.dumps({"name": name, "session": session, "arguments": arguments, "flags": flags})
    for address in launches_folder().glob("*/url"):
        try:
            url, token = urlsplit(address.read_text()), address.with_name("token").read_text()
            with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
                headers = {"Authorization": f"Bearer {token}"}
                connection.request("POST", f"{url.path}/action", body, headers)
                response = connection.getresponse()
                answer = json.load(response) if response.status == 200 else {}
        except (OSError, ValueError, http.client.HTTPException):
            # A proxy that was killed leaves its address behind.
            continue
        if "error" in answer:
            raise ActionError(answer["error"])
        if result := answer.get("result"):
            return dict(result)
    return None
