"""Starting a host behind a proxy of its own, and waiting for it."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from unabridged.config import Config, data_folder, mirrors_folder
from unabridged.config.installation import HOSTS, read_installation
from unabridged.hosts.claude_clouds import CLOUD_URLS
from unabridged.hosts.launch import Host, Launch, LaunchError, host_named, loopback_exempted
from unabridged.present.calls import on_own_thread
from unabridged.proxy import peers
from unabridged.proxy.launch_folder import launch_folder, writing
from unabridged.proxy.loading import loading_the_proxy
from unabridged.proxy.signing import signing_warning
from unabridged.proxy.upstreams import Upstreams
from unabridged.service.state import LOOPBACK, PREFIX
from unabridged.store import Store

_ABOUT_ITSELF = {"-h", "--help", "-v", "-V", "--version"}

# For any other command: each variable, and the provider that its SDK uses when it is not set.
_BASE_URLS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
# These have no default, since a program may give its region or resource in code.
_OF_SDKS = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AZURE_OPENAI_ENDPOINT", "GOOGLE_VERTEX_BASE_URL")
_CLOUD_URLS = (*CLOUD_URLS, *_OF_SDKS)


def run(
    command: Sequence[str], store: Store, config: Config, handoff: str, tell: Callable[[str], None]
) -> int:
    """The host's exit code."""
    host, program = _find(command[0])
    if not (private := peers.can_be_told(LOOPBACK)):
        tell("this system does not say who is calling, so its other users can reach the proxy")
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        base_url, upstreams = f"http://{LOOPBACK}:{listener.getsockname()[1]}", Upstreams()
        with writing():
            folder = stack.enter_context(launch_folder())
            folder.publish(folder.token, control_url := base_url + PREFIX.rstrip("/"))
        own = {
            "UNABRIDGED_CONTROL": control_url,
            "UNABRIDGED_TOKEN_FILE": str(folder.path / "token"),
            "UNABRIDGED_DATA": str(data_folder()),
        }
        launch = Launch(
            program,
            list(command[1:]),
            _environment() | own,
            config.settings(),
            folder.path,
            partial(upstreams.route, base_url=base_url),
            own,
            mirrors=_mirrors(config),
            lend=partial(upstreams.lend, base_url=base_url),
            at_exit=stack,
        )
        _prepare(host, launch)
        for warning in launch.warnings:
            tell(warning)
        wait = stack.enter_context(_started(launch))

        # The proxy takes as long to load as a host does, so they load together. Requests queue.
        with loading_the_proxy():
            import asyncio

            from unabridged.engine.tokenizer import warm_up
            from unabridged.hosts.launch_proxy import LaunchProxy
        if host and launch.calls_a_model:
            warm_up()
        proxy = LaunchProxy(host, launch, listener, folder, upstreams, private)
        return asyncio.run(proxy.serve(store, config, handoff, wait, tell))


def _find(name: str) -> tuple[Host | None, str]:
    command = Path(name).stem.lower().replace("opencode2", "opencode")
    host = host_named(command) if command in HOSTS else None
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


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    # A corporate proxy cannot reach our loopback; we use it ourselves on the way out.
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        environment |= loopback_exempted(environment)
    return environment


def _prepare(host: Host | None, launch: Launch) -> None:
    environment = launch.environment
    if host is None:
        if older := environment.get("OPENAI_API_BASE"):
            environment["OPENAI_BASE_URL"] = environment.get("OPENAI_BASE_URL") or older
            environment["OPENAI_API_BASE"] = launch.route(older)
        for name, default in _BASE_URLS.items():
            environment[name] = launch.route(environment.get(name) or default)
        for name in filter(environment.get, _CLOUD_URLS):
            environment[name] = launch.route(environment[name])
        may_sign = any("BEDROCK" in name for name in filter(environment.get, _CLOUD_URLS))
        if may_sign and (warning := signing_warning(environment)):
            launch.warnings.append(warning)
        return
    launch.version = launch.read_version()
    if launch.version.split(".")[:2] not in [version.split(".")[:2] for version in host.tested]:
        launch.warnings.append(
            f"{host.title} {launch.version or 'of unknown version'} is untested "
            f"(tested: {', '.join(host.tested)}); starting it anyway"
        )
    launch.calls_a_model = _ABOUT_ITSELF.isdisjoint(takewhile("--".__ne__, launch.arguments))
    folder = str(host.folder(environment).absolute())
    installed = read_installation().hosts.values()
    launch.is_installed = any(each.folder == folder and each.has_its_files for each in installed)
    host.prepare(launch)


@contextlib.contextmanager
def _started(launch: Launch) -> Iterator[Callable[[], Awaitable[int]]]:
    """It yields what waits for the host. While the host runs, our signals are passed on to it."""
    try:
        child = subprocess.Popen([launch.program, *launch.arguments], env=launch.environment)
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

    async def wait() -> int:
        code = await on_own_thread(child.wait)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        # As a shell reports a death by signal.
        return code if code >= 0 else 128 - code

    try:
        yield wait
    finally:
        # If the proxy failed, the host could reach no model.
        child.terminate()


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
