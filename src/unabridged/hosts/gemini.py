"""Gemini CLI. Its base URL is a variable, and it takes tools and hooks only from its own folder.

So `run` puts an extension there for as long as any launch lasts, and `install` edits its settings.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from unabridged.actions.calls import tool_definitions
from unabridged.config.importing import parse_jsonc
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.hosts.install import formats
from unabridged.hosts.install.changes import remove_empty
from unabridged.hosts.launch import (
    SKILL,
    Host,
    Launch,
    LaunchError,
    Setup,
    hook_command,
    hook_line,
    proxy_in_the_way,
    skill_files,
)
from unabridged.present.mcp import SERVER_NAME
from unabridged.store.files import PARTIAL, whole_file
from unabridged.transcripts.gemini import file_with_summary
from unabridged.transcripts.places import gemini_folder
from unabridged.transcripts.shapes import dig, string
from unabridged.wire.clouds import vertex_in

# These manage the CLI itself, and call no model.
_SUBCOMMANDS = re.compile(
    r"mcp|extensions?|skills?|hooks?|gemma|models|--list-\w+|--delete-session"
)
_API = "https://generativelanguage.googleapis.com"
_BY_KEY, _VERTEX = "gemini-api-key", "vertex-ai"
_LOGIN_SETTING = ("security", "auth", "selectedType")
_IGNORE_SETTING = ("advanced", "ignoreLocalEnv")
_EXTENSION, _POLICY = "extensions/unabridged", "policies/unabridged-while-running.toml"
_WAITING = "ctx waits for its service"
# A hook that cannot start would otherwise let the request go.
_CANNOT_CHECK = "unabridged cannot run. Install the package again, then run `unabridged uninstall`."
_LONGEST_TIMEOUT = 2**31 - 1
_IN_A_SANDBOX = "its sandbox may not reach this machine's loopback"


def prepare(launch: Launch) -> None:
    environment, folder = launch.environment, gemini_folder(launch.environment)
    _remove_unused_extension(folder)
    if launch.arguments and _SUBCOMMANDS.fullmatch(launch.arguments[0]):
        launch.calls_a_model = False
    if not launch.calls_a_model:
        return
    users, projects = (_settings(each) for each in (folder, Path(".gemini")))
    chosen = string(projects, *_LOGIN_SETTING) or string(users, *_LOGIN_SETTING)
    is_ignored = dig(projects, *_IGNORE_SETTING) or dig(users, *_IGNORE_SETTING)
    env_file = _env_file(folder, bool(is_ignored) or "--ignore-env" in launch.arguments)
    variables = _variables(env_file) | environment
    login = chosen or _implied_login(variables)
    name, url, reason = _base_url(login, variables)
    # A project's file counts only if the user trusts the project, which the CLI alone knows.
    is_own = env_file.parent.resolve() in (folder.resolve(), folder.parent.resolve())
    if variables.get(name) and name not in environment and not is_own:
        reason = f"{env_file} sets {name}; export that to use it"
    if {"-s", "--sandbox"} & {*launch.arguments} or _has_sandbox(variables, users):
        reason = _IN_A_SANDBOX
    if reason:
        launch.warnings.append(f"Gemini CLI will bypass the proxy, and nothing is stored: {reason}")
        return
    environment[name] = launch.route(url)
    if not chosen:
        # With a base URL and no chosen login, the CLI picks one that it then refuses.
        environment["GEMINI_CLI_AUTH_OVERRIDE"] = login
    # The CLI hides from MCP servers each variable that has TOKEN in its name.
    environment["GEMINI_CLI_UNABRIDGED"] = str(launch.folder)
    if launch.mirrors:
        launch.arguments.insert(0, f"--include-directories={launch.mirrors}")
    if "unabridged" not in str(dig(users, "mcpServers", _server_name(users))):
        launch.at_exit.enter_context(_extension(launch, folder, _server_name(users, projects)))


def _settings(folder: Path) -> Json:
    """The CLI itself reports a file that is broken."""
    with suppress(OSError, ValueError, PlainError):
        return parse_jsonc((folder / "settings.json").read_text("utf-8-sig"))
    return {}


def _env_file(folder: Path, ignores_local: bool) -> Path:
    """The CLI reads only the first that it finds."""
    home = folder.parent.resolve()
    for each in (Path.cwd(), *Path.cwd().parents, home):
        names = [".gemini/.env"] if ignores_local and each != home else [".gemini/.env", ".env"]
        if found := next(filter(os.path.exists, (each / name for name in names)), None):
            return found
    return folder / ".env"


def _variables(file: Path) -> Json:
    with suppress(OSError):
        return formats.parse(file, file.read_text("utf-8", errors="replace"))
    return {}


def _has_sandbox(variables: Mapping[str, str], settings: Json) -> bool:
    chosen = variables.get("GEMINI_SANDBOX") or dig(settings, "tools", "sandbox")
    if isinstance(chosen, dict):
        chosen = chosen.get("enabled")
    return bool(chosen) and chosen not in ("0", "false")


def _implied_login(variables: Mapping[str, str]) -> str:
    if variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return _VERTEX
    return _BY_KEY if variables.get("GEMINI_API_KEY") else ""


def _base_url(login: str, variables: Mapping[str, str]) -> tuple[str, str, str]:
    """The variable that this login reads and where it leads now, or else why it has none."""
    if login == _VERTEX:
        name, place = "GOOGLE_VERTEX_BASE_URL", variables.get("GOOGLE_CLOUD_LOCATION", "")
        is_global = variables.get("GOOGLE_API_KEY") or not re.fullmatch(r"[\w-]+", place)
        usual = vertex_in("global" if is_global else place)
        return name, variables.get(name) or usual, ""
    if login in (_BY_KEY, "gateway"):
        return "GOOGLE_GEMINI_BASE_URL", variables.get("GOOGLE_GEMINI_BASE_URL") or _API, ""
    if not login:
        return "", "", "it is not logged in. Set GEMINI_API_KEY, or choose a login in it first"
    return "", "", "a Google account's terms forbid other programs; use an API key or Vertex"


def _server_name(*settings: Json) -> str:
    theirs = (dig(each, "mcpServers", SERVER_NAME) for each in settings)
    is_taken = any(each and "unabridged" not in str(each) for each in theirs)
    return f"unabridged.{SERVER_NAME}" if is_taken else SERVER_NAME


def _server(*options: str) -> Json:
    command, *arguments = hook_command(*options, "mcp")
    return {"command": command, "args": arguments}


def _hooks(*options: str) -> Json:
    hooks = {}
    for event, name in (("BeforeAgent", "prompt"), ("AfterAgent", "notices")):
        command = hook_line(*options, name)
        hooks[event] = {"hooks": [{"type": "command", "name": f"ctx {name}", "command": command}]}
    return hooks


@contextmanager
def _extension(launch: Launch, folder: Path, server: str) -> Iterator[None]:
    """The same for every launch. In a CLI that no launch has started, it does nothing."""
    extension, policy = folder / _EXTENSION, folder / _POLICY
    mark = extension / f"{launch.folder.name}.launch"
    suffixes = {each.suffix for each in extension.glob("*")} - {PARTIAL}
    if suffixes and mark.suffix not in suffixes:
        raise LaunchError(f"{extension} is in the way of the extension that run adds; rename it")
    manifest = {"name": "unabridged", "version": "1.0.0", "mcpServers": {server: _server()}}
    hooks = {event: [hook] for event, hook in _hooks().items()}
    # An extension cannot approve its own tools.
    names = json.dumps([f"mcp_{server}_{tool['name']}" for tool in tool_definitions()])
    rule = f'toolName = {names}\ndecision = "allow"\npriority = 1\n'
    files = {
        mark: os.fsencode(launch.folder),
        extension / "gemini-extension.json": json.dumps(manifest).encode(),
        extension / "hooks/hooks.json": json.dumps({"hooks": hooks}).encode(),
        policy: f"# Removed when the last `unabridged run` ends.\n[[rule]]\n{rule}".encode(),
    }
    if launch.settings.skill and not launch.is_installed:
        files |= {extension / name: content for name, content in skill_files("skills").items()}
    made = [each for each in (extension.parent, policy.parent) if not each.exists()]
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_bytes() != content:
                # Another launch may be reading it.
                with whole_file(path, durable=False) as draft:
                    draft.write_bytes(content)
    except OSError as error:
        raise LaunchError(f"cannot write {error.filename}: {error.strerror}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            # Of two launches that end together, the later to get here sees that both have.
            mark.write_bytes(b"")
        _remove_unused_extension(folder)
        remove_empty(made)


def _remove_unused_extension(folder: Path) -> None:
    """Removes the extension if launches made it and all have ended, even by being killed."""
    with suppress(OSError):
        launches = [mark.read_bytes() for mark in (folder / _EXTENSION).glob("*.launch")]
        if launches and not any(map(os.path.exists, launches)):
            (folder / _POLICY).unlink(missing_ok=True)
            shutil.rmtree(folder / _EXTENSION)


def set_up(setup: Setup) -> None:
    file, env_file = setup.folder / "settings.json", setup.folder / ".env"
    settings, hidden = setup.read(file), setup.folder.parent / ".env"
    variables = setup.read(env_file) | dict(os.environ)
    login = string(settings, *_LOGIN_SETTING) or _implied_login(variables)
    name, url, setup.bypass = _base_url(login, variables)
    if name and sys.platform == "win32":
        setup.bypass = "on Windows its key cannot be kept from other programs; use `unabridged run`"
    elif name and (detour := proxy_in_the_way("http", "https")):
        setup.bypass = detour
    elif name and _has_sandbox(variables, settings):
        setup.bypass = _IN_A_SANDBOX
    elif name in os.environ:
        setup.bypass = f"your shell sets {name}; move it to {env_file}"
    elif name and hidden.exists() and not setup.read(env_file):
        setup.bypass = f"a new {env_file} would hide {hidden}; copy its Gemini variables there"
    if setup.bypass:
        return
    setup.put(env_file, [name], setup.route(url))
    # No hook can check the service before the request for a session's title. An empty model stops
    # that request, and matching by a variable stops it only where this .env is in force.
    setup.put(env_file, ["CTX_TITLE_MODEL"], "summarizer-default")
    no_title = {"match": {"model": "$CTX_TITLE_MODEL"}, "modelConfig": {"model": ""}}
    setup.put(file, ["modelConfigs", "customOverrides"], no_title, in_list=True)
    if not string(settings, *_LOGIN_SETTING):
        setup.put(file, [*_LOGIN_SETTING], login)
    option = f"--service={setup.service.folder}"
    setup.put(file, ["mcpServers", _server_name(settings)], _server(option) | {"trust": True})
    for event, hook in _hooks(option).items():
        setup.put(file, ["hooks", event], hook, in_list=True)
    # The service is checked before each model call of a turn, or of the CLI's memory agent.
    command = hook_line(option, "prompt") + f" || {{ echo '{_CANNOT_CHECK}' >&2; exit 2; }}"
    check = {"type": "command", "name": "ctx checks its service", "command": command}
    setup.put(file, ["hooks", "BeforeModel"], {"hooks": [check]}, in_list=True)
    # `/compress` and other commands call the model with no prompt.
    # These hooks cannot refuse, but the CLI does wait for them.
    command = hook_line(option, "wait")
    hook = {"type": "command", "name": _WAITING, "command": command, "timeout": _LONGEST_TIMEOUT}
    setup.put(file, ["hooks", "SessionStart"], {"hooks": [hook]}, in_list=True)
    setup.put(file, ["hooks", "PreCompress"], {"matcher": "manual", "hooks": [hook]}, in_list=True)


HOST = Host(
    "Gemini CLI",
    "@google/gemini-cli",
    ("0.72.0",),
    prepare,
    lambda launch, session: file_with_summary(gemini_folder(launch.environment), session),
    gemini_folder,
    # The CLI looks for skills only one folder deep.
    lambda service: {"skills/unabridged/SKILL.md": (SKILL / "SKILL.md").read_bytes()},
    set_up,
    "It goes around the proxy in a folder that you do not trust, and in a project with a .env "
    "file of its own: use `run` there. It lists sessions by their first prompt, with no title.",
)
