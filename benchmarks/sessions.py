"""Saved sessions as ledgers, for the benchmarks of the checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import Message
from unabridged.dialects.reader import FactReader


def session_files(folder: Path, smallest: int = 0) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.suffix in (".json", ".jsonl", ".traj"))
    return sorted(path for path in files if path.stat().st_size >= smallest)


def build_ledger(messages: Sequence[Message], root: str) -> Ledger:
    """Sizes only place the ends of leaves, so an estimate stands in for the stored counts."""
    reader, ledger = FactReader(root), Ledger(root)
    for number, message in enumerate(messages, 1):
        size = len(message.text) + sum(len(call.arguments) for call in message.calls)
        ledger.add(number, reader.read(message), size // 4)
    return ledger
