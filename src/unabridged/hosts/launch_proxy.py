"""The proxy of one launch, from the host's start to its end."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.core.text import counted, short_count
from unabridged.engine.engine import Engine
from unabridged.engine.saved.as_a_turn import import_before_compaction
from unabridged.hosts.launch import Host, Launch
from unabridged.proxy.launch_folder import LaunchFolder
from unabridged.proxy.local import listening
from unabridged.proxy.upstreams import Upstreams
from unabridged.store import Store

_HANDOVER_SECONDS = 45


@dataclass
class LaunchProxy:
    host: Host | None
    launch: Launch
    listener: socket.socket
    folder: LaunchFolder
    upstreams: Upstreams
    private: bool

    async def serve(
        self,
        store: Store,
        config: Config,
        handoff: str,
        wait: Callable[[], Awaitable[int]],
        tell: Callable[[str], None],
    ) -> int:
        """Until `wait` gives the host's exit code."""
        host, launch, engine = self.host, self.launch, Engine(store)
        scope = replace(Scope.local(config), wants_project_memory=True)
        engine.finder.handoff = handoff
        if host:
            engine.finder.recover_history = lambda session: import_before_compaction(
                host.saved_session(launch, session), store, session
            )
        # The host has the terminal, so our messages go to its plugin, or wait until it exits.
        logger = logging.getLogger("unabridged")
        logger.addHandler(logging.NullHandler())
        logger.propagate = False
        # A full-screen interface has covered these lines, so the plugin shows them again.
        for warning in launch.warnings:
            engine.notices.tell(scope, warning, logging.INFO)
        async with listening(
            engine, scope, self.upstreams, self.listener, private=self.private, launch=self.folder
        ):
            code = await wait()
            # It is paid for, and the session may be resumed. A host that is run once for each
            # prompt would otherwise never get one.
            if code == 0 and (handovers := [*engine.schedule.handovers_in_flight]):
                tell("waiting for the model to finish its handover; Ctrl-C skips it")
                await asyncio.wait(map(asyncio.wrap_future, handovers), timeout=_HANDOVER_SECONDS)
        for problem in engine.notices.problems(scope):
            tell(problem)
        if launch.calls_a_model or self.upstreams.requests:
            tell(_outcome(engine, self.upstreams, launch))
        return code


def _outcome(engine: Engine, upstreams: Upstreams, launch: Launch) -> str:
    totals = engine.totals
    if not upstreams.requests:
        return (
            f"no request came through the proxy. If {Path(launch.program).name} did call a model, "
            "its login or settings went around the proxy and nothing was managed or stored."
        )
    if not totals.requests:
        return "requests came through the proxy, but no turn of a conversation was stored."
    saved = 1 - totals.tokens / max(totals.host_tokens, 1)
    sent = f"{short_count(totals.tokens)} input tokens sent"
    if totals.tokens < totals.host_tokens:
        sent += f" in place of {short_count(totals.host_tokens)} ({saved:.0%} fewer)"
    requests = counted(totals.requests, "request")
    unused = (
        "; --from was not used, since no new conversation began"
        if engine.finder.handoff and not engine.finder.has_handed_off
        else ""
    )
    latest = totals.latest_session
    if (count := len(totals.sessions)) > 1:
        stored = f"each is stored, the latest as {latest}"
        return f"{requests} in {count} sessions, {sent}; {stored}{unused}."
    return f"{requests}, {sent}; session {latest} is stored{unused}."
