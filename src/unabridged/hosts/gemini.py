"""Gemini CLI. Its base URL is a variable, and it takes tools and hooks only from its own folder.

So `run` puts an extension there for as long as any launch lasts, and `install` edits its settings.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from unabridged.actions.calls import tool_definitions
from unabridged.config.importing import parse_jsonc
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.hosts.launch import (
    SERVER_NAME,
    SKILL,
    Host,
    Launch,
    LaunchError,
    Setup,
    own_command,
    shell_line,
    skill_files,
)
from unabridged.service.state import LOOPBACK
from unabridged.transcripts.gemini import file_with_summary
from unabridged.transcripts.places import gemini_folder
from unabridged.transcripts.shapes import dig, string

# These manage the CLI itself, and call no model.
_SUBCOMMANDS = re.compile(
    r"mcp|extensions?|skills?|hooks?|gemma|models|--list-\w+|--delete-session"
)
_API = "https://generativelanguage.googleapis.com"
_BY_KEY, _VERTEX = "gemini-api-key", "vertex-ai"
_LOGIN_SETTING = ("security", "auth", "selectedType")
_ENV_LINE = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]*)""")


def prepare(launch: Launch) -> None:
    environment, folder = launch.environment, gemini_folder(launch.environment)
    if launch.arguments and _SUBCOMMANDS.fullmatch(launch.arguments[0]):
        launch.calls_a_model = False
    if not launch.calls_a_model:
        return
    users, projects = (_settings(each) for each in (folder, Path(".gemini")))
    chosen = string(projects, *_LOGIN_SETTING) or string(users, *_LOGIN_SETTING)
    env_files = [*_env_files(Path.cwd(), folder)][:1]
    # A project's file counts only if the user trusts the project, which the CLI alone knows.
    own = [each for each in env_files if each.parent in (folder, folder.parent)]
    variables = _variables(env_files) | environment
    login = chosen or _implied_login(variables)
    name, url, reason = _base_url(login, variables)
    if variables.get(name) and name not in _variables(own) | environment:
        reason = f"{env_files[0]} sets {name}; export that to use it"
    sandbox = variables.get("GEMINI_SANDBOX") or dig(users, "tools", "sandbox")
    if {"-s", "--sandbox"} & {*launch.arguments} or (sandbox and sandbox not in ("0", "false")):
        reason = "its sandbox may not reach this machine's loopback"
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


def _env_files(start: Path, folder: Path) -> Iterator[Path]:
    """The CLI reads only the first."""
    for each in (start, *start.parents, folder.parent):
        yield from filter(Path.is_file, (each / ".gemini/.env", each / ".env"))


def _variables(files: list[Path]) -> dict[str, str]:
    with suppress(OSError):
        return dict(_ENV_LINE.findall("".join(f.read_text(errors="replace") for f in files)))
    return {}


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
        if place in ("us", "eu"):
            usual = f"https://aiplatform.{place}.rep.googleapis.com"
        elif (
            place == "global"
            or variables.get("GOOGLE_API_KEY")
            or not re.fullmatch(r"[\w-]+", place)
        ):
            usual = "https://aiplatform.googleapis.com"
        else:
            usual = f"https://{place}-aiplatform.googleapis.com"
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
    command, *arguments = own_command("unabridged.hosts.hooks", *options, "mcp")
    return {"command": command, "args": arguments}


def _hooks(*options: str) -> Json:
    hooks = {}
    for event, name in (("BeforeAgent", "prompt"), ("AfterAgent", "notices")):
        command = shell_line(own_command("unabridged.hosts.hooks", *options, name))
        hooks[event] = {"hooks": [{"type": "command", "name": f"ctx {name}", "command": command}]}
    return hooks


@contextmanager
def _extension(launch: Launch, folder: Path, server: str) -> Iterator[None]:
    """The same for every launch. In a CLI that no launch has started, it does nothing."""
    extension, policy = folder / "extensions/unabridged", folder / "policies/unabridged.toml"
    manifest = {"name": "unabridged", "version": "1.0.0", "mcpServers": {server: _server()}}
    hooks = {event: [hook] for event, hook in _hooks().items()}
    # An extension cannot approve its own tools.
    names = json.dumps([f"mcp_{server}_{tool['name']}" for tool in tool_definitions()])
    rule = f'toolName = {names}\ndecision = "allow"\npriority = 1\n'
    files = {
        extension / "gemini-extension.json": json.dumps(manifest).encode(),
        extension / "hooks/hooks.json": json.dumps({"hooks": hooks}).encode(),
        policy: f"[[rule]]\n{rule}".encode(),
        extension / f"{launch.folder.name}.launch": os.fsencode(launch.folder),
    }
    if launch.settings.skill and not launch.is_installed:
        files |= {extension / name: content for name, content in skill_files("skills").items()}
    made = [each for each in (extension.parent, policy.parent) if not each.exists()]
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)
    except OSError as error:
        raise LaunchError(f"cannot write {error.filename}: {error.strerror}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            launches = {Path(os.fsdecode(f.read_bytes())) for f in extension.glob("*.launch")}
            if not any(each.exists() for each in launches - {launch.folder}):
                policy.unlink(missing_ok=True)
                shutil.rmtree(extension)
                for each in made:
                    each.rmdir()


def set_up(setup: Setup) -> None:
    from urllib.request import getproxies, proxy_bypass

    file, env_file = setup.folder / "settings.json", setup.folder / ".env"
    settings, hidden = setup.read(file), setup.folder.parent / ".env"
    variables = _variables([*filter(Path.is_file, [env_file])]) | dict(os.environ)
    login = string(settings, *_LOGIN_SETTING) or _implied_login(variables)
    name, url, setup.bypass = _base_url(login, variables)
    if name and getproxies().keys() & {"http", "https"} and not proxy_bypass(LOOPBACK):
        setup.bypass = f"it would reach the service through your proxy; add {LOOPBACK} to NO_PROXY"
    elif name in os.environ:
        setup.bypass = f"your shell sets {name}; move it to {env_file}"
    elif name and hidden.exists() and not setup.read(env_file):
        setup.bypass = f"a new {env_file} would hide {hidden}; copy its Gemini variables there"
    if setup.bypass:
        return
    setup.put(env_file, [name], setup.route(url))
    if not string(settings, *_LOGIN_SETTING):
        setup.put(file, [*_LOGIN_SETTING], login)
    option = f"--service={setup.service.folder}"
    setup.put(file, ["mcpServers", _server_name(settings)], _server(option) | {"trust": True})
    for event, hook in _hooks(option).items():
        setup.put(file, ["hooks", event], hook, in_list=True)


HOST = Host(
    "Gemini CLI",
    "@google/gemini-cli",
    ("0.72.0",),
    prepare,
    lambda launch, session: file_with_summary(gemini_folder(launch.environment), session),
    gemini_folder,
    # It looks for skills only one folder deep.
    lambda service: {"skills/unabridged/SKILL.md": (SKILL / "SKILL.md").read_bytes()},
    set_up,
    "It goes around the proxy in a folder that you do not trust, and in a project with a .env "
    "file of its own: use `run` there.",
)
