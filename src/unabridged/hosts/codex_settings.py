"""Codex's settings and login, as its command line and its app server give them."""

import json
import re
import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from unabridged.core.model.messages import Json
from unabridged.core.text import decoded
from unabridged.hosts.launch import Launch, LaunchError
from unabridged.wire.logins import API, CHATGPT_PATH

NO_LOGIN = "it is not logged in. Run `codex login`, then start again"
_TAKES_VALUE = re.compile(
    r"-[cimpsCao]|--(config|enable|disable|remote|remote-auth-token-env|env|image|model|profile"
    r"|local-provider|sandbox|cd|add-dir|ask-for-approval|output-last-message|output-schema)"
)


class CommandLine:
    def __init__(self, arguments: list[str]) -> None:
        self.flags: list[tuple[str, str]] = []
        """Each with its value, or else with its own name."""
        words, rest = [], iter(arguments)
        for argument in rest:
            if flag := re.fullmatch(r"(--[\w-]+|-\w)=?(.*)", argument, re.DOTALL):
                value = next(rest, "") if _TAKES_VALUE.fullmatch(argument) else flag[2] or argument
                self.flags.append((flag[1], value))
            else:
                words.append(argument)
        self.subcommand = words[0] if words else ""
        """Or the prompt."""

    def last(self, *names: str) -> str:
        return next((value for name, value in reversed(self.flags) if name in names), "")


def configuration(launch: Launch, line: CommandLine) -> tuple[Json, Json]:
    """What is in force, and the part of it that the user's own flags set."""
    folder = Path(line.last("-C", "--cd")).absolute()
    overrides = [f"--config={value}" for name, value in line.flags if name in ("-c", "--config")]
    answer = _ask(launch, overrides, "config/read", includeLayers=True, cwd=str(folder))
    if "layers" not in answer:
        raise LaunchError("Codex cannot read its configuration; `codex doctor` says why")
    layers, given = [], {}
    for layer in reversed(answer["layers"]):
        kind = layer["name"]["type"]
        ignored = kind == "user" and line.last("--ignore-user-config")
        if not ignored and not layer.get("disabledReason"):
            layers.append(layer["config"])
        if kind == "sessionFlags":
            given = layer["config"]
        # The app server takes no profile. Codex itself reports one that is broken.
        if kind == "user" and not ignored and (profile := line.last("-p", "--profile")):
            with suppress(OSError, ValueError):
                file = home(launch.environment) / f"{profile}.config.toml"
                layers.append(tomllib.loads(decoded(file.read_bytes())))
    return reduce(merged, layers, {}), given


def _ask(launch: Launch, overrides: list[str], method: str, **parameters: Any) -> Json:
    """One question to Codex's app server, which knows the managed layers too. Empty on failure."""
    hello = {"clientInfo": {"name": "unabridged", "version": "1"}}
    command = [launch.program, "app-server", *overrides]
    try:
        server = Popen(
            command, env=launch.environment, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, bufsize=0
        )
    except OSError as error:
        raise LaunchError(f"cannot run {launch.program}: {error.strerror}") from None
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
        # The server takes seconds to exit. Killing it could lose a login that it has refreshed.
        threading.Thread(target=server.communicate, daemon=True).start()


def base_urls(config: Json) -> Json:
    """By provider. A signature covers the address, so a signed request cannot be redirected."""
    custom = config.get("model_providers", {})
    urls = {name: each.get("base_url") for name, each in custom.items() if not each.get("aws")}
    return urls | {"openai": config.get("openai_base_url")}


def uses_the_login(config: Json, provider: str) -> bool:
    custom = config.get("model_providers", {}).get(provider, {})
    return provider == "openai" or bool(custom.get("requires_openai_auth"))


def login_url(launch: Launch, config: Json, command: str) -> tuple[str, str]:
    """The URL for this kind of login, or else "" and the reason why it cannot be routed."""
    if command in ("exec", "e", "review") and launch.environment.get("CODEX_API_KEY", "").strip():
        return API, ""
    keys = {"chatgpt_base_url", "cli_auth_credentials_store"} & config.keys()
    chosen = {"model_provider": "openai"} | {key: config[key] for key in keys}
    overrides = [f"--config={key}={toml(value)}" for key, value in chosen.items()]
    answer = _ask(launch, overrides, "account/read")
    if answer and not answer.get("account"):
        return "", NO_LOGIN
    if answer.get("account", {}).get("type") == "apiKey":
        return API, ""
    if not (workspace := answer.get("workspaceRouting")):
        return "", "it did not say which server this login uses"
    if workspace["accountRoutingOverride"] != "NO_CONSTRAINT":
        return "", "your ChatGPT workspace is bound to a region, which Codex ignores behind a proxy"
    return workspace["backendOrigin"] + CHATGPT_PATH, ""


def merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merged(under.get(key), value) for key, value in over.items()}
    return over


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{toml(key)}={toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    # TOML's strings are JSON's, but with no surrogate pairs and no bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CODEX_HOME") or "~/.codex").expanduser()
