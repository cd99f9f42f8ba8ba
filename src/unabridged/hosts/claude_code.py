"""Claude Code: a base URL, an MCP server and a plugin for one launch.

Installed, it has the plugin alone, which sets the base URL once the service has answered. So no
file of the user's is edited, and a service that is down cannot stop the host.
"""

import glob
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.hosts import claude_clouds as clouds
from unabridged.hosts import claude_settings as user
from unabridged.hosts.launch import (
    PLUGINS,
    SKILL,
    Host,
    Launch,
    LaunchError,
    Lend,
    Route,
    Setup,
    hook_command,
    loopback_exempted,
    plugin_files,
    skill_files,
)
from unabridged.present.mcp import SERVER_NAME
from unabridged.service import Service

_URL = "ANTHROPIC_BASE_URL"
_ANTHROPIC = "https://api.anthropic.com"
_PROXIES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
_EXEMPTIONS = ("no_proxy", "NO_PROXY")

# Subcommands that hold no conversation in the process that we start.
_SUBCOMMANDS = re.compile(
    "accept-program|agents|attach|auth|auto-mode|doctor|gateway|import|install|kill|logs|mcp"
    "|plugins?|purge|remote-control|respawn|rm|setup-token|stop|ultrareview|update|upgrade"
)
_DETACHED = ("--bg", "--background", "--cloud", "--desktop", "--environment", "--tmux")

_OTHER_PROVIDERS = {
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "Claude Platform on AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "Claude Platform on Google Cloud",
}
_ENDPOINT_POLICIES = ("allowedProviders", "enforceAnthropicSignIn", "forceLoginGatewayUrl")

# On by default at Anthropic's own address, and not dependably behind any other.
_FEATURES = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}


def prepare(launch: Launch) -> None:
    arguments, environment = launch.arguments, launch.environment
    if arguments and _SUBCOMMANDS.fullmatch(arguments[0]):
        launch.calls_a_model = False
        return
    if flag := next((flag for flag in _DETACHED if flag in user.options(arguments)), None):
        raise LaunchError(f"{flag} runs the session elsewhere, where this proxy cannot serve it")
    managed = user.managed()
    layers = [*user.layers(arguments, environment), managed]
    configured = user.variables(*layers)
    if reason := _bypass(launch, configured, managed):
        launch.warnings.append(
            f"{reason}, so Claude Code will go around the proxy: nothing is managed or stored"
        )
        return
    if user.read(user.config_folder(environment) / "remote-settings.json"):
        launch.warnings.append(
            "Claude Code does not fetch your organization's server-managed settings behind a proxy"
        )
    effective = environment | configured
    _route(launch, configured)
    # The proxy signs with botocore, which reads further AWS variables from our own environment.
    os.environ.update(_cloud_variables(environment, configured))
    if launch.calls_a_model and (problem := clouds.problem(effective, *layers)):
        raise LaunchError(problem)
    _add_tools_and_plugin(launch, managed)


def _bypass(launch: Launch, configured: Mapping[str, str], managed: Json) -> str:
    """Why this host's requests cannot go through the proxy, if they cannot."""
    arguments, environment = launch.arguments, launch.environment
    if reason := _unroutable({**environment, **configured}, managed):
        return reason
    if not user.is_trusted(arguments, environment):
        own = user.variables(*user.layers(arguments, environment, project=False), managed)
        for name in (_URL, *_PROXIES, *_EXEMPTIONS, *_cloud_variables(environment, configured)):
            if own.get(name) != configured.get(name):
                return f"this folder sets {name} and is not yet trusted (restart once it is)"
    return ""


def _cloud_variables(
    environment: Mapping[str, str], configured: Mapping[str, str]
) -> dict[str, str]:
    if not clouds.selected({**environment, **configured}):
        return {}
    return {name: value for name, value in configured.items() if clouds.DECIDING.fullmatch(name)}


def _unroutable(effective: Mapping[str, str], managed: Json) -> str:
    for name, provider in _OTHER_PROVIDERS.items():
        if clouds.is_on(effective, name):
            return f"{name} selects {provider}"
    for name in ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT"):
        if effective.get(name):
            return f"{name} asks for a connection that the proxy cannot make"
    of_clouds = clouds.addresses(effective)
    is_pinned = managed["env"].keys() & (of_clouds or [_URL])
    if is_pinned or any(managed.get(name) for name in _ENDPOINT_POLICIES):
        return "managed settings decide where requests go"
    if of_clouds or effective.get(_URL):
        return ""
    if user.profile_url(effective).rstrip("/") not in ("", _ANTHROPIC):
        return f"your Anthropic profile has a base_url that {_URL} does not confirm"
    return ""


