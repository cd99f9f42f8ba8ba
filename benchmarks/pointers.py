"""What pointers bring back, how often they speak, and how long they take.

    python -m benchmarks.pointers QUESTIONS SESSIONS [BUDGET...]

Each saved session goes through the engine request by request. At its first compaction, each of the
quiz's questions is sent as the user's next message, on a branch of its own. No model is called.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median, quantiles

from benchmarks.quiz import letters
from benchmarks.sessions import session_files
from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.core.editing.blocks import shown_parts
from unabridged.core.model.messages import Message, Text, part_text
from unabridged.core.model.notes import POINTER
from unabridged.core.model.view import Note, Shown, View
from unabridged.core.text import short_count
from unabridged.engine.engine import Engine
from unabridged.engine.saved.as_a_turn import prepare_saved
from unabridged.engine.saved.requests import requests, whole_session
from unabridged.engine.tokenizer import count_tokens
from unabridged.recall.index import catch_up
from unabridged.store import open_store
from unabridged.transcripts import Transcript, read_transcript
from unabridged.transcripts.model import Record
from unabridged.transcripts.repair import sendable

SESSION = "pointers"
# Smaller files are parser fixtures.
SMALLEST_SESSION = 100_000


@dataclass
class Turn:
    view: View
    is_human: bool
    is_revised: bool

    @property
    def pointer(self) -> str:
        last = [entry for entry in self.view if isinstance(entry, Shown)]
        last = [entry for entry in last if entry.logged.message.role != "system"]
        _, opening, rest = last[-1].notice_text.partition(f"<{POINTER}")
        return opening + rest

    @property
    def text_without_pointer(self) -> str:
        return "\n".join(map(_text, self.view)).replace(self.pointer, "")


def _text(entry: Shown | Note) -> str:
    if isinstance(entry, Note):
        return entry.text
    return "\n".join([*map(part_text, shown_parts(entry).values()), entry.notice_text])


@dataclass
class Player:
    engine: Engine
    scope: Scope

    def send(self, body: bytes) -> Turn:
        turn = prepare_saved(self.engine, self.scope, body, SESSION)
        assert turn.plan
        # As a proxy does once the reply has gone.
        catch_up(self.engine.store, [SESSION])
        return Turn(turn.plan.view, turn.arrival.is_human_turn, bool(turn.state.revision))

    def time_of(self, transcript: Transcript, text: str) -> float:
        """In milliseconds. The message and a reply join the transcript."""
        transcript.records.append(Record(Message("user", (Text(text),))))
        body, start = whole_session(transcript), time.thread_time()
        prepare_saved(self.engine, self.scope, body, SESSION)
        took = time.thread_time() - start
        catch_up(self.engine.store, [SESSION])
        transcript.records.append(Record(Message("assistant", (Text("Noted."),))))
        return took * 1000


@contextmanager
def player(transcript: Transcript, budget: str, pointers: str = "on") -> Iterator[Player]:
    config = Config.of({"budget": budget, "window": "1m", "pointers": pointers})
    with closing(open_store(None)) as store, closing((engine := Engine(store)).jobs):
        yield Player(engine, Scope.local(config, transcript.folder))


def quiz(path: Path, questions: list[dict[str, str]], budget: str) -> Counter[str]:
    whole = read_transcript(path)
    transcript = sendable(replace(whole, records=whole.records[: whole.compactions[0].position]))
    counts: Counter[str] = Counter()
    with player(transcript, budget) as session:
        for sent in requests(transcript):
            session.send(sent.body)
        for each in questions:
            asked = Record(Message("user", (Text(each["question"]),)))
            records = [*transcript.records, asked]
            turn = session.send(whole_session(replace(transcript, records=records)))
            if letters(each["evidence"]) not in letters(turn.text_without_pointer):
                counts["left"] += 1
                counts["back"] += letters(each["evidence"]) in letters(turn.pointer)
    return counts


@dataclass
class Speech:
    turns: int = 0
    after_a_cut: int = 0
    sizes: list[int] = field(default_factory=list)

    def add(self, path: Path, budget: str) -> None:
        transcript = sendable(read_transcript(path))
        with player(transcript, budget) as session:
            for sent in requests(transcript):
                if (turn := session.send(sent.body)).is_human:
                    self.turns += 1
                    self.after_a_cut += turn.is_revised
                    if turn.pointer:
                        self.sizes.append(count_tokens(turn.pointer))


def print_delays(paths: list[Path], questions: list[str]) -> None:
    """Of human turns at the end of one session that joins all the others."""
    records = [record for path in paths for record in sendable(read_transcript(path)).records]
    paste = "\n".join(record.message.text for record in records)
    texts = ["Hi", *questions, f"{paste[:90_000]}\n{questions[0]}"]
    took = {}
    for pointers in ("off", "on"):
        joined = sendable(Transcript("", list(records), model="any"))
        with player(joined, "200k", pointers) as session:
            took[pointers] = [session.time_of(joined, text) for text in texts]
            log = session.engine.store.log(SESSION)
    assert log
    _, *added, pasted = (on - off for on, off in zip(took["on"], took["off"], strict=True))
    tokens = short_count(sum(log.body(number).tokens for number in range(1, len(records))))
    print(
        f"\nTime added to a human turn at {tokens} tokens: median {median(added):.0f} ms, "
        f"nine in ten under {quantiles(added, n=10)[-1]:.0f} ms; with a paste of 90 KB "
        f"{pasted:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("questions", type=Path, help="JSON lines: transcript, question, evidence")
    parser.add_argument("sessions", type=Path, help="the folder that holds those transcripts")
    parser.add_argument("budgets", nargs="*", default=["16k", "24k", "48k"])
    arguments = parser.parse_args()
    by_file = defaultdict(list)
    for question in map(json.loads, arguments.questions.read_text().splitlines()):
        by_file[arguments.sessions / question["transcript"]].append(question)
    print(
        "| Budget | Evidence out of view | Brought back | Human turns | After a cut "
        "| With a pointer | Tokens, median | Most |"
    )
    print("|---" * 8 + "|")
    for budget in arguments.budgets:
        counts = sum((quiz(path, asked, budget) for path, asked in by_file.items()), Counter[str]())
        speech = Speech()
        for path in session_files(arguments.sessions, SMALLEST_SESSION):
            speech.add(path, budget)
        sizes = speech.sizes or [0]
        cells = (budget, counts["left"], counts["back"], speech.turns, speech.after_a_cut)
        cells += (len(speech.sizes), round(median(sizes)), max(sizes))
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    questions = [each["question"] for asked in by_file.values() for each in asked]
    print_delays(session_files(arguments.sessions, SMALLEST_SESSION), questions)


if __name__ == "__main__":
    main()
