"""Where each host keeps its saved sessions."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from unabridged.transcripts.shapes import string

_SUFFIXES = (".jsonl", ".json", ".traj")


def hosts_files() -> Iterator[Path]:
    """Each holds a session, except OpenCode's databases, which hold many."""
    pi = _folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    folders = (
        _folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects",
        _codex_home() / "sessions",
        _codex_home() / "archived_sessions",
        _folder("PI_CODING_AGENT_SESSION_DIR", _pi_setting(pi) or str(pi / "sessions")),
    )
    for folder in folders:
        yield from (each for each in files_in(folder) if each.suffix == ".jsonl" or each.is_dir())
    yield from gemini_files(gemini_folder(os.environ))
    opencode = _folder("XDG_DATA_HOME", "~/.local/share") / "opencode"
    if named := os.environ.get("OPENCODE_DB"):
        yield from filter(Path.is_file, [opencode / named])
    else:
        yield from sorted(opencode.glob("opencode*.db"))


def files_in(folder: Path) -> Iterator[Path]:
    """Those that could hold sessions, at any depth, and any folder that cannot be listed."""
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unlisted.append):
        folders.sort()
        for file in (Path(parent, name) for name in sorted(names)):
            if file.suffix.lower() in _SUFFIXES or file.match("opencode*.db"):
                yield file
    yield from (Path(each.filename) for each in unlisted if isinstance(each, PermissionError))


def gemini_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GEMINI_CLI_HOME") or "~").expanduser() / ".gemini"


def gemini_files(folder: Path) -> Iterator[Path]:
    for chats in sorted(folder.glob("tmp/*/chats")):
        yield from files_in(chats)


def codex_titles() -> dict[str, str]:
    """By session. Codex keeps them apart from the sessions, the latest last."""
    titles = {}
    with suppress(OSError):
        for line in (_codex_home() / "session_index.jsonl").read_bytes().splitlines():
            with suppress(ValueError, RecursionError):
                entry = json.loads(line)
                titles[string(entry, "id")] = string(entry, "thread_name")
    return titles


def _codex_home() -> Path:
    return _folder("CODEX_HOME", "~/.codex")


def _pi_setting(agent_folder: Path) -> str:
    with suppress(OSError, ValueError):
        return string(json.loads((agent_folder / "settings.json").read_bytes()), "sessionDir")
    return ""


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