def _variables(
    effective: Mapping[str, str], settings: Settings, route: Route, lend: Lend
) -> dict[str, str]:
    if not (ours := clouds.variables(effective, route, lend)):
        upstream = effective.get(_URL) or _ANTHROPIC
        ours = {_URL: route(upstream)}
        if upstream.rstrip("/") == _ANTHROPIC:
            ours |= {name: value for name, value in _FEATURES.items() if name not in effective}
    # It then marks its titles and other side requests, which we must not log.
    ours["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = "1"
    if settings.compaction == "off":
        ours["DISABLE_AUTO_COMPACT"] = "1"
    return ours


def variables_for_plugin(asked: Json, settings: Settings, route: Route, lend: Lend) -> Json:
    """What the installed plugin sets, given what the host has in force by then."""
    effective, managed = asked["environment"], user.managed()
    if reason := _unroutable(effective, managed):
        return {"error": f"{reason}, so nothing is managed or stored"}
    if _proxy_in(effective) not in ("", _proxy_in(os.environ)):
        return {"error": "the service lacks your HTTPS_PROXY; run `unabridged install` with it set"}
    own = user.read(user.config_folder(os.environ) / "settings.json")
    if problem := clouds.problem(effective, own, managed):
        return {"error": f"nothing is managed or stored, since {problem}"}
    # The service keeps credentials only in memory, so after a restart it must be told again.
    is_lasting = not clouds.signs(effective)
    return {"variables": _variables(effective, settings, route, lend), "isLasting": is_lasting}


def _proxy_in(environment: Mapping[str, str]) -> str:
    return next(filter(None, map(environment.get, _PROXIES)), "")


def _route(launch: Launch, configured: Mapping[str, str]) -> None:
    effective = {**launch.environment, **configured}
    ours = _variables(effective, launch.settings, launch.route, launch.lend)
    if _proxy_in(effective):
        # We now call the provider, so we need the host's proxy settings. The host must bypass that
        # proxy, which cannot reach our loopback.
        os.environ.update({n: configured[n] for n in (*_PROXIES, *_EXEMPTIONS) if n in configured})
        ours |= loopback_exempted(effective)
    launch.environment |= ours
    # Settings beat the environment, and only the last `--settings` counts.
    if ours.keys() & configured.keys():
        settings = user.from_flag(launch.arguments)
        settings["env"] = user.table(settings, "env") | ours
        _replace_settings(launch.arguments, _write(launch, "settings.json", settings))


def _replace_settings(arguments: list[str], path: str) -> None:
    """In place, since taking a flag out could hand the prompt to a variadic flag before it."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    for at, argument in enumerate(arguments[:end]):
        if argument.startswith("--settings="):
            arguments[at] = f"--settings={path}"
        elif at and arguments[at - 1] == "--settings":
            arguments[at] = path
    if user.last_value(arguments, "--settings") is None:
        arguments[:0] = ["--settings", path]


def _add_tools_and_plugin(launch: Launch, managed: Json) -> None:
    if managed.get("disableSideloadFlags"):
        launch.warnings.append("managed settings forbid the recall tools, /ctx and the status line")
        return
    # A copy, because the host writes type declarations into a plugin's folder.
    plugin = shutil.copytree(PLUGINS / "claude", launch.folder / "plugin")
    shutil.copy(PLUGINS / "service.js", plugin / "hooks")
    if launch.settings.skill:
        shutil.copytree(SKILL, plugin / "skills" / SKILL.name)
    # `--plugin-dir` comes last, so that no flag that takes many values swallows the user's prompt.
    flags = ["--plugin-dir", str(plugin)]
    if (user.MANAGED / "managed-mcp.json").exists():
        launch.warnings.append("managed-mcp.json forbids other MCP servers: no recall tools")
    else:
        taken = user.has_server(SERVER_NAME, launch.arguments, launch.environment)
        name = f"unabridged_{SERVER_NAME}" if taken else SERVER_NAME
        command, *rest = hook_command("mcp")
        server = {"command": command, "args": rest, "env": launch.own_environment}
        config = _write(launch, "mcp.json", {"mcpServers": {name: server | {"alwaysLoad": True}}})
        flags[:0] = ["--mcp-config", config, "--allowedTools", f"mcp__{name}"]
    if launch.mirrors:
        # Unlike --add-dir, these allow writing too. A rule's path is a pattern.
        folder = re.sub(r"[\\*?\[\]]", r"\\\g<0>", launch.mirrors.as_posix())
        # The flag's parser ends a rule at its first closing parenthesis, escaped or not.
        folder = re.sub("[()]", "?", folder)
        flags[:0] = ["--allowedTools", f"Read(/{folder}/**)", f"Edit(/{folder}/**)"]
    launch.arguments[:0] = flags


def _write(launch: Launch, name: str, value: Json) -> str:
    path = launch.folder / name
    path.touch(mode=0o600)
    path.write_text(json.dumps(value))
    return str(path)


def saved_session(launch: Launch, session: str) -> Path | None:
    # The id comes from a request, and must stay a file's name.
    if "/" in session or "\\" in session:
        return None
    parent, _, agent = glob.escape(session).partition(".")
    pattern = f"*/{parent}/subagents/**/agent-{agent}.jsonl" if agent else f"*/{parent}.jsonl"
    found = (user.config_folder(launch.environment) / "projects").glob(pattern)
    return max(found, key=os.path.getmtime, default=None)


def own_files(service: Service) -> dict[str, bytes]:
    """The host loads a plugin that is under `skills/`. Under `run`, the launch's replaces it."""
    root, source = "skills/unabridged", PLUGINS / "claude"
    files = {
        f"{root}/{file.relative_to(source).as_posix()}": file.read_bytes()
        for file in sorted(source.glob("*/*"))
    }
    return files | plugin_files(f"{root}/hooks", service) | skill_files(f"{root}/skills")


def set_up(setup: Setup) -> None:
    managed = user.managed()
    settings = user.read(setup.folder / "settings.json")
    configured = user.variables(user.state(os.environ), settings, managed)
    setup.bypass = _unroutable({**os.environ, **configured}, managed)
    # The service calls the provider, and takes these from our environment.
    network = (*_PROXIES, *_EXEMPTIONS, "NODE_EXTRA_CA_CERTS")
    os.environ.update({name: configured[name] for name in network if name in configured})
    setup.bypass = setup.bypass or clouds.problem({**os.environ, **configured}, settings, managed)


HOST = Host(
    "Claude Code",
    "@anthropic-ai/claude-code",
    ("2.1.358",),
    prepare,
    saved_session,
    user.config_folder,
    own_files,
    set_up,
    "Behind a base URL it has no Remote Control, and does not refresh an organization's "
    "server-managed settings.",
)
