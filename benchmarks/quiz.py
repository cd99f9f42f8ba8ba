"""A blind quiz on what a session's first compaction leaves: the host's summary against ours.

    python -m benchmarks.quiz requests QUESTIONS SESSIONS FOLDER
    python -m benchmarks.quiz sheets   QUESTIONS SESSIONS FOLDER
    python -m benchmarks.quiz marking  QUESTIONS SESSIONS FOLDER
    python -m benchmarks.quiz score    QUESTIONS SESSIONS FOLDER

Each step but the last writes files to FOLDER and names the file that the reply to each belongs in.
Give each file to a model that has seen nothing else. It calls no model itself.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from benchmarks.sessions import build_ledger
from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.budget.shorten import fair_share, shorten_text
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import full_text
from unabridged.core.settings.table import Settings
from unabridged.core.summaries.digests import grow
from unabridged.core.summaries.tree import Summary
from unabridged.core.summaries.verification import verify_handover
from unabridged.engine.plan.handovers import request_text
from unabridged.engine.tokenizer import count_tokens
from unabridged.transcripts import read_transcript

CONTENDERS = ("host", "no model", "handover")
MOST_SEEN_TOKENS = 90_000
# Some tools for reading files cut longer lines.
LONGEST_LINE = 1500

READER = """\
Below is all that is left of the earlier part of a coding session, and then some questions on it.
Answer each from that text alone, in a sentence or two, with every detail that it asks for.
Where the text does not say, answer "unknown". A wrong answer counts against you.
Reply with one JSON object that maps each question's number to your answer."""
MARKER = """\
Mark each answer against its question's reference: 2 if it is right, 1 if it is right in part,
0 if it says "unknown" or gives nothing of the reference, -1 if it states something that the
reference contradicts. Judge meaning, not wording, and each answer by itself.
Reply with one JSON object that maps each answer's number to its mark."""


@dataclass
class Session:
    """A saved session up to its first compaction, and the questions on it."""

    path: Path
    questions: list[dict[str, str]]

    def __post_init__(self) -> None:
        transcript = read_transcript(self.path)
        self.name, self.root = self.path.stem, transcript.folder
        first = transcript.compactions[0]
        self.summary, self.last = first.summary, first.position
        self.size = count_tokens(first.summary)
        self.messages = [record.message for record in transcript.records[: self.last]]

    @cached_property
    def ledger(self) -> Ledger:
        return build_ledger(self.messages, self.root)

    @cached_property
    def seen(self) -> str:
        """What the working model saw. If that is too much, the longest messages are cut alike."""
        texts = [full_text(message) for message in self.messages]
        spoken, room = dict(self.ledger.said), sum(map(len, texts))
        while True:
            most = fair_share([len(text) for text in texts], room)
            parts = []
            for number, (message, text) in enumerate(zip(self.messages, texts, strict=True), 1):
                label = f"m{number} user" if number in spoken else message.role
                parts.append(f"=== {label}\n{shorten_text(text, most, 'not shown')}")
            if count_tokens(seen := "\n".join(parts)) <= MOST_SEEN_TOKENS:
                return seen
            room = room * 9 // 10

    def checkpoint(self, *handovers: Summary) -> str:
        return write_checkpoint(
            self.ledger,
            grow(self.ledger, [], self.last, 2),
            through=self.last,
            allowance=self.size,
            count=count_tokens,
            handovers=handovers,
            recall="ctx_expand",
        )

    def texts(self, folder: Path) -> dict[str, str]:
        """Each contender's. Without a note there is no third."""
        texts = {"host": self.summary, "no model": self.checkpoint()}
        if (note := folder / "notes" / f"{self.name}.md").exists():
            source = "\n".join(map(full_text, self.messages))
            verdict = verify_handover(note.read_text(), self.ledger, 1, self.last, source)
            written = verdict.text if verdict.accepted else ""
            print(f"{note}: {verdict.reason or 'accepted'}; removed: {list(verdict.removed)}")
            handover = Summary(1, 1, self.last, "", written=written, is_handover=True)
            texts["handover"] = self.checkpoint(handover)
        return texts

    def sheet_name(self, contender: str) -> str:
        """It does not tell the reader whose text it has."""
        return sha256(f"{self.name} {contender}".encode()).hexdigest()[:6]


def read_sessions(questions: Path, sessions: Path) -> list[Session]:
    by_file = defaultdict(list)
    for question in map(json.loads, questions.read_text().splitlines()):
        by_file[question["transcript"]].append(question)
    return [Session(sessions / name, asked) for name, asked in by_file.items()]


