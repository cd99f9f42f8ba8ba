"""A model's context window, from genai-prices.

Loading that table takes about 100 MB, so the look-up runs in a process of its own.
"""

import functools
import json
import re
import subprocess
import sys


@functools.lru_cache(256)
def look_up_window(model: str) -> int | None:
    """0 for a model that the table lacks; None if the look-up failed."""
    try:
        # -P keeps the user's project, our working folder, off the import path.
        command = [sys.executable, "-P", __file__]
        answer = subprocess.run(
            command, input=json.dumps(model).encode(), capture_output=True, timeout=30
        )
        return int(answer.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None


def _window(model: str) -> int:
    from genai_prices import Usage, calc_price

    # Gateways write "anthropic/claude-sonnet-4.5" and "us.anthropic.claude-sonnet-4-5".
    bare = re.sub(r"^.*/|^(?:\w+\.)?anthropic\.|\[\w+\]$", "", model)
    for name in (model, bare, bare.replace(".", "-")):
        try:
            if window := calc_price(Usage(input_tokens=1), name).model.context_window:
                return window
        except LookupError:
            continue
    return 0


if __name__ == "__main__":
    print(_window(json.load(sys.stdin)))
