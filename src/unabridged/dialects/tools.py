"""What each host's tools mean."""

import re
from collections.abc import Sequence

from unabridged.core.messages import Call

_RECALL = re.compile(r"(?:mcp__)?ctx_{1,2}(grep|describe|expand|ask)")


def is_recall(call: Call) -> bool:
    return bool(_RECALL.fullmatch(call.name))


def recall_route(tool_names: Sequence[str], system_text: str = "") -> str:
    return next((n for n in tool_names if _RECALL.fullmatch(n) and n.endswith("expand")), "")


def has_shell(tool_names: Sequence[str]) -> bool:
    return any(name.lower() in ("bash", "shell", "exec", "exec_command") for name in tool_names)
