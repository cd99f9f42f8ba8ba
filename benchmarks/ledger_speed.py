"""How long a cold ledger takes beside parsing the session's JSON, and how that grows.

    python -m benchmarks.ledger_speed FOLDER

Times are the least processor time of five runs, each with the name cache emptied.
"""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.sessions import build_ledger, session_files
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.ledger import names
from unabridged.core.model.messages import Call, Message
from unabridged.core.summaries.digests import grow
from unabridged.core.summaries.tree import roots
from unabridged.engine.tokenizer import count_tokens
from unabridged.transcripts import read_transcript

LONG_SESSION_BYTES = 900_000
HUGE_SESSION_TOKENS = 10_000_000


def least_time(work: Callable[[], object], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def parse(text: str, by_line: bool) -> None:
    for document in text.split("\n") if by_line else [text]:
        with contextlib.suppress(ValueError):
            json.loads(document)


def cold_ledger(messages: list[Message], root: str, copies: int = 1) -> None:
    """Fresh copies have not yet joined their text or parsed their arguments."""

    def fresh(message: Message) -> Message:
        parts = tuple(replace(p) if isinstance(p, Call) else p for p in message.parts)
        return replace(message, parts=parts)

    names.names_of_token.cache_clear()
    build_ledger([fresh(message) for message in messages * copies], root)


def main(folder: Path) -> None:
    print("| Session | Messages | JSON, ms | Ledger, ms | Ratio | Ten times the messages |")
    print("|---|---|---|---|---|---|")
    everything: list[Message] = []
    for path in session_files(folder, LONG_SESSION_BYTES):
        transcript = read_transcript(path)
        messages = [record.message for record in transcript.records]
        everything += messages
        parsing = least_time(partial(parse, path.read_text("utf-8"), path.suffix == ".jsonl"))
        once = least_time(partial(cold_ledger, messages, transcript.folder))
        tenfold = least_time(partial(cold_ledger, messages, transcript.folder, 10), runs=2)
        cells = f"{parsing:.0f} | {once:.0f} | {once / parsing:.1f} | {tenfold / once:.1f} times"
        print(f"| {path.stem} | {len(messages)} | {cells} |")
    if not everything:
        return
    size = sum(entry.tokens for entry in build_ledger(everything, "").entries)
    ledger = build_ledger(everything * (HUGE_SESSION_TOKENS // size + 1), "")
    through = len(ledger.entries)
    tree = grow(ledger, [], through, 1)
    write = partial(write_checkpoint, through=through, allowance=6000, count=count_tokens)
    print(
        f"\nAll of them, repeated to {sum(entry.tokens for entry in ledger.entries):,} tokens:"
        f" {len(tree)} summaries, {len(roots(tree))} roots, {roots(tree)[0].depth + 1} levels;"
        f" a checkpoint takes {least_time(partial(write, ledger, tree)):.0f} ms."
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
