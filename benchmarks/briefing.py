"""What a new session's briefing quotes, and how long it takes to make.

    python benchmarks/briefing.py quotes FOLDER [PASSAGES.md]
    python benchmarks/briefing.py speed FOLDER

FOLDER holds sessions/ and sde-bench.json. PASSAGES.md gets each first message with the passages
that were quoted for it, for a reader to judge.
"""

import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from unabridged.actions.admin.import_sources import read_file
from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.core.model.messages import Message, Text
from unabridged.dialects.words import human_words, is_human_turn
from unabridged.engine.engine import Engine
from unabridged.engine.saved.as_a_turn import prepare_saved
from unabridged.engine.saved.importing import add_saved
from unabridged.engine.saved.requests import whole_session
from unabridged.engine.saved.session import SavedSession
from unabridged.recall.index import catch_up
from unabridged.store import Store, open_store
from unabridged.transcripts import Transcript
from unabridged.transcripts.model import Record

PROJECT = "/projects/one"
SESSIONS, FOLDERS = 1000, 100
QUOTE = re.compile(r"(?m)^Found by a word search: (\S+):m\d+.*\n\| (.*)")


@contextmanager
def new_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as folder, closing(open_store(Path(folder))) as store:
        yield store


def add(store: Store, transcript: Transcript, name: str, folder: str = PROJECT) -> None:
    saved = SavedSession(replace(transcript, folder=folder), time.time())
    add_saved(store, saved, name, {}, is_hosts_own=True)
    catch_up(store, [name])


def open_with(store: Store, message: Message, memory: str = "on") -> tuple[str, float]:
    """What is added to a new session's first message, and its processor time in seconds."""
    scope = Scope.local(Config.of({"window": "200k", "project_memory": memory}), PROJECT)
    body, start = whole_session(Transcript("chat", [Record(message)])), time.process_time()
    turn = prepare_saved(Engine(store), scope, body, "new")
    seconds = time.process_time() - start
    added = "".join(each.notice_text for each in turn.plan.view)
    store.upkeep.delete_unless_changed(store.session("new"))
    return added, seconds


def said(role: str, text: str) -> Message:
    return Message(role, (Text(text),))


def in_date_order(folder: Path) -> list[tuple[Transcript, str]]:
    """Each session with the user's first words."""
    sessions = []
    for transcript in map(read_file, (folder / "sessions").glob("*.jsonl")):
        spoken = (each.message for each in transcript.records if is_human_turn(each.message))
        words = (w.text for each in spoken for w in human_words(each) if w.manner != "setting")
        sessions.append((transcript, next(words, "")))
    return sorted(sessions, key=lambda each: min(r.time for r in each[0].records if r.time))


def quotes(folder: Path, passages: str = "") -> None:
    bench = json.loads((folder / "sde-bench.json").read_text())
    with new_store() as store:
        for name, turns in bench["chats"].items():
            records = [Record(said(turn["role"], turn["text"])) for turn in turns]
            add(store, Transcript("chat", records), name)
        found = [
            [name == each["chat"] for name, _ in QUOTE.findall(added)]
            for each in bench["queries"]
            for added in open_with(store, said("user", each["query"]))[:1]
        ]
    print(f"sde-bench: the deciding chat is quoted for {sum(map(any, found))} of {len(found)}")
    print(f"  {sum(map(sum, found))} of {sum(map(len, found))} passages are from it")

    sessions, lines, quoting, count = in_date_order(folder), [], 0, 0
    with new_store() as store:
        for index, (transcript, first) in enumerate(sessions):
            if quoted := QUOTE.findall(open_with(store, said("user", first))[0]):
                quoting += 1
                lines.append(f"## First message {quoting}\n\n````\n{first}\n````\n")
                for _, text in quoted:
                    count += 1
                    lines.append(f"### Passage {count}\n\n> {text}\n")
            add(store, transcript, f"session-{index}")
    print(f"history: {quoting} of {len(sessions)} briefings quote, {count} passages in all")
    if passages:
        Path(passages).write_text("\n".join(lines))


def fill(store: Store, transcripts: list[Transcript]) -> None:
    """Half are the project's. Each copy's texts are marked, since equal ones are stored once."""
    for index in range(SESSIONS):
        transcript, name = transcripts[index % len(transcripts)], f"session-{index}"
        records = [replace(r, message=marked(r.message, name)) for r in transcript.records]
        folder = PROJECT if index % 2 else f"/projects/other-{index % FOLDERS}"
        add(store, replace(transcript, records=records), name, folder)


def marked(message: Message, mark: str) -> Message:
    parts = (Text(f"{p.text} {mark}") if isinstance(p, Text) else p for p in message.parts)
    return replace(message, parts=tuple(parts))


def speed(folder: Path) -> None:
    """The real sessions, stored over and over, each time in one of many folders."""
    sessions = in_date_order(folder)
    with new_store() as store:
        fill(store, [transcript for transcript, _ in sessions])
        firsts = [said("user", first) for _, first in sessions]
        open_with(store, firsts[0])
        added = [open_with(store, m)[1] - open_with(store, m, "off")[1] for m in firsts]
    median, most = statistics.median(added) * 1000, max(added) * 1000
    print(f"with {SESSIONS} sessions a briefing adds {median:.0f} ms, and at most {most:.0f} ms")


if __name__ == "__main__":
    {"quotes": quotes, "speed": speed}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
