"""Each family of providers' habits. One that is not listed is learned from what it refuses."""

import contextlib
import functools
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit


class Habits(NamedTuple):
    keeps_thinking: bool = False
    """It binds no thinking to what precedes it, and wants that of every earlier call back."""
    names_its_limits: bool = False
    """It says when a request is too large, so a fault or a low count is no sign of that."""
    lists_windows: bool = False
    """It can be asked for a model's window."""
    is_self_hosted: bool = False
    """It may be llama.cpp. Hosted providers refuse the fields that only that knows."""


# Each row is a pattern for the upstream's host, one for the model's name, and the habits of
# whatever matches either. A gateway serves many families, which only the model's name tells apart.
_FAMILIES = (
    (
        r"deepseek\.com|kimi\.com|moonshot\.(?:ai|cn)|xiaomimimo\.com",
        r"deepseek|kimi|moonshot|\bmimo",
        Habits(keeps_thinking=True),
    ),
    (
        r"anthropic\.com|openai\.com|chatgpt\.com|googleapis\.com"
        r"|bedrock-[\w.-]+\.(?:amazonaws\.com|api\.aws)"
        r"|(?:openai|services\.ai|cognitiveservices)\.azure\.com",
        None,
        Habits(names_its_limits=True),
    ),
    (r"openrouter\.ai|groq\.com", None, Habits(lists_windows=True)),
)
_SELF_HOSTED = Habits(lists_windows=True, is_self_hosted=True)

# Base URLs that are paid by the token. One that also takes a coding plan's key is left out.
METERED = (
    "https://api.anthropic.com/v1",
    "https://api.openai.com/v1",
    "https://eu.api.openai.com/v1",
    "https://us.api.openai.com/v1",
    "https://openrouter.ai/api/v1",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    "https://api.deepseek.com",
    "https://api.deepseek.com/v1",
    "https://api.deepseek.com/anthropic/v1",
    "https://api.groq.com/openai/v1",
    "https://api.moonshot.ai/v1",
    "https://api.moonshot.ai/anthropic/v1",
    "https://api.z.ai/api/paas/v4",
    "https://open.bigmodel.cn/api/paas/v4",
    "https://dashscope.aliyuncs.com/compatible-mode/v1",
    "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    "https://dashscope-us.aliyuncs.com/compatible-mode/v1",
)


@functools.lru_cache(256)
def habits_of(upstream: str, model: str) -> Habits:
    host = urlsplit(upstream).hostname or ""
    matching = [
        habits
        for hosts, models, habits in _FAMILIES
        if re.search(rf"(?:^|\.)(?:{hosts})$", host) or (models and re.search(models, model, re.I))
    ]
    matching.append(_SELF_HOSTED if _is_private(host) else Habits())
    # It has each habit that any of them has.
    return Habits(*map(any, zip(*matching, strict=True)))


def _is_private(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return bool(host) and ("." not in host or host.endswith((".local", ".lan", ".internal")))
