"""Where Claude Code sends its requests when it is set up for a cloud."""

import configparser
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from unabridged.core.model.messages import Json
from unabridged.hosts.launch import Lend, Route
from unabridged.proxy.signing import Login
from unabridged.wire.clouds import VERTEX

# By the name in CLAUDE_CODE_USE_NAME: the variable for its base URL, and the default.
_CLOUDS = {
    "BEDROCK": ("ANTHROPIC_BEDROCK_BASE_URL", "https://bedrock-runtime.{region}.amazonaws.com"),
    "MANTLE": (
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        "https://bedrock-mantle.{region}.api.aws/anthropic",
    ),
    "VERTEX": ("ANTHROPIC_VERTEX_BASE_URL", f"{VERTEX}/v1"),
    "FOUNDRY": ("ANTHROPIC_FOUNDRY_BASE_URL", "https://{resource}.services.ai.azure.com/anthropic"),
}
_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"

CLOUD_URLS = tuple(name for name, _ in _CLOUDS.values())
DECIDING = re.compile(rf"AWS_\w+|CLAUDE_CODE_USE_\w+|{_RESOURCE}|{'|'.join(CLOUD_URLS)}")
"""The variables that say where a cloud's requests go, and with whose credentials."""


def is_on(environment: Mapping[str, str], name: str) -> bool:
    return environment.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def selected(environment: Mapping[str, str]) -> dict[str, str]:
    """Each cloud in use, with the variable for its base URL. Bedrock and Mantle can both be."""
    return {
        cloud: name
        for cloud, (name, _) in _CLOUDS.items()
        if is_on(environment, f"CLAUDE_CODE_USE_{cloud}")
    }


def addresses(environment: Mapping[str, str]) -> list[str]:
    """The variables that `variables` may replace."""
    clouds = selected(environment)
    return [*clouds.values(), _RESOURCE] if "FOUNDRY" in clouds else [*clouds.values()]


def _signs(environment: Mapping[str, str], cloud: str) -> bool:
    return cloud in ("BEDROCK", "MANTLE") and not (
        environment.get("AWS_BEARER_TOKEN_BEDROCK")
        or is_on(environment, f"CLAUDE_CODE_SKIP_{cloud}_AUTH")
    )


def signs(environment: Mapping[str, str]) -> bool:
    return any(_signs(environment, cloud) for cloud in selected(environment))


def problem(environment: Mapping[str, str], *settings: Json | None) -> str:
    """What the user must do before the cloud can be reached through the proxy, if anything."""
    url = selected(environment).get("FOUNDRY")
    has_resource = re.fullmatch(r"[\w-]+", environment.get(_RESOURCE, ""))
    if url and not environment.get(url) and not has_resource:
        return f"Foundry needs your resource's name in {_RESOURCE}, or its address in {url}"
    if not signs(environment):
        return ""
    if any(layer and layer.get("awsCredentialExport") for layer in settings):
        return (
            "the proxy cannot sign with what awsCredentialExport gives Claude Code; "
            "use credential_process in an AWS profile instead"
        )
    return Login.of(environment).problem()


def variables(environment: Mapping[str, str], route: Route, lend: Lend) -> dict[str, str]:
    ours = {}
    for cloud, name in selected(environment).items():
        url = environment.get(name) or _CLOUDS[cloud][1].format(
            region=_aws_region(environment), resource=environment.get(_RESOURCE)
        )
        ours[name] = lend(url, Login.of(environment)) if _signs(environment, cloud) else route(url)
        # The host refuses a resource beside a base URL.
        if cloud == "FOUNDRY" and environment.get(_RESOURCE):
            ours[_RESOURCE] = ""
    return ours


def _aws_region(environment: Mapping[str, str]) -> str:
    """Read without botocore, which a user with an API key does not need."""
    if region := environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION"):
        return region
    profile = environment.get("AWS_PROFILE") or "default"
    files = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for name, usual in (
        ("AWS_CONFIG_FILE", "config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    ):
        with suppress(configparser.Error, ValueError):
            files.read(environment.get(name) or Path.home() / ".aws" / usual)
    regions = (files.get(each, "region", fallback="") for each in (profile, f"profile {profile}"))
    return next(filter(None, regions), "us-east-1")
