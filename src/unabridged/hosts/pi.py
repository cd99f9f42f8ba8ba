"""Pi. Its extension does the routing, since only Pi knows its providers' URLs."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from unabridged.hosts.launch import PLUGINS, SKILL, Host, Launch, plugin_files, skill_files
from unabridged.service import Service

# These manage Pi itself, call no model, and take no extension.
_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def prepare(launch: Launch) -> None:
    if launch.arguments and launch.arguments[0] in _SUBCOMMANDS:
        launch.calls_a_model = False
        return
    given = {*launch.arguments}
    if launch.settings.skill and not launch.is_installed and not {"--no-skills", "-ns"} & given:
        launch.arguments[:0] = ["--skill", str(SKILL)]
    if not launch.is_installed or {"--no-extensions", "-ne"} & given:
        launch.arguments[:0] = ["-e", str(PLUGINS / "pi.js")]


def agent_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def own_files(service: Service) -> dict[str, bytes]:
    files = plugin_files("extensions/unabridged", service, "control.js", "pi.js")
    files["extensions/unabridged/index.js"] = files.pop("extensions/unabridged/pi.js")
    return files | skill_files("skills/unabridged")


def saved_session(launch: Launch, session: str) -> Path | None:
    arguments, environment = launch.arguments, launch.environment
    agent = agent_folder(environment)
    named = [
        Path(value) for flag, value in pairwise(arguments) if flag in ("--session", "--session-dir")
    ]
    folders = [*named, Path(environment.get("PI_CODING_AGENT_SESSION_DIR") or agent / "sessions")]
    files = (
        file for path in folders for file in ([path] if path.is_file() else path.rglob("*.jsonl"))
    )
    return next(
        (file for file in files if file in named or file.stem.endswith(f"_{session}")), None
    )


HOST = Host(
    "Pi",
    "@earendil-works/pi-coding-agent",
    ("1.10.0",),
    prepare,
    saved_session,
    agent_folder,
    own_files,
)
