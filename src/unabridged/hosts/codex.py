"""Codex CLI. It is asked for its own configuration, and given ours as `-c` flags."""

import json
import os
import re
import shlex
import subprocess
import threading
import tomllib
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from unabridged.core.model.messages import Json
from unabridged.core.settings.table import SettingError
from unabridged.core.text import decoded
from unabridged.hosts.launch import SERVER_NAME, SKILL, Host, Launch, LaunchError, own_command

# These call no model from the process that we start.
_OTHER_COMMANDS = re.compile(
    r"agents|login|logout|mcp|plugin|remote-control|completion|update|doctor|sandbox|debug|queue"
    r"|(un)?archive|delete|migrate-rollouts|migrate-nfs-db|exec-server|features|help|apply|cloud"
)
_TAKES_VALUE = re.compile(
    r"-[cimpsCao]|--(config|enable|disable|remote|remote-auth-token-env|env|image|model|profile"
    r"|local-provider|sandbox|cd|add-dir|ask-for-approval|output-last-message|output-schema)"
)
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_CHATGPT_PATH = "/backend-api/codex"
_NEVER = 100_000_000


def prepare(launch: Launch) -> None:
    end = [*launch.arguments, "--"].index("--")
    command, flags = _parse(launch.arguments[:end])
    if _OTHER_COMMANDS.fullmatch(command) or _last(flags, "-h", "--help", "-V", "--version"):
        launch.calls_a_model = False
        return
    if _last(flags, "--remote", "--cloud"):
        launch.warnings.append("this session runs on another server, so it bypasses the proxy")
        return
    config, given = _configuration(launch, flags)
    ours = _routes(launch, config, command, flags) | _additions(launch, config)
    ours["hooks"] = _hooks(given.get("hooks", {}), launch.settings.commands)
    theirs = config.get("mcp_servers", {}).get(SERVER_NAME)
    if theirs and "unabridged" not in str((theirs.get("command"), theirs.get("args"))):
        launch.warnings.append(f"your own MCP server {SERVER_NAME} is used in place of ours")
    else:
        ours["mcp_servers"] = {SERVER_NAME: _server(launch)}
    if launch.settings.compaction == "off":
        # Codex caps the limit at a share of the window, so both are raised. It caps the window in
        # turn at the model's largest.
        ours |= dict.fromkeys(("model_auto_compact_token_limit", "model_context_window"), _NEVER)
    # The last flag for a key replaces the others, so ours stand last and repeat the user's.
    launch.arguments[end:end] = [
        f"--config={key}={_toml(_merge(given.get(key), value))}" for key, value in ours.items()
    ]


def _parse(arguments: list[str]) -> tuple[str, list[tuple[str, str]]]:
    """The subcommand (or the prompt), and each flag with its value, or else its own name."""
    words, flags, rest = [], [], iter(arguments)
    for argument in rest:
        if not (flag := re.fullmatch(r"(--[\w-]+|-\w)=?(.*)", argument, re.DOTALL)):
            words.append(argument)
        else:
            value = flag[2] or (next(rest, "") if _TAKES_VALUE.fullmatch(argument) else argument)
            flags.append((flag[1], value))
    return words[0] if words else "", flags


def _last(flags: list[tuple[str, str]], *names: str) -> str:
    return next((value for name, value in reversed(flags) if name in names), "")


def _overrides(flags: list[tuple[str, str]]) -> list[str]:
    return [f"--config={value}" for name, value in flags if name in ("-c", "--config")]


def _configuration(launch: Launch, flags: list[tuple[str, str]]) -> tuple[Json, Json]:
    """What is in force, and the part of it that the user's own flags set."""
    folder = Path(_last(flags, "-C", "--cd")).absolute()
    answer = _ask(launch, _overrides(flags), "config/read", includeLayers=True, cwd=str(folder))
    if "layers" not in answer:
        raise LaunchError("Codex cannot read its configuration; `codex doctor` says why")
    layers, given = [], {}
    for layer in reversed(answer["layers"]):
        kind = layer["name"]["type"]
        ignored = kind == "user" and _last(flags, "--ignore-user-config")
        if not ignored and not layer.get("disabledReason"):
            layers.append(layer["config"])
        if kind == "sessionFlags":
            given = layer["config"]
        # The app server takes no profile. Codex itself reports one that is broken.
        if kind == "user" and not ignored and (profile := _last(flags, "-p", "--profile")):
            with suppress(OSError, ValueError):
                file = _home(launch) / f"{profile}.config.toml"
                layers.append(tomllib.loads(decoded(file.read_bytes())))
    return reduce(_merge, layers, {}), given


def _ask(launch: Launch, overrides: list[str], method: str, **parameters: Any) -> Json:
    """One question to Codex's app server, which knows the managed layers too. Empty on failure."""
    hello = {"clientInfo": {"name": "unabridged", "version": "1"}}
    server = subprocess.Popen(
        [launch.program, "app-server", *overrides],
        env=launch.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    )
    assert server.stdin and server.stdout
    patience = threading.Timer(60, server.terminate)
    patience.start()
    try:
        for name, body in (("initialize", hello), (method, parameters)):
            request = json.dumps({"id": name, "method": name, "params": body})
            server.stdin.write(f"{request}\n".encode())
            reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == name)
        return dict(reply["result"])
    except (OSError, ValueError, KeyError, StopIteration):
        return {}
    finally:
        patience.cancel()
        # The server takes seconds to exit. It is not killed, since it may be saving a refreshed
        # login.
        threading.Thread(target=server.communicate, daemon=True).start()


