"""The engine for an agent loop of your own, with no proxy in between."""

import asyncio
import json
import logging
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from unabridged.actions.caller import Caller
from unabridged.actions.calls import tool_definitions
from unabridged.config import load_config, store_place
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.core.text import encodable
from unabridged.engine.cache import SessionKey
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.present.calls import call_tool
from unabridged.store import open_store
from unabridged.wire import FORMATS
from unabridged.wire.complaints import UNAUTHORIZED, read_complaint
from unabridged.wire.format import encode
from unabridged.wire.request import HeldHistory, Refused, Unreadable
from unabridged.wire.routes import turn_route
from unabridged.wire.sdks import sdk_for

logger = logging.getLogger("unabridged")

_TOOL_PREFIX = "ctx_"


class Context:
    """Keeps one conversation inside its budget, and every word of it in the log.

    `session` names the conversation; give the same name to take it up again. `folder` is its
    project, by default the working folder. Other keywords are settings, such as `budget="64k"`.
    """

    def __init__(
        self,
        protocol: Literal["anthropic", "chat", "responses", "gemini"],
        *,
        session: str = "",
        folder: str | os.PathLike[str] = ".",
        **settings: object,
    ) -> None:
        if protocol not in FORMATS:
            raise ValueError(f"protocol takes {', '.join(FORMATS)}, not {protocol!r}")
        self.session = encodable(session.strip()) or secrets.token_hex(6)
        self._route, self._folder = turn_route(protocol), Path(folder).expanduser().resolve()
        self._sdk = sdk_for(self._route.format)
        given = {name: list(v) if isinstance(v, tuple) else v for name, v in settings.items()}
        self._scope = Scope.local(load_config(given, self._folder), self._folder)
        self._engine: Engine | None = None
        self._lock, self._closed = threading.RLock(), False
        if self._scope.settings_for().verbose:
            logger.setLevel(logging.DEBUG)
            if not logger.hasHandlers():
                logger.addHandler(logging.StreamHandler())

    def prepare(self, request: Mapping[str, Any]) -> "Turn":
        """Takes the arguments of the SDK's call, with the whole history, and changes none."""
        format = self._route.format
        request = {name: list(v) if isinstance(v, Iterator) else v for name, v in request.items()}
        body = self._sdk.body(request)
        if not any(body.get(key) for key in (format.history_key, *format.held_history_keys)):
            raise ValueError(f"a request in {format.name} needs {format.history_key!r}")
        headers = {"x-unabridged-session": self.session, "x-unabridged-kind": "turn"}
        prepared = None
        with self._open() as engine:
            try:
                prepared = engine.prepare(self._scope, self._route, encode(body), headers)
            except Refused as refusal:
                raise ValueError(str(refusal)) from None
            except Unreadable as reason:
                why = (
                    "the provider holds its history" if isinstance(reason, HeldHistory) else reason
                )
                logger.warning("a request was left whole, and not logged: %s", why)
        return Turn(self, request, body, prepared)

    def tools(self) -> list[Any]:
        """The model's tools, to add to a request's own. Their names start with `ctx_`."""
        named = [tool | {"name": _TOOL_PREFIX + tool["name"]} for tool in tool_definitions()]
        return self._route.format.declarations(named)

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        """The result to give the model. A mistake of the model's is answered, not raised."""
        with self._open() as engine:
            # Only an engine that has seen the session's credentials can call its model.
            ours = (
                engine
                if engine.schedule.endpoints.get(SessionKey(self._scope.user, self.session))
                else None
            )
            caller = Caller(engine.store, self._scope, self.session, in_host=True, engine=ours)
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, Mapping):
            return "Error: the arguments are not a JSON object"
        try:
            return call_tool(caller, name.removeprefix(_TOOL_PREFIX), given)
        except PlainError as error:
            return f"Error: {error}"

    def close(self) -> None:
        """Stops any summaries being written, and closes the store. The session stays in it."""
        with self._lock:
            engine, self._engine, self._closed = self._engine, None, True
            if engine:
                engine.close()
                engine.store.close()

    async def aprepare(self, request: Mapping[str, Any]) -> "Turn":
        return await asyncio.to_thread(self.prepare, request)

    async def acall_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        return await asyncio.to_thread(self.call_tool, name, arguments)

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @contextmanager
    def _open(self) -> Iterator[Engine]:
        """Opening the store can block, so the first call does it: that one may be on a thread."""
        with self._lock:
            if self._closed:
                raise ValueError("the context is closed")
            if not self._engine:
                self._engine = Engine(open_store(store_place()))
            yield self._engine


class Turn:
    """One request and its reply. `Context.prepare` makes it."""

    request: dict[str, Any]
    """What to send: `client.messages.create(**turn.request)`."""
    _last_stored: Prepared | None = None
    """Of a turn from `recover`: what a refusal of the caller takes back."""

    def __init__(
        self, context: Context, request: Json, body: Json, prepared: Prepared | None
    ) -> None:
        self._context, self._given, self._body, self._prepared = context, request, body, prepared
        sent, history = (
            json.loads(prepared.body) if prepared else {},
            context._sdk.format.history_key,
        )
        changes = {name: v for name, v in sent.items() if name == history or v != body.get(name)}
        self.request = context._sdk.with_changes(request, changes)

    def observe(self, response: object) -> None:
        """Logs the reply and learns from its usage. Of a stream, give the final message."""
        reader = self._context._sdk.read(response)
        with self._context._open() as engine:
            prepared, self._prepared = self._prepared, None
            if prepared and reader.is_whole:
                prepared = engine.keep(prepared)
                engine.record_reply(prepared, reply := reader.reply())
                engine.keep_up(prepared, reply)
            elif prepared:
                logger.warning("a response held no whole reply, so none was logged")
                engine.end_without_reply(prepared)

    def recover(self, error: object) -> "Turn | None":
        """A turn to send instead, if a smaller or plainer view may cure the error."""
        status, body = self._context._sdk.status_and_body(error)
        said = body or error
        text = said if isinstance(said, str) else json.dumps(said, default=str)
        with self._context._open() as engine:
            if not (refused := self._prepared):
                return None
            fields = refused.arrival.request.fields
            complaint = read_complaint(None if status == 200 else status, text, fields)
            # With no status or body it may be any failure, even of a call that was served.
            is_vague = said is error and isinstance(error, Exception) and not status
            if is_vague and complaint.cause not in ("tokens", "bytes"):
                return None
            if not (trial := engine.retry(refused, complaint)):
                if status in UNAUTHORIZED:
                    engine.take_back(self._last_stored or refused)
                    self._prepared = None
                return None
            # The caller need not come back, and what the provider has said must not be lost.
            trial = engine.keep(trial) if trial.is_called_for else trial
        turn = Turn(self._context, self._given, self._body, trial)
        turn._last_stored = trial if trial.is_stored else self._last_stored or refused
        return turn

    async def aobserve(self, response: object) -> None:
        await asyncio.to_thread(self.observe, response)

    async def arecover(self, error: object) -> "Turn | None":
        return await asyncio.to_thread(self.recover, error)
