"""What a host's hooks run. Each reads the host's JSON on standard input.

    prompt [PREFIX...]   answers a line that starts with `/ctx` or `ctx:`, with no model turn
    notices              shows what the engine has had to say since the last time

It runs at every prompt, so it imports only the standard library. All logic is in the proxy.
"""

import json
import os
import re
import sys
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]


def control(route: str, **body: Any) -> Json:
    """Never raises: a failure comes back as `error`."""
    try:
        url = urlsplit(os.environ["UNABRIDGED_CONTROL"])
        token = Path(os.environ["UNABRIDGED_TOKEN_FILE"]).read_text()
        # Unlike urllib, this never takes the token through the user's HTTP proxy.
        connection = HTTPConnection(url.netloc)
        headers = {"Authorization": f"Bearer {token}"}
        connection.request("POST", f"{url.path}/{route}", json.dumps(body), headers)
        with connection.getresponse() as response:
            if response.status != 200:
                return {"error": f"the proxy answered {response.status}"}
            return dict(json.load(response))
    except (OSError, HTTPException, KeyError, ValueError) as error:
        return {"error": f"the proxy cannot be reached: {error}"}


def prompt(event: Json, prefixes: list[str]) -> Json:
    openings = "|".join(map(re.escape, prefixes or ["/ctx", "ctx:"]))
    typed = re.fullmatch(rf"\s*(?:{openings})(?:\s+(.*))?", event.get("prompt") or "", re.DOTALL)
    # A subagent's prompt is written by a model, which may not give the user's commands.
    if not typed or event.get("agent_id"):
        return {}
    answer = control("command", session=event.get("session_id"), line=typed[1] or "")
    return {"decision": "block", "reason": answer.get("text") or answer.get("error") or "Done."}


def notices() -> Json:
    mark = Path(os.environ["UNABRIDGED_TOKEN_FILE"]).with_name("notices-shown")
    try:
        shown = int(mark.read_text())
    except (OSError, ValueError):
        shown = 0
    if not (fresh := control("status", after=shown).get("notices")):
        return {}
    mark.write_text(str(fresh[-1]["id"]))
    return {"systemMessage": "\n".join(f"ctx: {notice['text']}" for notice in fresh)}


def main() -> None:
    name, *arguments = sys.argv[1:]
    event = json.loads(sys.stdin.buffer.read() or "{}")
    if answer := prompt(event, arguments) if name == "prompt" else notices():
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
