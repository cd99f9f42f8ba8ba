"""The real service, in a process of its own, and a plain caller for any proxy."""

import json
import subprocess
import urllib.error
import urllib.request
from urllib.parse import quote

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def processes(service):
    """The ids of all living copies."""
    listed = subprocess.run(["ps", "-Aww", "-o", "pid=,args="], capture_output=True, text=True)
    mark = f"unabridged.daemon {service.folder}"
    return [int(line.split()[0]) for line in listed.stdout.splitlines() if line.endswith(mark)]


def holders(service):
    """The ids of the service and its standby."""
    found = processes(service)
    children = ["pgrep", "-f", "-P", ",".join(map(str, found)), "unabridged-standby"]
    return [*found, *map(int, subprocess.run(children, capture_output=True).stdout.split())]


def post(url, body, headers=None):
    """The status and the answer."""
    request = urllib.request.Request(url, json.dumps(body).encode(), headers or {})
    try:
        with _direct.open(request, timeout=120) as response:
            return response.status, json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def prompt(base_url, session, *, stated="", named="", text="Hello.", **headers):
    """One turn. The folder is `stated` in the system prompt, or `named` in the header."""
    system = f"Working directory: {stated}" if stated else "You are a coding agent."
    messages = [{"role": "user", "content": text}]
    body = {"model": "test-model", "max_tokens": 100, "system": system, "messages": messages}
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"content-type": "application/json", "x-claude-code-session-id": session}
    if named:
        headers["x-unabridged-project"] = quote(str(named))
    return post(f"{base_url}/v1/messages", body, headers)[0]


def project(folder, settings=""):
    folder.mkdir(exist_ok=True)
    (folder / ".unabridged.toml").write_text(settings)
    return folder
