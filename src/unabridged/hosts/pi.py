"""Pi. Its extension does the routing, since only Pi knows its providers' URLs."""

from itertools import pairwise
from pathlib import Path

from unabridged.hosts.launch import PLUGINS, SKILL, Host, Launch

# These manage Pi itself, call no model, and take no extension.
_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def prepare(launch: Launch) -> None:
    if launch.arguments and launch.arguments[0] in _SUBCOMMANDS:
        launch.calls_a_model = False
        return
    has_skill = launch.settings.skill and not {"--no-skills", "-ns"} & {*launch.arguments}
    skill = ["--skill", str(SKILL)] if has_skill else []
    launch.arguments[:0] = ["-e", str(PLUGINS / "pi.js"), *skill]
    launch.environment["UNABRIDGED_COMPACTION"] = launch.settings.compaction


def saved_session(launch: Launch, session: str) -> Path | None:
    arguments, environment = launch.arguments, launch.environment
    agent = Path(environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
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


HOST = Host("Pi", "@earendil-works/pi-coding-agent", ("1.10.0",), prepare, saved_session)