def hand_out(path: Path, text: str, reply: Path, remark: str = "") -> None:
    for each in (path, reply):
        each.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{part}\n" for row in text.split("\n") for part in _folded(row)))
    print(f"{path} -> {reply}  {remark}".rstrip())


def _folded(row: str) -> Iterator[str]:
    while len(row) > LONGEST_LINE:
        end = row.rfind(" ", 1, LONGEST_LINE)
        end = end if end > 0 else LONGEST_LINE
        yield row[:end]
        row = row[end:]
    yield row


def write_requests(sessions: list[Session], folder: Path) -> None:
    for session in sessions:
        opening = "You are the assistant of this coding session. Reply to its last message."
        limits = make_limits(Settings(), Conditions())._replace(checkpoint=session.size)
        request = request_text(session.ledger, 1, session.last, limits)
        text = f"{opening}\n\n{session.seen}\n=== user\n{request}"
        path = folder / "requests" / f"{session.name}.txt"
        hand_out(path, text, folder / "notes" / f"{session.name}.md")


def write_sheets(sessions: list[Session], folder: Path) -> None:
    for session in sessions:
        asked = "\n".join(f"{n}. {each['question']}" for n, each in enumerate(session.questions, 1))
        for contender, text in session.texts(folder).items():
            name = session.sheet_name(contender)
            held = sum(letters(each["evidence"]) in letters(text) for each in session.questions)
            hand_out(
                folder / "sheets" / f"{name}.txt",
                f"{READER}\n\n<text>\n{text}\n</text>\n\n{asked}",
                folder / "answers" / f"{name}.json",
                f"({session.name}, {contender}: {count_tokens(text)} tokens, evidence for {held})",
            )


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def write_marking(sessions: list[Session], folder: Path) -> None:
    """The answers to a question stand together, in an order that says nothing of their source."""
    shuffler, key, lines = random.Random(0), [], [MARKER]
    for session in sessions:
        paths = {c: folder / "answers" / f"{session.sheet_name(c)}.json" for c in CONTENDERS}
        given = {c: json.loads(path.read_text()) for c, path in paths.items() if path.exists()}
        for number, question in enumerate(session.questions, 1):
            lines += ["", f"Question: {question['question']}", f"Reference: {question['answer']}"]
            for contender in shuffler.sample([*given], len(given)):
                answer = " ".join(str(given[contender].get(str(number), "unknown")).split())
                key.append({"contender": contender, "id": question["id"], "answer": answer})
                lines.append(f"Answer {len(key)}: {answer}")
    hand_out(folder / "marking" / "sheet.txt", "\n".join(lines), folder / "marking" / "marks.json")
    (folder / "key.json").write_text(json.dumps(key))


def print_score(sessions: list[Session], folder: Path) -> None:
    kinds = {each["id"]: each["kind"] for session in sessions for each in session.questions}
    given = json.loads((folder / "marking" / "marks.json").read_text())
    marks: dict[str, dict[str, int]] = defaultdict(dict)
    wrong = []
    for number, entry in enumerate(json.loads((folder / "key.json").read_text()), 1):
        if (mark := given.get(str(number))) not in (2, 1, 0, -1):
            raise SystemExit(f"answer {number} has no mark of 2, 1, 0 or -1")
        marks[entry["contender"]][entry["id"]] = mark
        if mark < 0:
            wrong.append(f"Wrong, {entry['contender']}, {entry['id']}: {entry['answer']}")
    columns = [*dict.fromkeys(kinds.values())]
    print(f"| Text | Questions | All | {' | '.join(columns)} | Wrong answers |")
    print("|---" * (len(columns) + 4) + "|")
    for contender in filter(marks.__contains__, CONTENDERS):
        own = marks[contender]
        groups = [[*own.values()], *([own[q] for q in own if kinds[q] == k] for k in columns)]
        scores = " | ".join(map(_score, groups))
        print(f"| {contender} | {len(own)} | {scores} | {groups[0].count(-1)} |")
    print(*wrong, sep="\n")


def _score(marks: list[int]) -> str:
    return f"{sum(max(mark, 0) for mark in marks) / (2 * len(marks)):.0%}" if marks else "none"


STEPS = {
    "requests": write_requests,
    "sheets": write_sheets,
    "marking": write_marking,
    "score": print_score,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=STEPS)
    parser.add_argument(
        "questions", type=Path, help="JSON lines: id, transcript, kind, question, answer, evidence"
    )
    parser.add_argument("sessions", type=Path, help="the folder that holds those transcripts")
    parser.add_argument("folder", type=Path, help="where the sheets and the replies go")
    arguments = parser.parse_args()
    STEPS[arguments.step](read_sessions(arguments.questions, arguments.sessions), arguments.folder)
