"""What a host's hooks and MCP settings run. Each reads the host's JSON on standard input.

    prompt    answers a line that starts with `/ctx` or `ctx:`, with no model turn
    notices   shows what the engine has had to say since the last time
    wait      returns when the service is there, for a hook that cannot refuse
    mcp       passes MCP messages to the proxy, so that the tools are ready at once

The proxy is that of the launch, or else the service named by a first `--service=FOLDER`.
This runs at every prompt, so it imports very little. All logic is in the proxy.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from unabridged.service import Service, ServiceError, ensure, is_running
from unabridged.service.process import Json, post

_NO_SUCH_METHOD, _INTERNAL_ERROR = -32601, -32603
_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 10
_ANSWER_SECONDS = 3600
_GEMINIS_URLS = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
_writing = threading.Lock()


def control(folder: Path | None, route: str, body: Json) -> Json:
    """Raises `ServiceError` on any failure."""
    try:
        if folder:
            ensure(service := Service(folder))
            url, token = service.control_url, service.token
        else:
            url = os.environ["UNABRIDGED_CONTROL"]
            token = Path(os.environ["UNABRIDGED_TOKEN_FILE"]).read_text()
        return post(url, route, body, time.monotonic() + _ANSWER_SECONDS, token, str(Path.cwd()))
    except (OSError, KeyError, ValueError) as error:
        raise ServiceError(f"the proxy cannot be reached: {error}") from None


def _check_for_gemini(folder: Path) -> None:
    """Gemini CLI keeps the URL that it started with, where another program may now listen."""
    ensure(service := Service(folder))
    for url in (os.environ.get(name, "") for name in _GEMINIS_URLS):
        if service.upstream_of(url) and not url.startswith(f"{service.base_url}/"):
            raise ServiceError("the service has moved to another port. Restart Gemini CLI.")


def wait(folder: Path | None, event: Json) -> None:
    host = os.getppid()
    while folder and os.getppid() == host:
        with suppress(ServiceError):
            _check_for_gemini(folder)
            return
        # A headless CLI sends nothing before its prompt, whose hook reports the failure.
        if event.get("hook_event_name") == "SessionStart" and not _has_the_screen():
            return
        time.sleep(_RETRY_SECONDS)


def _has_the_screen() -> bool:
    """Whether the host reads the terminal key by key."""
    if sys.platform != "win32":
        import termios

        with suppress(OSError, termios.error), Path("/dev/tty").open("rb") as terminal:
            return not termios.tcgetattr(terminal)[3] & termios.ICANON
    return False


def prompt(folder: Path | None, event: Json) -> Json:
    typed = re.fullmatch(r"\s*(?:/ctx|ctx:)(?:\s+(.*))?", event.get("prompt") or "", re.DOTALL)
    asked = {"session": event.get("session_id")}
    if is_gemini := event.get("hook_event_name") in ("BeforeAgent", "BeforeModel"):
        # Gemini CLI's requests lack its id, so the session is found by what the CLI has saved.
        asked["transcript"] = event.get("transcript_path")
    try:
        if folder and is_gemini:
            _check_for_gemini(folder)
        elif folder:
            ensure(Service(folder))
        # A subagent's prompt is written by a model, which may not give the user's commands.
        if not typed or event.get("agent_id") or not _has_proxy(folder):
            return {}
        if not control(folder, "commands", asked).get("commands"):
            return {}
        answer = control(folder, "command", asked | {"line": typed[1] or ""})
    except ServiceError as error:
        # Blocking the prompt keeps the user's key from whatever holds the port.
        answer = {"error": f"unabridged: {error}"}
    return {"decision": "block", "reason": answer.get("text") or answer.get("error") or "Done."}


def notices(folder: Path | None, event: Json) -> Json:
    with suppress(ServiceError):
        if fresh := control(folder, "notices", {"session": event.get("session_id")}).get("notices"):
            return {"systemMessage": "\n".join(f"ctx: {notice['text']}" for notice in fresh)}
    return {}


def serve_mcp(folder: Path | None) -> None:
    if folder:
        threading.Thread(target=_keep_the_service_up, args=(folder,), daemon=True).start()
    signal.signal(signal.SIGTERM, _end)
    for line in sys.stdin.buffer:
        with suppress(ValueError, TypeError):
            # The proxy keeps no state between messages, so only requests mean anything to it.
            if {"id", "method"} <= (message := dict(json.loads(line))).keys():
                threading.Thread(target=_answer, args=(folder, message), daemon=True).start()
    _end()


def _end(*_: object) -> None:
    """Leaves our process group first: Codex waits two seconds on it, even for a zombie."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.setpgid(0, os.getpgid(os.getppid()))
    os._exit(0)


def _answer(folder: Path | None, message: Json) -> None:
    try:
        answer = control(folder, "mcp", message) if _has_proxy(folder) else _no_tools(message)
    except ServiceError as error:
        # Codex starts with `server/discover`, but shows our reason only if `initialize` fails.
        code = _NO_SUCH_METHOD if message["method"] == "server/discover" else _INTERNAL_ERROR
        failure = {"code": code, "message": f"unabridged: {error}"}
        answer = {"jsonrpc": "2.0", "id": message["id"], "error": failure}
    with _writing:
        print(json.dumps(answer), flush=True)


def _has_proxy(folder: Path | None) -> bool:
    """Not in a Gemini CLI that `run` did not start, which loads a launch's extension too."""
    return bool(folder) or "UNABRIDGED_CONTROL" in os.environ


def _no_tools(message: Json) -> Json:
    version = (message.get("params") or {}).get("protocolVersion")
    server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "ctx", "version": "0"}}
    result = server | {"protocolVersion": version} if version else {"tools": []}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def _keep_the_service_up(folder: Path) -> None:
    """Restarts the service while the host is open, since Codex skips hooks not yet trusted."""
    while True:
        time.sleep(_WATCH_SECONDS)
        try:
            if not is_running(service := Service(folder)):
                ensure(service)
        except ServiceError:
            time.sleep(_RETRY_SECONDS)


def main() -> None:
    arguments, folder = sys.argv[1:], None
    if launch := os.environ.get("GEMINI_CLI_UNABRIDGED"):
        with suppress(OSError):
            os.environ.setdefault("UNABRIDGED_CONTROL", Path(launch, "url").read_text())
            os.environ.setdefault("UNABRIDGED_TOKEN_FILE", str(Path(launch, "token")))
    if arguments[0].startswith("--service="):
        named = Path(arguments.pop(0).partition("=")[2])
        # A launch's variables can outlive it, as in a tmux server.
        folder = None if Path(os.environ.get("UNABRIDGED_TOKEN_FILE", "")).is_file() else named
    name = arguments[0]
    if name == "mcp":
        serve_mcp(folder)
        return
    event = json.loads(sys.stdin.buffer.read() or "{}")
    if name == "wait":
        wait(folder, event)
    elif answer := prompt(folder, event) if name == "prompt" else notices(folder, event):
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
