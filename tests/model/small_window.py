"""Carries a session past a small window of real llama.cpp, with no budget or window given.

tests/hosts/isolated.sh .venv/bin/python -m tests.model.small_window
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.cache_reuse import TEMPLATE, call, chat, llama
from benchmarks.speed_servers import running
from tests.support.host import prose
from unabridged.store import open_store
from unabridged.store.events import OverflowEvent

WINDOW, STEPS = 8192, 40
# Left to itself, the model would pick a token that may be half a character.
FIELDS = {"model": "tiny", "max_tokens": 1, "logit_bias": [["ok", 100]]}


def history(steps):
    messages = [{"role": "user", "content": "Read every file."}]
    for step in range(steps):
        function = {"name": "read", "arguments": f'{{"path": "file-{step}"}}'}
        calls = [{"id": f"call{step:05}", "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages.append(
            {"role": "tool", "tool_call_id": calls[0]["id"], "content": prose(800, str(step))}
        )
    return messages


def carry(upstream, first_step):
    with tempfile.TemporaryDirectory() as home:
        serve = [sys.executable, "-m", "unabridged", "serve", "--summarizer=none"]
        serve.append(f"--upstream=http://127.0.0.1:{upstream}")
        with running(serve, os.environ | {"HOME": home, "UNABRIDGED_HOME": home}) as proxy:
            sizes = [
                chat(proxy.port, FIELDS | {"messages": history(steps)})["usage"]["prompt_tokens"]
                for steps in range(first_step, STEPS)
            ]
        with contextlib.closing(open_store(Path(home))) as store:
            log, refusals = store.log("reuse"), len(store.events("reuse", OverflowEvent))
    last = log.session.last_turn
    print(
        f"from step {first_step}: {len(sizes)} requests answered, {refusals} refused upstream, "
        f"{len(log.revisions)} revisions; window {last.conditions.window:,}, largest view "
        f"{max(sizes):,}, history {last.host_tokens:,} tokens"
    )
    assert last.conditions.window == WINDOW
    assert last.host_tokens > 3 * WINDOW


def main():
    options = ("-c", str(WINDOW), "--chat-template-file", str(TEMPLATE), "--skip-chat-parsing")
    with tempfile.TemporaryDirectory() as home, llama("tiny.gguf", home, *options) as upstream:
        status, _ = call(upstream, "/v1/chat/completions", FIELDS | {"messages": history(STEPS)})
        assert status == 400, "the server takes the whole history by itself"
        carry(upstream, 0)
        # A resumed session is too long before the server could be asked.
        carry(upstream, STEPS // 2)


if __name__ == "__main__":
    main()
