"""What the launcher hands to a host's module, and what that module must provide."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from unabridged.core.settings.table import Settings

PLUGINS = Path(__file__).parent / "plugins"
SKILL = PLUGINS / "skills" / "managing-context"
SERVER_NAME = "ctx"


class LaunchError(Exception):
    """The host cannot be started. The message says why, in one line."""


def own_command(module: str, *arguments: str) -> list[str]:
    """Runs our code whatever the host's PATH, and never imports from the user's project."""
    return [sys.executable, "-P", "-m", module, *arguments]


@dataclass
class Launch:
    """One start of a host. Its module adds to `arguments` and `environment`."""

    program: str
    arguments: list[str]
    environment: dict[str, str]
    settings: Settings
    folder: Path
    """Private to this launch and removed after it: the place for generated files."""
    route: Callable[[str], str]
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

    @property
    def mcp_command(self) -> list[str]:
        return own_command("unabridged", "mcp")

    def ask(self, *arguments: str) -> str:
        """What the host prints for a command that calls no model."""
        try:
            done = subprocess.run(
                [self.program, *arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise LaunchError(f"cannot run {self.program}: {error}") from None
        return done.stdout.decode(errors="replace")

    def read_version(self) -> str:
        match = re.search(r"\d+\.\d+\.\d+", self.ask("--version"))
        return match[0] if match else ""


@dataclass(frozen=True)
class Host:
    title: str
    package: str
    """Its name on npm."""
    tested: tuple[str, ...]
    prepare: Callable[[Launch], None]
    saved_session: Callable[[Launch, str], Path | None]
    """The host's own transcript of a session, by the id that its requests carry."""
