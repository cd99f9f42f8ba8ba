"""Codex CLI. It is asked for its own configuration, and given ours as `-c` flags.

It has no plugins that could route it, so `install` writes the same settings into config.toml.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.hosts import codex_settings as user
from unabridged.hosts.launch import (
    SKILL,
    Host,
    Launch,
    Route,
    Setup,
    hook_command,
    hook_line,
    proxy_in_the_way,
    skill_files,
)
from unabridged.present.mcp import SERVER_NAME
from unabridged.service import certificate
from unabridged.wire.logins import API, BY_LOGIN, CHATGPT, CHATGPT_PATH

# These call no model from the process that we start.
_OTHER_COMMANDS = re.compile(
    r"agents|login|logout|mcp|plugin|remote-control|completion|update|doctor|sandbox|debug|queue"
    r"|(un)?archive|delete|migrate-rollouts|migrate-nfs-db|exec-server|features|help|apply|cloud"
)
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_A_SERVICES_URL = re.compile(r"https?://127\.0\.0\.1:\d+/[0-9a-f]{32}\b")
_SYSTEM, _SYSTEM_FILES = Path("/etc/codex"), ("config.toml", "managed_config.toml")
# Codex caps the limit at a share of the window, so both are raised. It caps the window in turn at
# the model's largest.
_NO_COMPACTION = {
    "model_auto_compact_token_limit": 100_000_000,
    "model_context_window": 100_000_000,
}
_TOKEN = "UNABRIDGED_MCP_TOKEN"
_SERVER = {
    "omit_tools_from": ["deferred", "code_mode"],
    "default_tools_approval_mode": "approve",
    # Otherwise the first request waits neither for the tools nor for the service.
    "required": True,
    "startup_timeout_sec": 60,
}


def prepare(launch: Launch) -> None:
    end = [*launch.arguments, "--"].index("--")
    line = user.CommandLine(launch.arguments[:end])
    if _OTHER_COMMANDS.fullmatch(line.subcommand) or line.last("-h", "--help", "-V", "--version"):
        launch.calls_a_model = False
        return
    if line.last("--remote", "--cloud"):
        launch.warnings.append("this session runs on another server, so it bypasses the proxy")
        return
    config, given = user.configuration(launch, line)
    ours = _routes(launch, config, line) | _mirror_and_skill(launch, config)
    if not launch.is_installed or line.last("--ignore-user-config"):
        theirs = given.get("hooks", {})
        hooks = _hooks(commands=launch.settings.commands)
        ours["hooks"] = {event: [*theirs.get(event, ()), hook] for event, hook in hooks.items()}
    name = _server_name(config)
    ours["mcp_servers"] = {name: _server_of_launch(launch, name in config.get("mcp_servers", {}))}
    if launch.settings.compaction == "off":
        ours |= _NO_COMPACTION
    # The last flag for a key replaces the others, so ours stand last and repeat the user's.
    launch.arguments[end:end] = [
        f"--config={key}={user.toml(user.merged(given.get(key), value))}"
        for key, value in ours.items()
    ]


def _routes(launch: Launch, config: Json, line: user.CommandLine) -> Json:
    """Every provider keeps its id, since a saved session can only resume under the same one."""
    in_use = config.get("model_provider", "openai")
    if line.last("--oss"):
        in_use = line.last("--local-provider") or config.get("oss_provider", "local")
    urls = user.base_urls(config)
    reason = f"no plain base URL is known for the provider {in_use}"
    environment = launch.environment
    if in_use in (*_LOCAL_PORTS, "local"):
        port = environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS.get(in_use)
        default = port and f"http://localhost:{port}/v1"
        urls[in_use] = environment.get("CODEX_OSS_BASE_URL") or default
    elif not urls.get(in_use) and user.uses_the_login(config, in_use):
        urls[in_use], reason = user.login_url(launch, config, line.subcommand)
    routed = {name: new for name, url in urls.items() if url and (new := _route(launch.route, url))}
    if in_use not in routed:
        launch.warnings.append(f"Codex will bypass the proxy, and nothing is stored: {reason}")
    elif in_use in (*_LOCAL_PORTS, "local"):
        environment["CODEX_OSS_BASE_URL"] = routed.pop(in_use)
    ours: Json = {"openai_base_url": routed.pop("openai")} if "openai" in routed else {}
    return ours | {"model_providers": {name: {"base_url": url} for name, url in routed.items()}}


def _route(route: Route, url: str) -> str:
    # Codex tells by a URL's ending what the server behind it can do.
    url = url.rstrip("/")
    ending = next((each for each in (CHATGPT_PATH, "/v1") if url.endswith(each)), "")
    with suppress(PlainError):
        return route(url.removesuffix(ending)) + ending
    return ""


def _server_name(config: Json) -> str:
    theirs = config.get("mcp_servers", {}).get(SERVER_NAME)
    is_taken = theirs and "unabridged" not in str((theirs.get("command"), theirs.get("args")))
    return f"unabridged_{SERVER_NAME}" if is_taken else SERVER_NAME


def _server_of_launch(launch: Launch, is_configured: bool) -> Json:
    """Over HTTP, which needs no process to start."""
    own = launch.own_environment
    # A server in config.toml is a command, and flags cannot turn it into an HTTP one.
    if is_configured:
        return _server() | {"env_vars": [*own, "UNABRIDGED_HOME"]}
    launch.environment[_TOKEN] = Path(own["UNABRIDGED_TOKEN_FILE"]).read_text()
    return {"url": f"{own['UNABRIDGED_CONTROL']}/mcp", "bearer_token_env_var": _TOKEN} | _SERVER


def _server(*options: str) -> Json:
    command, *arguments = hook_command(*options, "mcp")
    return {"command": command, "args": arguments} | _SERVER


def _mirror_and_skill(launch: Launch, config: Json) -> Json:
    ours: Json = {}
    if launch.mirrors:
        # Unlike --add-dir, this is no error in a read-only sandbox.
        roots = config.get("sandbox_workspace_write", {}).get("writable_roots", [])
        ours["sandbox_workspace_write"] = {"writable_roots": [*roots, str(launch.mirrors)]}
    needs_skill = launch.settings.skill and not launch.is_installed
    if needs_skill and config.get("skills", {}).get("include_instructions", True):
        # Codex finds skills only in the user's own folders, so ours is named in its instructions.
        file = SKILL / "SKILL.md"
        description = file.read_text("utf-8").partition("description: ")[2].partition("\n")[0]
        listing = f"One more skill is available:\n- {SKILL.name}: {description} (file: {file})"
        theirs = config.get("developer_instructions")
        ours["developer_instructions"] = f"{theirs}\n\n{listing}" if theirs else listing
    return ours


def _hooks(*options: str, commands: bool = True) -> Json:
    """The same for every launch, since Codex asks the user to trust a hook whenever it changes."""
    hooks = {}
    for event, name, title in (
        ("UserPromptSubmit", "prompt", "unabridged: ctx commands"),
        ("Stop", "notices", "unabridged: notices"),
    ):
        hook = {"type": "command", "command": hook_line(*options, name), "statusMessage": title}
        if commands or name != "prompt":
            hooks[event] = {"hooks": [hook]}
    return hooks


def saved_session(launch: Launch, session: str) -> Path | None:
    folders = (user.home(launch.environment) / name for name in ("sessions", "archived_sessions"))
    files = (file for folder in folders for file in folder.rglob("rollout-*.jsonl"))
    return next((file for file in files if file.stem.endswith(f"-{session}")), None)


def set_up(setup: Setup) -> None:
    # The mirror's folder is not made writable: a lasting grant would cover every project's.
    config = setup.read(file := setup.folder / "config.toml")
    # Codex sends its login for the list of models before it runs anything of ours. So it needs TLS.
    env_file, trusted = setup.folder / ".env", str(setup.service.trusted_file)
    obstacle = certificate.why_not_trusted(setup.service)
    if setup.read(env_file).get(certificate.VARIABLE, trusted) != trusted:
        obstacle = f"{env_file} sets {certificate.VARIABLE} (set it in your shell instead)"
    if obstacle:
        setup.bypass = f"it could not tell the service from another program, since {obstacle}"
        setup.bypass += "; use `unabridged run`"
        return
    try:
        routed, name = _installed_routes(setup, config), _server_name(config)
    except (AttributeError, TypeError):
        raise PlainError(
            f"{file} holds a value of the wrong kind; `codex doctor` names it"
        ) from None
    # With no request routed, the tools and hooks would only make Codex depend on the service.
    if not routed:
        return
    setup.put(env_file, [certificate.VARIABLE], trusted)
    for provider, url in routed.items():
        keys = ["model_providers", provider, "base_url"]
        setup.put(file, ["openai_base_url"] if provider == "openai" else keys, url)
    if setup.settings.compaction == "off":
        for key, value in _NO_COMPACTION.items():
            setup.put(file, [key], value)
    option = f"--service={setup.service.folder}"
    setup.put(file, ["mcp_servers", name], _server(option))
    # Codex warns of hooks that are in both files.
    hooks_file = own if (own := setup.folder / "hooks.json").exists() else file
    for event, hook in _hooks(option).items():
        setup.put(hooks_file, ["hooks", event], hook, in_list=True)


def _installed_routes(setup: Setup, config: Json) -> dict[str, str]:
    """Only the user's own URLs, since a copy of an administrator's would hide a later change."""
    if detour := proxy_in_the_way("http", "https", "all"):
        setup.bypass = detour
        return {}
    system = user.merged(*(setup.read(_SYSTEM / name) for name in _SYSTEM_FILES))
    in_force, urls = user.merged(system, config), user.base_urls(config)
    for url in map(str, urls.values()):
        if _A_SERVICES_URL.match(url) and not setup.service.upstream_of(url):
            raise PlainError(
                f"{setup.folder / 'config.toml'} has a base URL from another install, {url}; "
                "put your provider's URL in its place, or delete that line"
            )
    in_use = in_force.get("model_provider", "openai")
    reason = f"config.toml has no plain base URL for the provider {in_use}"
    if not user.base_urls(in_force).get(in_use) and user.uses_the_login(in_force, in_use):
        urls[in_use], reason = _installed_login_url(setup, in_force)
    route = partial(setup.route, scheme="https")
    routed = {name: new for name, url in urls.items() if url and (new := _route(route, url))}
    setup.bypass = "" if in_use in routed else reason
    return routed


def _installed_login_url(setup: Setup, config: Json) -> tuple[str, str]:
    """The user can change their kind of login, so each request's own decides where it goes."""
    if "chatgpt_base_url" in config:
        return "", "chatgpt_base_url is set; use `unabridged run`"
    # Asking makes files in Codex's folder, so it waits until Codex has made them itself.
    launch = setup.launch(CODEX_HOME=str(setup.folder))
    if not (launch and setup.may_start_the_host and any(setup.folder.glob("*.sqlite"))):
        return f"{BY_LOGIN}/v1", ""
    url, reason = user.login_url(launch, config, "")
    if url == CHATGPT:
        return BY_LOGIN + CHATGPT_PATH, ""
    if url == API or reason == user.NO_LOGIN:
        return f"{BY_LOGIN}/v1", ""
    return "", reason or "your ChatGPT workspace has a server of its own; use `unabridged run`"


HOST = Host(
    "Codex",
    "@openai/codex",
    ("0.177.3",),
    prepare,
    saved_session,
    user.home,
    lambda service: skill_files("skills/unabridged"),
    set_up,
    "It will ask you to trust two hooks, and uses HTTP in place of WebSockets.",
)
