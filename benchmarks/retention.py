"""What a checkpoint keeps at each real compaction, beside the host's own summary of the same size.

    python -m benchmarks.retention FOLDER

The labels come from the plain rules in this file and in `names.py`, not from the ledger.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import names
from benchmarks.sessions import build_ledger, session_files
from benchmarks.stand_in import stand_in
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.model.messages import Message, Text
from unabridged.core.summaries.digests import grow
from unabridged.engine.tokenizer import count_tokens
from unabridged.transcripts import read_transcript
from unabridged.transcripts.model import HostCompaction, Transcript, TranscriptError

QUOTED_CHARACTERS = 100
NEXT_STEPS = 20
MEASURES = ("messages", "files", "names")

_NOT_TYPED = ("<", "[Request interrupted", "Ran `", "# AGENTS.md", "Base directory for this skill")
_MID_TURN = re.compile(
    r"<system-reminder>\s*The user sent [^\n]*:\n(.*?)"
    r"(?:\n\n(?:IMPORTANT|This is how|Please address).*)?\s*</system-reminder>",
    re.DOTALL,
)
_NAME_LIST = re.compile(
    r"^(?:Names in use:|- \S+ m\d+(?: \(.*\))?:|(?=Declared in )) ?(.*)$", re.MULTILINE
)


def _flat(text: str) -> str:
    return " ".join(text.split())


def human_messages(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if message.role == "tool" and message.is_error and "the user said:\n" in message.text:
            yield message.text.partition("the user said:\n")[2].partition("<system-reminder>")[0]
        for part in message.parts if message.role == "user" else ():
            text = part.text.strip() if isinstance(part, Text) else ""
            if mid_turn := _MID_TURN.fullmatch(text):
                text = mid_turn[1]
            if arguments := re.search(r"<command-args>(.+)</command-args>", text, re.DOTALL):
                yield arguments[1]
            elif text and not text.startswith(_NOT_TYPED):
                yield text


def changed_files(messages: Sequence[Message]) -> set[str]:
    """The names of the files in edit and write calls that have a result and no error flag."""
    succeeded = {m.call_id for m in messages if m.role == "tool" and not m.is_error}
    paths = (
        call.fields.get("file_path") or call.fields.get("filePath") or call.fields.get("path")
        for message in messages
        for call in message.calls
        if call.id in succeeded and call.name.lower() in ("edit", "multiedit", "write")
    )
    return {str(path).rpartition("/")[2] for path in paths if path}


def measure(
    transcript: Transcript, compaction: HostCompaction, summarized: bool = False
) -> Counter[str]:
    messages = [record.message for record in transcript.records]
    through, end = compaction.kept_from, compaction.position
    dropped = messages[:through]
    ledger = build_ledger(messages[:end], transcript.folder)
    size = count_tokens(compaction.summary)
    summaries = grow(ledger, [], through, 1)
    if summarized:
        summaries = [replace(each, written=stand_in(each.text)) for each in summaries]
    ours = write_checkpoint(
        ledger, summaries, through=through, allowance=size, count=count_tokens, recall="ctx_expand"
    )
    quotes = [_flat(text)[:QUOTED_CHARACTERS] for text in human_messages(dropped)]
    files = changed_files(dropped)
    kept = names.shown(messages[through:end])
    wanted = names.needed(names.shown(dropped), kept, messages[end:], NEXT_STEPS)
    counts = Counter(messages=len(quotes), files=len(files), names=len(wanted))
    for author, text in (("ours", ours), ("host", compaction.summary)):
        counts[f"{author} messages"] = sum(quote in _flat(text) for quote in quotes)
        counts[f"{author} files"] = sum(name in text for name in files)
        counts[f"{author} names"] = len(wanted & names.names(text))
        counts[f"{author} tokens"] = count_tokens(text)
    counts["lists"] = sum(count_tokens(f" {listed}") for listed in _NAME_LIST.findall(ours))
    return counts


def _row(label: str, counts: Counter[str]) -> str:
    cells = [label, f"{counts['ours tokens']} / {counts['host tokens']}"]
    for name in MEASURES:
        total = counts[name]
        shares = (f"{counts[f'{author} {name}'] / total:.0%}" for author in ("ours", "host"))
        cells.append(f"{' / '.join(shares)} of {total}" if total else "none")
    return f"| {' | '.join(cells)} | {counts['lists'] / max(counts['ours tokens'], 1):.1%} |"


def main(folder: Path, summarized: bool) -> None:
    print("Each pair is ours / the host's.\n")
    print("| Compaction | Tokens | Human messages | Changed files | Needed names | Name lists |")
    print("|---|---|---|---|---|---|")
    totals: dict[str, Counter[str]] = {}
    for path in session_files(folder):
        try:
            transcript = read_transcript(path)
        except TranscriptError:
            continue
        for compaction in transcript.compactions:
            # An encrypted or scripted summary is no baseline.
            if count_tokens(compaction.summary) >= 500:
                counts = measure(transcript, compaction, summarized)
                totals.setdefault(transcript.host, Counter()).update(counts)
                print(_row(f"{path.stem} at m{compaction.position}", counts))
    for host, counts in totals.items():
        print(_row(f"**{host}**", counts))
    print(_row("**all**", sum(totals.values(), Counter())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--summaries", action="store_true", help="give each span a stand-in summary"
    )
    given = parser.parse_args()
    main(given.folder, given.summaries)
