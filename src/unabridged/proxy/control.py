"""The routes by which plugins and commands reach the table of actions. Each needs the token."""

import asyncio
import hmac
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from aiohttp import web

from unabridged.actions import ACTIONS, CTX_COMMANDS
from unabridged.actions.action import Caller
from unabridged.actions.calls import tool_definitions
from unabridged.actions.checkpoint import summary_for_host
from unabridged.actions.results import as_json
from unabridged.actions.sessions import status_line
from unabridged.actions.settings import settings_of
from unabridged.actions.summaries import models_for
from unabridged.config.aliases import COMMANDS
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json, stable_hash
from unabridged.core.settings.table import Settings
from unabridged.engine.engine import Engine
from unabridged.present import as_text
from unabridged.present.calls import call_tool, run_action, run_line
from unabridged.proxy.launch_folder import LaunchFolder
from unabridged.proxy.upstreams import Upstreams
from unabridged.wire.request import Refused

PREFIX = "/_unabridged/"


class Control:
    def __init__(
        self, engine: Engine, scope: Scope, upstreams: Upstreams, launch: LaunchFolder
    ) -> None:
        self._engine, self._scope, self._upstreams = engine, scope, upstreams
        self._token = secrets.token_urlsafe(32)
        self.launch = launch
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
        name = stable_hash(url.rstrip("/"))[:12]
        self._upstreams.add(name, url)
        return f"{self.base_url}/{name}"

    async def handle(self, request: web.BaseRequest) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            raise Refused("this route needs the launch's token", 401)
        try:
            body = await request.json()
            answer = await _on_own_thread(
                partial(self._answer, request.path.removeprefix(PREFIX), body)
            )
        except PlainError as error:
            answer = {"error": str(error)}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Refused("not a control request", 400) from None
        return web.json_response(answer)

    def _answer(self, name: str, body: Json) -> Json:
        engine, scope = self._engine, self._scope
        # An empty id finds nothing; a plugin must never be given "the latest" session.
        caller = Caller(
            engine.store.of_user(scope.user),
            scope,
            body.get("session") or "",
            in_host=True,
            flags=body.get("flags") or {},
            engine=engine,
        )
        match name:
            case "route":
                return {"url": self.route(body["url"])}
            case "notice":
                if body["text"] not in engine.notices.problems(scope):
                    engine.notices.tell(scope, body["text"])
                return {}
            case "commands":
                return _commands(scope.settings_for())
            case "command":
                command = next(iter(body["line"].split()), "")
                if command and command in COMMANDS.values() and command not in ACTIONS:
                    return {"text": f"Run `unabridged {command}` from a shell."}
                return {"text": run_line(caller, body["line"])}
            case "status":
                return {
                    "line": as_text(status_line(caller)),
                    "notices": [
                        each._asdict() for each in engine.notices.after(scope, body.get("after", 0))
                    ],
                }
            case "summary":
                return {"summary": summary_for_host(caller)}
            case "tools":
                return {"tools": tool_definitions()}
            case "tool":
                return {"text": call_tool(caller, body["name"], body.get("arguments") or {})}
            case "has-model":
                return {"yes": bool(caller.host() and models_for(caller))}
            case "settings":
                return {"settings": as_json(settings_of(caller))} if caller.host() else {}
            case "action":
                result = run_action(caller, ACTIONS[body["name"]], body["arguments"])
                return {"result": as_json(result)}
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
    commands = [{"name": each.name, "description": each.meaning} for each in CTX_COMMANDS.values()]
    return {"commands": commands, "aliases": aliases}


async def _on_own_thread(work: Callable[[], Json]) -> Json:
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
