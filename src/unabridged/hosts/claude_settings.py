"""Claude Code's settings, read as it reads them. Nothing here writes."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from unabridged.config.projects import main_checkout
from unabridged.core.model.messages import Json
from unabridged.hosts.launch import LaunchError
from unabridged.transcripts.shapes import dig

MANAGED = Path(
    {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": "C:/Program Files/ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
)


def read(source: Path | str) -> Json | None:
    """A file, or JSON text. None where the host would not load it either."""
    try:
        value = json.loads(source.read_bytes() if isinstance(source, Path) else source)
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def read_argument(value: str) -> Json | None:
    return read(value if value.lstrip().startswith("{") else Path(value))


def table(value: object, *keys: str) -> Json:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def variables(*layers: Json | None) -> dict[str, str]:
    """What these settings put in the environment. The last wins."""
    return {key: str(value) for layer in layers for key, value in table(layer, "env").items()}


def options(arguments: Sequence[str]) -> list[str]:
    """The arguments before `--`, with `--flag=value` as two."""
    return [
        part
        for argument in takewhile("--".__ne__, arguments)
        for part in (argument.split("=", 1) if re.match(r"--[\w-]+=", argument) else [argument])
    ]


def last_value(arguments: Sequence[str], flag: str) -> str | None:
    given = options(arguments)
    return next((given[at + 1] for at in range(len(given) - 2, -1, -1) if given[at] == flag), None)


def config_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def state(environment: Mapping[str, str]) -> Json:
    return read(Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json") or {}


def managed() -> Json:
    files = [MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))]
    layers = [read(file) or {} for file in files]
    merged = {key: value for layer in layers for key, value in layer.items()}
    return merged | {"env": variables(*layers)}


def project_folders() -> list[Path]:
    """From here up to the repository's root, then a worktree's main checkout. Else all parents."""
    folders = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        folders.append(folder)
        if (folder / ".git").exists():
            main = main_checkout(folder)
            return [*folders, main] if main != folder and (main / ".git").exists() else folders
    return folders


def is_trusted(arguments: Sequence[str], environment: Mapping[str, str]) -> bool:
    """Without a terminal the host asks no question, and applies a project's settings."""
    if not sys.stdout.isatty() or {"-p", "--print"} & {*options(arguments)}:
        return True
    projects = table(state(environment), "projects")
    return any(
        table(projects, folder.as_posix()).get("hasTrustDialogAccepted") is True
        for folder in project_folders()
    )


def layers(
    arguments: Sequence[str], environment: Mapping[str, str], project: bool = True
) -> list[Json | None]:
    """All but the managed settings, the weakest first."""
    root = [folder for folder in project_folders()[-1:] if (folder / ".git").exists()]
    files = {"user": [config_folder(environment) / "settings.json"]}
    if project:
        files["project"] = [Path(".claude/settings.json")]
        files["local"] = [folder / ".claude/settings.local.json" for folder in (Path(), *root)]
    chosen = (
        "" if "--restricted" in options(arguments) else last_value(arguments, "--setting-sources")
    )
    sources = [name for name in files if chosen is None or name in chosen]
    found = [read(file) for name in sources for file in files[name]]
    return [state(environment), *found, from_flag(arguments)]


def from_flag(arguments: Sequence[str]) -> Json:
    """The user's `--settings`, in a form that means the same when written somewhere else."""
    if (given := last_value(arguments, "--settings")) is None:
        return {}
    if (settings := read_argument(given)) is None:
        raise LaunchError("--settings takes a JSON object, or the path of a file that holds one")
    # Paths in rules start from the folder of the file that holds them.
    anchor = Path.cwd() if given.lstrip().startswith("{") else Path(given).absolute().parent
    for rules in table(settings, "permissions").values():
        for at, rule in enumerate(rules if isinstance(rules, list) else ()):
            if match := re.fullmatch(r"(Read|Edit|Write)\((/(?!/).*)", str(rule)):
                rules[at] = f"{match[1]}(/{anchor.as_posix()}{match[2]}"
    for paths in table(settings, "sandbox", "filesystem").values():
        for at, path in enumerate(paths if isinstance(paths, list) else ()):
            if not str(path).startswith("~"):
                paths[at] = str(anchor / str(path))
    return settings


def profile_url(environment: Mapping[str, str]) -> str:
    """The base URL in the active profile of Anthropic's SDKs, which the host may sign in with."""
    home = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folder = Path(environment.get("ANTHROPIC_CONFIG_DIR") or home / "anthropic")
    pointer = folder / "active_config"
    active = pointer.read_text(errors="replace").strip() if pointer.is_file() else ""
    name = environment.get("ANTHROPIC_PROFILE") or active or "default"
    return str(table(read(folder / "configs" / f"{name}.json")).get("base_url") or "")


def has_server(name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> bool:
    """Whether the user has an MCP server of this name."""
    given, own, folders = options(arguments), state(environment), project_folders()
    configs = [own, *(table(own, "projects", folder.as_posix()) for folder in folders)]
    configs += [read(folder / ".mcp.json") or {} for folder in folders]
    for at in (at for at, flag in enumerate(given) if flag == "--mcp-config"):
        values = takewhile(lambda value: not value.startswith("-"), given[at + 1 :])
        configs += [read_argument(value) or {} for value in values]
    return any(name in table(config, "mcpServers") for config in configs)
