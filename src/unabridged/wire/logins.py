"""Codex has one base URL for two kinds of login, which go to different servers."""

import re
from collections.abc import Mapping

from unabridged.wire.network import Target

API = "https://api.openai.com/v1"
CHATGPT_PATH = "/backend-api/codex"
CHATGPT = f"https://chatgpt.com{CHATGPT_PATH}"
BY_LOGIN = "https://openai-login.invalid"
"""Stands for whichever of them the request's own login belongs to."""


def for_login(target: Target, headers: Mapping[str, str]) -> Target:
    if not (match := re.match(rf"{re.escape(BY_LOGIN)}(/v1|{CHATGPT_PATH})", target.url)):
        return target
    base = CHATGPT if "chatgpt-account-id" in headers else API
    # As under `run`, the upstream is named without its ending.
    upstream = base.removesuffix(CHATGPT_PATH).removesuffix("/v1")
    return Target(upstream, base + target.url[match.end() :])