def _routes(launch: Launch, config: Json, command: str, flags: list[tuple[str, str]]) -> Json:
    """Every provider keeps its id, since a saved session can only resume under the same one."""
    custom = config.get("model_providers", {})
    in_use = config.get("model_provider", "openai")
    if _last(flags, "--oss"):
        in_use = _last(flags, "--local-provider") or config.get("oss_provider", "local")
    # A signature covers the address, so a signed request cannot be redirected.
    urls = {name: each.get("base_url") for name, each in custom.items() if not each.get("aws")}
    urls["openai"] = config.get("openai_base_url")
    reason = f"no plain base URL is known for the provider {in_use}"
    environment = launch.environment
    if in_use in (*_LOCAL_PORTS, "local"):
        port = environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS.get(in_use)
        default = port and f"http://localhost:{port}/v1"
        urls[in_use] = environment.get("CODEX_OSS_BASE_URL") or default
    elif not urls.get(in_use) and (
        in_use == "openai" or custom.get(in_use, {}).get("requires_openai_auth")
    ):
        urls[in_use], reason = _login_url(launch, config, command)
    routed = {name: new for name, url in urls.items() if url and (new := _route(launch, url))}
    if in_use not in routed:
        launch.warnings.append(f"Codex will bypass the proxy, and nothing is stored: {reason}")
    elif in_use in (*_LOCAL_PORTS, "local"):
        environment["CODEX_OSS_BASE_URL"] = routed.pop(in_use)
    ours: Json = {"openai_base_url": routed.pop("openai")} if "openai" in routed else {}
    return ours | {"model_providers": {name: {"base_url": url} for name, url in routed.items()}}


def _login_url(launch: Launch, config: Json, command: str) -> tuple[str, str]:
    """Where Codex sends this kind of login, or else why we cannot."""
    api = "https://api.openai.com/v1"
    if command in ("exec", "e", "review") and launch.environment.get("CODEX_API_KEY", "").strip():
        return api, ""
    keys = {"chatgpt_base_url", "cli_auth_credentials_store"} & config.keys()
    chosen = {"model_provider": "openai"} | {key: config[key] for key in keys}
    overrides = [f"--config={key}={_toml(value)}" for key, value in chosen.items()]
    answer = _ask(launch, overrides, "account/read")
    if answer and not answer.get("account"):
        return "", "it is not logged in. Run `codex login`, then start again"
    if answer.get("account", {}).get("type") == "apiKey":
        return api, ""
    if not (workspace := answer.get("workspaceRouting")):
        return "", "it did not say which server this login uses"
    if workspace["accountRoutingOverride"] != "NO_CONSTRAINT":
        return "", "your ChatGPT workspace is bound to a region, which Codex ignores behind a proxy"
    return workspace["backendOrigin"] + _CHATGPT_PATH, ""


def _route(launch: Launch, url: str) -> str:
    # Codex tells by a URL's ending what the server behind it can do.
    url = url.rstrip("/")
    ending = next((each for each in (_CHATGPT_PATH, "/v1") if url.endswith(each)), "")
    with suppress(SettingError):
        return launch.route(url.removesuffix(ending)) + ending
    return ""


def _server(launch: Launch) -> Json:
    return {
        "command": launch.mcp_command[0],
        "args": launch.mcp_command[1:],
        "env_vars": [*launch.own_environment, "UNABRIDGED_HOME"],
        "omit_tools_from": ["deferred", "code_mode"],
        "default_tools_approval_mode": "approve",
        # Otherwise the first request does not wait for the tools.
        "required": True,
        "startup_timeout_sec": 60,
    }


def _additions(launch: Launch, config: Json) -> Json:
    ours: Json = {}
    if launch.mirrors:
        # Unlike --add-dir, this is no error in a read-only sandbox.
        roots = config.get("sandbox_workspace_write", {}).get("writable_roots", [])
        ours["sandbox_workspace_write"] = {"writable_roots": [*roots, str(launch.mirrors)]}
    if launch.settings.skill and config.get("skills", {}).get("include_instructions", True):
        # Codex finds skills only in the user's own folders, so ours is named in its instructions.
        file = SKILL / "SKILL.md"
        description = file.read_text("utf-8").partition("description: ")[2].partition("\n")[0]
        listing = f"One more skill is available:\n- {SKILL.name}: {description} (file: {file})"
        theirs = config.get("developer_instructions")
        ours["developer_instructions"] = f"{theirs}\n\n{listing}" if theirs else listing
    return ours


def _hooks(given: Json, commands: bool) -> Json:
    """The same for every launch, since Codex asks the user to trust a hook whenever it changes."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    hooks = {}
    for event, name, title in (
        ("UserPromptSubmit", "prompt", "unabridged: ctx commands"),
        ("Stop", "notices", "unabridged: notices"),
    ):
        command = join(own_command("unabridged.hosts.hooks", name))
        hook = {"type": "command", "command": command, "statusMessage": title}
        if commands or name != "prompt":
            hooks[event] = [*given.get(event, ()), {"hooks": [hook]}]
    return hooks


def _merge(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merge(under.get(key), value) for key, value in over.items()}
    return over


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    # TOML's strings are JSON's, but with no surrogate pairs and no bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _home(launch: Launch) -> Path:
    return Path(launch.environment.get("CODEX_HOME") or "~/.codex").expanduser()


def saved_session(launch: Launch, session: str) -> Path | None:
    folders = (_home(launch) / name for name in ("sessions", "archived_sessions"))
    files = (file for folder in folders for file in folder.rglob("rollout-*.jsonl"))
    return next((file for file in files if file.stem.endswith(f"-{session}")), None)


HOST = Host("Codex", "@openai/codex", ("0.177.3",), prepare, saved_session)
