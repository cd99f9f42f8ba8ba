"""OpenCode 1 and 2. Their plugins do the routing, since only OpenCode knows its providers' URLs."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from unabridged.config.importing import parse_jsonc
from unabridged.config.installation import Entry
from unabridged.core.model.messages import Json, stable_hash
from unabridged.core.text import decoded
from unabridged.hosts.launch import (
    PLUGINS,
    SKILL,
    Host,
    Launch,
    LaunchError,
    Setup,
    plugin_files,
    skill_files,
)
from unabridged.service import Service

# These call no model. `service` must not keep a plugin that belongs to one launch.
_MANAGING = re.compile(
    "agent|api|auth|completion|db|debug|export|import|mcp|models|pair|plug|plugin|providers|reload"
    "|service|session|stats|uninstall|update|upgrade"
)
_SERVERS = ("acp", "serve")
_CLIENTS = ("mini", "run")
_TAKES_A_VALUE = ("--agent", "--log-level", "--model", "--prompt", "--session", "-m", "-s")
_RETRIES = "npm_config_fetch_retries"
_PLUGIN = "plugins/unabridged"
_VERSION_1_TUI = f"./{_PLUGIN}/opencode1/tui.tsx"
# Version 1 loads the files in `plugins`, and version 2 the folders as well.
_VERSION_1_ENTRY = b"""\
const load = () => import("./unabridged/opencode1/server.js")
const server = async (input) => (await load()).default.server(input)
export default { id: "unabridged.1", server, setup() {} }
"""


def prepare(launch: Launch) -> None:
    arguments, environment = launch.arguments, launch.environment
    position = _subcommand(arguments)
    name = "" if position is None else arguments[position]
    if _MANAGING.fullmatch(name):
        launch.calls_a_model = False
        return
    if reason := _bypass(launch, name):
        launch.warnings.append(f"{reason}, so its requests will not go through the proxy")
        return
    source = "OPENCODE_CONFIG_CONTENT"
    config = _parse(environment.get(source, ""), source)
    skills = str(SKILL.parent) if launch.settings.skill and not launch.is_installed else ""
    if _is_version_1(launch):
        if not launch.is_installed:
            _append(config, "plugin", (PLUGINS / "opencode1/server.js").as_uri(), source)
            _add_tui_plugin(launch)
        # The plugin adds it, since a list given here would replace the user's own.
        environment["UNABRIDGED_SKILLS_FOLDER"] = skills
        environment["OPENCODE_EXPERIMENTAL_WEBSOCKETS"] = "false"
        # With any plugin, the start waits for an npm install that retries for minutes when offline.
        if _RETRIES not in map(str.lower, environment):
            environment |= {_RETRIES: "0", "UNABRIDGED_UNSET": _RETRIES}
    else:
        if not launch.is_installed:
            _append(config, "plugins", (PLUGINS / "opencode2").as_uri(), source)
        # Version 2 also takes version 1's form of `skills`, which is no list to add to.
        if isinstance(older := config.get("skills"), dict):
            config["skills"] = [*older.get("paths", ()), *older.get("urls", ())]
        if skills:
            _append(config, "skills", skills, source)
        if launch.mirrors:
            rule = {"action": "external_directory", "resource": f"{launch.mirrors}/*"}
            _append(config, "permissions", rule | {"effect": "allow"}, source)
        # The shared background service keeps the configuration of whoever started it.
        if name not in _SERVERS and "--standalone" not in _flags(arguments):
            after = position + 1 if position is not None and name in _CLIENTS else 0
            arguments.insert(after, "--standalone")
    if launch.settings.compaction == "off":
        own = config.get("compaction")
        config["compaction"] = (own if isinstance(own, dict) else {}) | {"auto": False}
    environment[source] = json.dumps(config, ensure_ascii=False)


def _is_version_1(launch: Launch) -> bool:
    return launch.version.startswith("1.")


def _flags(arguments: list[str]) -> set[str]:
    end = arguments.index("--") if "--" in arguments else None
    return {argument.partition("=")[0] for argument in arguments[:end]}


def _subcommand(arguments: list[str]) -> int | None:
    """Where the first word is: a subcommand, or the folder to open."""
    for position, (before, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        if argument == "--":
            break
        if not argument.startswith("-") and before not in _TAKES_A_VALUE:
            return position
    return None


def _bypass(launch: Launch, subcommand: str) -> str:
    flags = _flags(launch.arguments)
    if subcommand == "attach" or flags & {"--attach", "--server"}:
        return "OpenCode is joining a server that is already running"
    if "--service" in flags:
        return "OpenCode's background service outlives this launch"
    pure = launch.environment.get("OPENCODE_PURE", "").lower() in ("1", "true")
    if _is_version_1(launch) and (pure or "--pure" in flags):
        return "OpenCode loads no plugins in pure mode"
    return ""


def _parse(text: str, source: str) -> Json:
    try:
        return parse_jsonc(text)
    except ValueError:
        raise LaunchError(f"cannot add our plugin to {source}: it is not a JSON object") from None


def _append(config: Json, key: str, ours: object, source: str) -> None:
    theirs = config.get(key) or []
    if not isinstance(theirs, list):
        raise LaunchError(f"cannot add our plugin to {source}: its {key!r} is not a list")
    config[key] = [*(each for each in theirs if each != ours), ours]


def _add_tui_plugin(launch: Launch) -> None:
    """The variable names one file, so ours takes in the one that the user named."""
    source, config = "OPENCODE_TUI_CONFIG", {}
    if (own := Path(launch.environment.get(source, ""))).is_file():
        try:
            config = _anchored(_parse(decoded(own.read_bytes()), source), own.absolute().parent)
        except (OSError, UnicodeError) as error:
            raise LaunchError(f"cannot read {source}: {error}") from None
    _append(config, "plugin", (PLUGINS / "opencode1/tui.tsx").as_uri(), source)
    path = launch.folder / "tui.json"
    path.write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    launch.environment[source] = str(path)


def _anchored(config: Json, folder: Path) -> Json:
    """A TUI configuration with its relative paths made absolute, starting from `folder`."""

    def visit(value: object, key: str) -> object:
        match value:
            case dict():
                return {k: visit(v, key if key == "sounds" else k) for k, v in value.items()}
            case list():
                return [visit(each, key) for each in value]
            case str() if key == "sounds" or (key == "plugin" and value.startswith(".")):
                return value if value.startswith(("file:", "{", "~")) else str(folder / value)
            case str():
                return re.sub(r"(?<=\{file:)[^~}][^}]*", lambda path: str(folder / path[0]), value)
        return value

    nested = config.pop("tui", None)
    config = (nested if isinstance(nested, dict) else {}) | config
    return {key: visit(value, key) for key, value in config.items()}


def saved_session(launch: Launch, session: str) -> Path | None:
    """Through OpenCode's own export, since its database also holds credentials."""
    if not re.fullmatch(r"ses[\w-]+", session):
        return None
    export = (
        ["export", "--pure"] if _is_version_1(launch) else ["session", "export", "--standalone"]
    )
    path = launch.folder / f"{stable_hash(session)}.json"
    # A file, because OpenCode can exit before a pipe has taken a long export.
    with path.open("wb") as file, suppress(LaunchError):
        if launch.ask(*export, session, into=file).returncode == 0:
            return path
    return None


