"""The routes by which plugins and commands reach the table of actions. Each needs the token."""

import hmac
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from aiohttp import web

from unabridged.actions import ACTIONS
from unabridged.actions.calls import tool_definitions
from unabridged.actions.checkpoint import summary_for_host
from unabridged.actions.results import as_json
from unabridged.actions.settings import settings_of
from unabridged.actions.status import status_line
from unabridged.actions.summaries import models_for
from unabridged.config import mirrors_folder
from unabridged.config.aliases import COMMANDS
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.dialects.requests import named_folder
from unabridged.engine.engine import Engine
from unabridged.engine.saved.session import stored_id
from unabridged.engine.scopes import Scopes
from unabridged.present import as_text, slash
from unabridged.present.calls import call_tool, on_own_thread, run_action
from unabridged.present.guide import ctx_summaries
from unabridged.proxy import mcp
from unabridged.proxy.launch_folder import LaunchFolder
from unabridged.proxy.lifecycle import Lifecycle
from unabridged.proxy.signing import Login
from unabridged.proxy.upstreams import Upstreams
from unabridged.service.state import PREFIX
from unabridged.wire.request import Refused


class Control:
    def __init__(
        self,
        engine: Engine,
        scopes: Scopes,
        upstreams: Upstreams,
        launch: LaunchFolder,
        life: Lifecycle | None,
    ) -> None:
        self._engine, self._scopes, self._upstreams = engine, scopes, upstreams
        self._life = life
        self._token = launch.token
        self.launch = launch
        self.base_url = ""
        self.for_plugins: dict[str, Callable[[Json, Settings], Json]] = {}
        """More routes, whose answers need what only `hosts` knows."""

    def announce(self, base_url: str) -> None:
        """Lets this user's other processes find the proxy."""
        self.base_url = base_url
        # `run` has done it, and its host may be reading the files.
        if not self.launch.path.joinpath("url").exists():
            self.launch.publish(self._token, self.url)

    @property
    def url(self) -> str:
        return self.base_url + PREFIX.rstrip("/")

    def route(self, url: str) -> str:
        """The base URL that reaches `url` through the proxy."""
        if self._life:
            return self._life.service.route(url)
        return self._upstreams.route(url, self.base_url)

    def lend(self, url: str, login: Login) -> str:
        return self._upstreams.lend(url, login, self.base_url)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        self._check_token(request)
        name = request.path.removeprefix(PREFIX)
        if name == "mcp":
            mcp.check_method(request)
        headers = {name.lower(): value for name, value in request.headers.items()}
        answer: Json | None = {}
        try:
            body = dict(await request.json())
            if name == "mcp":
                engine, scopes = self._engine, self._scopes
                call = partial(mcp.call_tool, engine, scopes, scopes.base, request, nullcontext)
                answer = await on_own_thread(partial(mcp.answer, body, call))
            elif name == "retire" and self._life:
                await self._life.retire(body["version"])
            elif name == "stop" and self._life:
                self._life.stop(request.transport)
            else:
                answer = await on_own_thread(
                    partial(self._answer, name, body, named_folder(headers))
                )
        except PlainError as error:
            answer = {"error": str(error)}
        except (ValueError, TypeError, KeyError, AttributeError, web.HTTPException):
            raise Refused("not a control request", 400) from None
        return web.Response(status=202) if answer is None else web.json_response(answer)

    def _check_token(self, request: web.BaseRequest) -> None:
        """The service's lasting token is not the published one, which commands send unchecked."""
        given = request.headers.get("Authorization", "").encode(errors="replace")
        tokens = [self._token, self._life.service.token] if self._life else [self._token]
        if not any(hmac.compare_digest(given, f"Bearer {each}".encode()) for each in tokens):
            raise Refused("this route needs the launch's token", 401)

    def _answer(self, name: str, body: Json, folder: str) -> Json:
        session = body.get("session") or ""
        if name == "command" and body.get("transcript"):
            store = self._engine.store.of_user(self._scopes.base.user)
            session = stored_id(store, Path(body["transcript"])) or session
        caller = mcp.caller_in_host(self._engine, self._scopes, self._scopes.base, folder, session)
        caller = replace(caller, flags=body.get("flags") or {})
        engine, scope = self._engine, caller.scope
        match name:
            case "route":
                return {"url": self.route(body["url"])}
            case "notice":
                if body["text"] not in engine.notices.problems(scope):
                    engine.notices.tell(scope, body["text"])
                return {}
            case "notices":
                return {"notices": [each._asdict() for each in engine.notices.unseen(scope)]}
            case "commands":
                stored = caller.store.session(session) if session else None
                settings = scope.settings_for("", stored.settings if stored else None)
                more = {"compaction": settings.compaction, "mirrors": _mirrors(scope)}
                return _commands(settings) | more
            case "command":
                return slash.answer(caller, body["line"], body.get("models"))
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
        return self.for_plugins[name](body, scope.settings_for())


def _mirrors(scope: Scope) -> str:
    """The folder that the host must let the model into, if any. A link would let it out."""
    used = (each for each in scope.settings.for_any_model() if each.has_mirror)
    folder = next((mirrors_folder(each, scope.stored_start) for each in used), None)
    return str(folder) if folder and not folder.is_symlink() else ""


def _commands(settings: Settings) -> Json:
    """What may follow /ctx, and the other commands that stand for such a line."""
    if not settings.commands:
        return {}
    aliases = [
        {"name": name, "line": f"/{name}", "description": f"Stands for {command.action}"}
        for name, command in COMMANDS.items()
        if settings.aliases
    ]
    commands = [{"name": name, "description": line} for name, line in ctx_summaries().items()]
    return {"commands": commands, "aliases": aliases}
