"""Starting a host behind a proxy of its own, and waiting for it."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path

from unabridged.config import Config, data_folder, mirrors_folder
from unabridged.config.scope import Scope
from unabridged.core.text import short_count
from unabridged.engine.engine import Engine
from unabridged.hosts.launch import Host, Launch, LaunchError
from unabridged.proxy import peers
from unabridged.proxy.control import Control
from unabridged.proxy.server import LOOPBACK, listening
from unabridged.proxy.upstreams import Upstreams
from unabridged.replay.run import import_before_compaction
from unabridged.store import Store

_MODULES = {
    "claude": "claude_code",
    "codex": "codex",
    "opencode": "opencode",
    "opencode2": "opencode",
    "pi": "pi",
}

_HANDOVER_SECONDS = 45

_ABOUT_ITSELF = {"-h", "--help", "-v", "-V", "--version"}

# For any other command: each variable, and the provider that its SDK uses when it is not set.
_BASE_URLS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
}


async def run(
    command: Sequence[str], store: Store, config: Config, handoff: str, tell: Callable[[str], None]
) -> int:
    """The host's exit code."""
    host, program = _find(command[0])
    engine, upstreams = Engine(store), Upstreams()
    scope = replace(Scope.local(config), wants_project_memory=True)
    engine.handoff = handoff
    if not (private := peers.can_be_told(LOOPBACK)):
        tell("this system does not say who is calling, so its other users can reach the proxy")
    async with listening(engine, scope, upstreams, 0, private=private) as control:
        # The host has the terminal, so our messages go to its plugin, or wait until it exits.
        logger = logging.getLogger("unabridged")
        logger.addHandler(logging.NullHandler())
        logger.propagate = False
        launch = Launch(
            program,
            list(command[1:]),
            _environment(control),
            config.settings(),
            control.folder,
            control.route,
            _own_environment(control),
            mirrors=_mirrors(config),
        )
        await asyncio.to_thread(_prepare, host, launch)
        if host:
            engine.recover_history = lambda session: import_before_compaction(
                host.saved_session(launch, session), store, session
            )
        for warning in launch.warnings:
            tell(warning)
            # A full-screen interface covers that line, so the plugin shows it again.
            engine.notices.tell(scope, warning, logging.INFO)
        code = await _wait_for(launch)
        # It is paid for, and the session may be resumed. A host that is run once for each prompt
        # would otherwise never get one.
        if code == 0 and (handovers := [*engine.schedule.handovers_in_flight]):
            tell("waiting for the model to finish its handover; Ctrl-C skips it")
            await asyncio.wait(map(asyncio.wrap_future, handovers), timeout=_HANDOVER_SECONDS)
    for problem in engine.notices.problems(scope):
        tell(problem)
    if launch.calls_a_model or upstreams.requests:
        tell(_outcome(engine, upstreams, launch))
    return code


def _find(name: str) -> tuple[Host | None, str]:
    module = _MODULES.get(Path(name).stem.lower())
    host: Host | None = import_module(f"unabridged.hosts.{module}").HOST if module else None
    if program := shutil.which(name):
        return host, program
    advice = f"; install {host.title} with `npm install -g {host.package}`" if host else ""
    raise LaunchError(f"{name}: command not found{advice}")


def _mirrors(config: Config) -> Path | None:
    """The mirrors' folder, if any is used. It is made now: a sandbox cannot allow a missing one."""
    settings = next((each for each in config.for_any_model() if each.has_mirror), None)
    if not settings:
        return None
    folder = mirrors_folder(settings, str(Path.cwd()))
    if folder.is_symlink():
        raise LaunchError(f"{folder} is a link, which would let the host out; remove it")
    try:
        for each in (folder.parent, folder):
            each.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LaunchError(f"cannot make {folder}: {error.strerror}; set mirror_dir") from None
    return folder


def _own_environment(control: Control) -> dict[str, str]:
    return {
        "UNABRIDGED_CONTROL": control.url,
        "UNABRIDGED_TOKEN_FILE": str(control.token_file),
        "UNABRIDGED_DATA": str(data_folder()),
    }


def _environment(control: Control) -> dict[str, str]:
    environment = dict(os.environ) | _own_environment(control)
    # A corporate proxy cannot reach our loopback; we use it ourselves on the way out.
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
        environment |= dict.fromkeys(
            ("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, LOOPBACK)))
        )
    return environment


def _prepare(host: Host | None, launch: Launch) -> None:
    environment = launch.environment
    if host is None:
        if older := environment.get("OPENAI_API_BASE"):
            environment["OPENAI_BASE_URL"] = environment.get("OPENAI_BASE_URL") or older
            environment["OPENAI_API_BASE"] = launch.route(older)
        for name, default in _BASE_URLS.items():
            environment[name] = launch.route(environment.get(name) or default)
        return
    launch.version = launch.read_version()
    if launch.version.split(".")[:2] not in [version.split(".")[:2] for version in host.tested]:
        launch.warnings.append(
            f"{host.title} {launch.version or 'of unknown version'} is untested "
            f"(tested: {', '.join(host.tested)}); starting it anyway"
        )
    launch.calls_a_model = _ABOUT_ITSELF.isdisjoint(takewhile("--".__ne__, launch.arguments))
    host.prepare(launch)


async def _wait_for(launch: Launch) -> int:
    try:
        child = await asyncio.create_subprocess_exec(
            launch.program, *launch.arguments, env=launch.environment
        )
    except OSError as error:
        raise LaunchError(f"cannot run {launch.program}: {error.strerror}") from None

    def pass_on(number: int, _: object) -> None:
        # The terminal has already sent its keys' signals to the host, which shares our group.
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _in_foreground():
            with contextlib.suppress(ProcessLookupError):
                child.send_signal(number)

    names = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handlers = {number: signal.signal(number, pass_on) for number in numbers}
    code = await child.wait()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    # As a shell reports a death by signal.
    return code if code >= 0 else 128 - code


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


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
    requests = f"{totals.requests} request{'s' if totals.requests > 1 else ''}"
    unused = (
        "; --from was not used, since no new conversation began"
        if engine.handoff and not engine.has_handed_off
        else ""
    )
    latest = max(totals.sessions, key=totals.sessions.__getitem__)
    if (count := len(totals.sessions)) > 1:
        stored = f"each is stored, the latest as {latest}"
        return f"{requests} in {count} sessions, {sent}; {stored}{unused}."
    return f"{requests}, {sent}; session {latest} is stored{unused}."
