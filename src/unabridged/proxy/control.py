"""The routes by which plugins and commands reach the table of actions. Each needs the token."""

import asyncio
import hmac
import logging
import secrets
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from aiohttp import web

from unabridged.actions import ACTIONS
from unabridged.actions.action import Caller
from unabridged.actions.calls import call_tool, run_line, tool_definitions
from unabridged.actions.checkpoint import summary_for_host
from unabridged.actions.sessions import status_line
from unabridged.actions.settings import settings_of
from unabridged.config.aliases import COMMANDS
from unabridged.core.errors import PlainError
from unabridged.core.messages import Json, digest
from unabridged.core.settings import Settings
from unabridged.engine.loop import Engine
from unabridged.proxy.launch_folder import LaunchFolder
from unabridged.proxy.upstreams import Upstreams
from unabridged.wire.request import Refused

PREFIX = "/_unabridged/"


class Notices(logging.Handler):
    """What the engine had to say, numbered, so that a plugin can show each line once."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._numbers = count(1)
        self._lines: deque[Json] = deque(maxlen=100)

    def emit(self, record: logging.LogRecord) -> None:
        level = "info" if record.levelno <= logging.INFO else "warning"
        self._lines.append({"id": next(self._numbers), "level": level, "text": record.getMessage()})

    def after(self, number: int) -> list[Json]:
        return [line for line in self._lines.copy() if line["id"] > number]

    def problems(self) -> list[str]:
        lines = (line["text"] for line in self.after(0) if line["level"] == "warning")
        return list(dict.fromkeys(lines))[-5:]


class Control:
    def __init__(self, engine: Engine, upstreams: Upstreams, launch: LaunchFolder) -> None:
        self._engine, self._upstreams = engine, upstreams
        self._token = secrets.token_urlsafe(32)
        self.notices, self.launch = Notices(), launch
        self.folder, self.token_file = launch.path, launch.path / "token"
        self.base_url = ""

    def announce(self, base_url: str) -> None:
        """Lets this user's other processes find the proxy."""
        self.base_url = base_url
        self.launch.publish(self._token, self.url)

    @property
    def url(self) -> str:
        return self.base_url + PREFIX.rstrip("/")

    def route(self, url: str) -> str:
        """The base URL that reaches `url` through the proxy."""
        if url.startswith(f"{self.base_url}/"):
            return url
        name = digest(url.rstrip("/"))[:12]
        self._upstreams.add(name, url)
        return f"{self.base_url}/{name}"

    async def handle(self, request: web.BaseRequest) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            raise Refused("this route needs the launch's token", 401)
        try:
            body = await request.json()
            answer = await _apart(partial(self._answer, request.path.removeprefix(PREFIX), body))
        except PlainError as error:
            answer = {"error": str(error)}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Refused("not a control request", 400) from None
        return web.json_response(answer)

    def _answer(self, name: str, body: Json) -> Json:
        engine = self._engine
        # An empty id finds nothing; a plugin must never be given "the latest" session.
        caller = Caller(
            engine.store,
            Path.cwd(),
            body.get("session") or "",
            engine.config,
            in_host=True,
            summarizers=engine.summarizers,
        )
        caller = replace(caller, flags=body.get("flags") or {})
        match name:
            case "route":
                return {"url": self.route(body["url"])}
            case "notice":
                if body["text"] not in self.notices.problems():
                    logging.getLogger("unabridged").warning("%s", body["text"])
                return {}
            case "commands":
                return _commands(engine.config.settings())
            case "command":
                if shell_only := {*body["line"].split()[:1]} & {*COMMANDS.values()} - {*ACTIONS}:
                    return {"text": f"Run `unabridged {shell_only.pop()}` from a shell."}
                return {"text": run_line(caller, body["line"])}
            case "status":
                return {
                    "line": status_line(caller),
                    "notices": self.notices.after(body.get("after", 0)),
                }
            case "summary":
                return {"summary": summary_for_host(caller)}
            case "tools":
                return {"tools": tool_definitions()}
            case "tool":
                return {"text": call_tool(caller, body["name"], body.get("arguments") or {})}
            case "has-model":
                session, summarizers = caller.session(), engine.summarizers
                settings = caller.settings(session)
                return {
                    "yes": summarizers.has_served(session.id)
                    and bool(summarizers.models(session.id, settings, ""))
                }
            case "settings":
                served = engine.summarizers.has_served(caller.session_id or "")
                return {"settings": settings_of(caller)} if served else {}
            case "action":
                return {"result": ACTIONS[body["name"]].run(caller, **body["arguments"])}
        raise KeyError(name)


def _commands(settings: Settings) -> Json:
    """What may follow /ctx, and the other commands that stand for such a line."""
    if not settings.commands:
        return {}
    aliases = [
        {"name": name, "line": line, "description": f"The same as /ctx {line}".strip()}
        for name, line in COMMANDS.items()
        if settings.aliases
    ]
    commands = [{"name": each.name, "description": each.meaning} for each in ACTIONS.values()]
    return {"commands": commands, "aliases": aliases}


async def _apart(work: Callable[[], Json]) -> Json:
    """An action can wait minutes for a model: it may hold up neither turns nor the proxy's exit."""
    future: Future[Json] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