def config_folder(environment: Mapping[str, str]) -> Path:
    usual = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    return Path(environment.get("OPENCODE_CONFIG_DIR") or usual)


def own_files(service: Service) -> dict[str, bytes]:
    """For both versions, which share the folder, so that the user can change between them."""
    scripts = (file for file in sorted(PLUGINS.glob("opencode*/*")) if file.suffix != ".json")
    names = [file.relative_to(PLUGINS).as_posix() for file in scripts]
    return {
        **plugin_files(_PLUGIN, service, "control.js", *names),
        f"{_PLUGIN}/package.json": (PLUGINS / "opencode2/package.json").read_bytes(),
        f"{_PLUGIN}/index.js": b'export { default } from "./opencode2/index.js"\n',
        f"{_PLUGIN}/tui.tsx": b'export { default } from "./opencode2/tui.tsx"\n',
        f"{_PLUGIN}.js": _VERSION_1_ENTRY,
        **skill_files("skills/unabridged"),
    }


def set_up(setup: Setup) -> None:
    launch = setup.launch()
    if launch and launch.read_version(may_ask=setup.may_start_the_host).startswith("2."):
        # On version 1 the plugin turns compaction off.
        if setup.settings.compaction == "off":
            setup.put(_settings_file(setup, "opencode"), ["compaction", "auto"], False)
        return
    # Version 1 finds no terminal plugin by itself. Offline, npm's retries would delay its start.
    setup.put(_settings_file(setup, "tui"), ["plugin"], _VERSION_1_TUI, in_list=True)
    if "fetch-retries" not in setup.read(setup.folder / ".npmrc"):
        setup.put(setup.folder / ".npmrc", ["fetch-retries"], "0")


def _settings_file(setup: Setup, name: str) -> Path:
    with_comments = setup.folder / f"{name}.jsonc"
    return with_comments if with_comments.exists() else setup.folder / f"{name}.json"


HOST = Host(
    "OpenCode",
    "@opencode/cli",
    ("1.19.5", "2.2.5"),
    prepare,
    saved_session,
    config_folder,
    own_files,
    set_up,
    # Version 2 makes its cli.json from version 1's tui.json, our entry included.
    copies={"cli.json": Entry(["plugins"], _VERSION_1_TUI, in_list=True)},
)
