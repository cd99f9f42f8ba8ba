"""How much of real sessions is masked. With --list, each masked line, to be labelled."""

import argparse
import time
from pathlib import Path

from benchmarks.sessions import session_files
from unabridged.core.model.messages import full_text
from unabridged.core.secrets import MASK, mask_secrets
from unabridged.transcripts import read_transcript


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--list", action="store_true")
    given = parser.parse_args()
    transcripts = map(read_transcript, session_files(given.folder))
    texts = [full_text(record.message) for each in transcripts for record in each.records]
    started = time.process_time()
    masked = [mask_secrets(text) for text in texts]
    seconds = time.process_time() - started
    changed = [(old, new) for old, new in zip(texts, masked, strict=True) if old != new]
    hits = sum(new.count(MASK) - old.count(MASK) for old, new in changed)
    hidden = sum(len(old) - len(new) for old, new in changed) + hits * len(MASK)
    size, lines = sum(map(len, texts)), sum(text.count("\n") + 1 for text in texts)
    print(f"{len(texts):,} messages, {lines:,} lines, {size:,} characters in {seconds:.1f} s")
    print(f"{hits:,} hits in {len(changed):,} messages hide {hidden:,} characters", end="")
    print(f" ({hidden / size:.4%})")
    if given.list:
        for old, new in changed:
            kept = set(old.splitlines())
            for line in new.splitlines():
                if line not in kept:
                    print(_beside_original(line, old))


def _beside_original(line: str, original: str) -> str:
    before = line.partition(MASK)[0]
    at = original.find(before) + len(before)
    return f"{line.count(MASK)} {before[-60:].lstrip()!r} hides {original[at : at + 50]!r}"


if __name__ == "__main__":
    main()
