"""What `run` and `install` hand to a host's module, and what that module must provide."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess, TimeoutExpired, list2cmdline, run
from typing import IO

from unabridged.actions.calls import tool_definitions
from unabridged.config.installation import HOSTS, Entry
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.core.secrets.urls import checked_upstream
from unabridged.core.settings.table import Settings
from unabridged.proxy.signing import Login
from unabridged.service import Service
from unabridged.service.state import LOOPBACK
from unabridged.wire.proxy_variables import is_exempt, named_proxies

PLUGINS = Path(__file__).parent / "plugins"
SKILL = PLUGINS / "skills" / "managing-context"

Route = Callable[[str], str]
Lend = Callable[[str, Login], str]


class LaunchError(PlainError):
    """The host cannot be started. The message says why, in one line."""


def hook_command(*arguments: str) -> list[str]:
    """Runs `hooks.py` whatever the host's PATH, and never imports from the user's project."""
    return [sys.executable, "-P", "-m", "unabridged.hosts.hooks", *arguments]


def hook_line(*arguments: str) -> str:
    """The same, for a shell."""
    return (list2cmdline if os.name == "nt" else shlex.join)(hook_command(*arguments))


def loopback_exempted(environment: Mapping[str, str]) -> dict[str, str]:
    """NO_PROXY with our address. Most programs honour `*` only when it stands alone."""
    theirs = environment.get("no_proxy") or environment.get("NO_PROXY") or LOOPBACK
    exempt = theirs if theirs == "*" or LOOPBACK in theirs.split(",") else f"{theirs},{LOOPBACK}"
    return {"no_proxy": exempt, "NO_PROXY": exempt}


def proxy_in_the_way(*schemes: str) -> str:
    """Why a host that reads the proxy variables of these schemes cannot reach us, if so."""
    if named_proxies().keys() & schemes and not is_exempt(LOOPBACK):
        return f"it would reach the service through your proxy; add {LOOPBACK} to NO_PROXY"
    return ""


def skill_files(folder: str) -> dict[str, bytes]:
    return {f"{folder}/{SKILL.name}/SKILL.md": (SKILL / "SKILL.md").read_bytes()}


def plugin_files(folder: str, service: Service, *names: str) -> dict[str, bytes]:
    """These files of `PLUGINS`, with what they need to find the service and to start it."""
    found = {"folder": str(service.folder), "start": service.command(), "tools": tool_definitions()}
    files = {f"{folder}/{name}": (PLUGINS / name).read_bytes() for name in ("service.js", *names)}
    return files | {f"{folder}/service.json": json.dumps(found).encode()}


@dataclass
class Launch:
    """One start of a host. Its module adds to `arguments` and `environment`."""

    program: str
    arguments: list[str]
    environment: dict[str, str]
    settings: Settings
    folder: Path
    """Private to this launch and removed after it: the place for generated files."""
    route: Route
    """Registers a provider's base URL, and gives the URL that the host should use in its place."""
    own_environment: dict[str, str] = field(default_factory=dict)
    """What our MCP server, hooks and plugins need, for hosts that do not pass their own on."""
    warnings: list[str] = field(default_factory=list)
    """Lines for the user, shown before the host starts."""
    mirrors: Path | None = None
    """The one folder outside the project that the model must be able to read and write."""
    version: str = ""
    calls_a_model: bool = True
    """False for a subcommand that only manages the host."""
    is_installed: bool = False
    """Whether the host loads our plugin, hooks and skill by itself. They then serve this launch."""
    lend: Lend = field(default=lambda url, login: url)
    """As `route`, for a host whose requests the proxy is to sign again with that login."""
    at_exit: ExitStack = field(default_factory=ExitStack)

    def ask(self, *arguments: str, into: IO[bytes] | int = PIPE) -> CompletedProcess[bytes]:
        """Runs a command of the host's that calls no model."""
        command, env = [self.program, *arguments], self.environment
        try:
            return run(command, env=env, stdin=DEVNULL, stdout=into, stderr=DEVNULL, timeout=60)
        except (OSError, TimeoutExpired) as error:
            raise LaunchError(f"cannot run {self.program}: {error}") from None

    def read_version(self, *, may_ask: bool = True) -> str:
        """From its npm package if it has one, since asking can take as long as a prompt."""
        for folder in Path(self.program).resolve().parents[:3]:
            if "node_modules" in folder.parent.parts[-2:]:
                with suppress(OSError, ValueError, KeyError, TypeError):
                    return str(json.loads((folder / "package.json").read_bytes())["version"])
        match = re.search(rb"\d+\.\d+\.\d+", self.ask("--version").stdout if may_ask else b"")
        return match[0].decode() if match else ""


@dataclass
class Setup:
    """One host at `install`. Its module adds to `entries`. Nothing is written yet."""

    program: str | None
    folder: Path
    settings: Settings
    service: Service
    read: Callable[[Path], Json]
    """A settings file, as it is without our entries."""
    may_start_the_host: bool
    """Not in a dry run, since a host writes files of its own whenever it starts."""
    entries: dict[Path, list[Entry]] = field(default_factory=dict)
    upstreams: list[str] = field(default_factory=list)
    base_urls: list[str] = field(default_factory=list)
    bypass: str = ""
    """Why the host's requests will go around the service, if they will."""

    def put(self, path: Path, keys: list[str], value: object, *, in_list: bool = False) -> None:
        self.entries.setdefault(path, []).append(Entry(keys, value, in_list))

    def launch(self, **variables: str) -> Launch | None:
        """For asking the host, if it is on the PATH."""
        if not self.program:
            return None
        return Launch(self.program, [], os.environ | variables, self.settings, self.folder, str)

    def route(self, url: str, scheme: str = "http") -> str:
        self.upstreams.append(checked_upstream(self.service.upstream_of(url) or url))
        self.base_urls.append(self.service.url_for(self.upstreams[-1]).replace("http", scheme, 1))
        return self.base_urls[-1]


@dataclass(frozen=True)
class Host:
    title: str
    package: str
    """Its name on npm."""
    tested: tuple[str, ...]
    prepare: Callable[[Launch], None]
    saved_session: Callable[[Launch, str], Path | None]
    """The host's own transcript of a session, by the id that its requests carry."""
    folder: Callable[[Mapping[str, str]], Path]
    """Where its settings are, given the environment."""
    own_files: Callable[[Service], dict[str, bytes]]
    """What `install` adds to that folder. Files that load by themselves are better than edits."""
    set_up: Callable[[Setup], None] = lambda setup: None
    caveat: str = ""
    """What the user should know of it once it is installed."""
    copies: Mapping[str, Entry] = field(default_factory=dict)
    """By file: entries of ours that the host may copy there, and `uninstall` must take out."""


def host_named(command: str) -> Host:
    host: Host = import_module(f"unabridged.hosts.{HOSTS[command].replace('-', '_')}").HOST
    return host
