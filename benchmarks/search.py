"""How often `grep` answers a question about past sessions in five hits, beside plain BM25.

    python benchmarks/search.py FOLDER [--store URL]

FOLDER holds sessions/, questions.jsonl and sde-bench.json. The BM25 rows need `bm25s` and
`pystemmer`, which the product does not. With `--store` only `grep` runs, on a scratch database
in PostgreSQL, where it leaves the sessions under two users of its own.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from unabridged.actions.caller import Caller
from unabridged.actions.recall import run_grep
from unabridged.config.scope import Scope
from unabridged.core.model.messages import Message, Text
from unabridged.core.terms import split_passages
from unabridged.engine.saved.as_a_turn import log_whole
from unabridged.store import Store, open_store
from unabridged.store.search import Filter
from unabridged.transcripts import Transcript, read_transcript
from unabridged.transcripts.model import Record

HITS = 5
Search = Callable[[str], list[tuple[str, str]]]
"""From a question to its hits, each a session and an excerpt."""


def ours(store: Store) -> Search:
    caller = Caller(store, Scope.local())

    def search(question: str) -> list[tuple[str, str]]:
        result = run_grep(
            caller,
            question,
            regex=False,
            literal=False,
            role=None,
            tool=None,
            scope="all",
            limit=HITS,
        )
        return [(hit.session, hit.excerpt) for hit in result.found.hits]

    return search


def bm25(store: Store, pieces: Callable[[str], Iterable[str]]) -> Search:
    """With the library's defaults, its English stop words and Snowball's stems."""
    import bm25s
    import Stemmer

    bodies = store.search.newest_first(Filter([each.id for each in store.sessions()]))
    documents = [(body.session, piece) for body in bodies for piece in pieces(body.text.decode())]
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize([text for _, text in documents], **options), show_progress=False)

    def search(question: str) -> list[tuple[str, str]]:
        found, _ = index.retrieve(bm25s.tokenize(question, **options), k=HITS, show_progress=False)
        return [documents[at] for at in found[0]]

    return search


def passages(text: str) -> Iterable[str]:
    return (text[start:end] for start, end in split_passages(text))


CONTENDERS: dict[str, Callable[[Store], Search]] = {
    "grep": ours,
    "bm25s, passages": lambda store: bm25(store, passages),
    "bm25s, whole messages": lambda store: bm25(store, lambda text: [text]),
}


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def score_questions(search: Search, questions: list[dict[str, str]]) -> str:
    answered = {"keyword": 0, "paraphrase": 0}
    right_session = shown = 0
    for each in questions:
        hits = search(each["question"])
        evidence = letters(each["evidence"])
        answered[each["style"]] += any(evidence in letters(excerpt) for _, excerpt in hits)
        right_session += any(session == each["session"] for session, _ in hits)
        shown += sum(len(excerpt) for _, excerpt in hits)
    cells = [*answered.values(), right_session, f"{shown // len(questions):,}"]
    return " | ".join(map(str, cells))


def score_reports(search: Search, reports: list[dict[str, str]]) -> int:
    return sum(each["chat"] in dict(search(each["query"])) for each in reports)


def store_sessions(store: Store, folder: Path) -> None:
    for file in sorted(folder.glob("*.jsonl")):
        log_whole(read_transcript(file), store, file.stem)


def store_chats(store: Store, chats: dict[str, list[dict]]) -> None:
    for name, turns in chats.items():
        records = [Record(Message(turn["role"], (Text(turn["text"]),))) for turn in turns]
        log_whole(Transcript("chat", records), store, name)


def main(folder: Path, url: str | None) -> None:
    questions = list(map(json.loads, (folder / "questions.jsonl").read_text().splitlines()))
    bench = json.loads((folder / "sde-bench.json").read_text())
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(open_store(url or Path(scratch))) as store,
    ):
        run = Path(scratch).name
        sessions, chats = store.of_user(f"{run}-sessions"), store.of_user(f"{run}-chats")
        store_sessions(sessions, folder / "sessions")
        store_chats(chats, bench["chats"])
        print(f"{len(questions)} questions and {len(bench['queries'])} bug reports, {HITS} hits")
        print("| Search | Keyword | Paraphrase | Right session | Characters | Deciding chat |")
        for name, contender in ({"grep": ours} if url else CONTENDERS).items():
            scores = score_questions(contender(sessions), questions)
            print(f"| {name} | {scores} | {score_reports(contender(chats), bench['queries'])} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", metavar="URL")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.store)
