"""Summarizes real sessions with a real model, and counts what the verifier made of it.

python -m benchmarks.summaries FILE... --url http://127.0.0.1:8080/v1 [--leaves N] [--show]
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from unabridged.core.settings.table import make_settings
from unabridged.engine.background.jobs import Job, Jobs
from unabridged.engine.cache import SessionKey
from unabridged.engine.saved.as_a_turn import log_whole
from unabridged.store import open_store
from unabridged.store.events import SummaryEvent
from unabridged.summarize.client import Client
from unabridged.summarize.endpoints import chain
from unabridged.summarize.passes import SMALLEST_LEAF
from unabridged.summarize.reports import WorkReport
from unabridged.summarize.subject import Subject
from unabridged.summarize.synthesize import write_leaf
from unabridged.transcripts import read_transcript
from unabridged.transcripts.repair import sendable


def outcomes(path: Path, values: dict[str, object], most: int, show: bool) -> Counter[str]:
    async def job(subject: Subject, client: Client) -> WorkReport:
        leaves = (each for each in subject.summaries() if not each.children)
        for leaf in [each for each in leaves if subject.tokens(each) >= SMALLEST_LEAF][:most]:
            done = await write_leaf(subject, client, leaf, "")
            if show and done.written:
                print(
                    f"{path.name} {done.label}, score {done.score}:\n{done.written}\n", flush=True
                )
        return WorkReport()

    with tempfile.TemporaryDirectory() as folder, closing(open_store(Path(folder))) as store:
        session, settings = log_whole(sendable(read_transcript(path)), store), make_settings(values)
        work, models = Job(job, store.log(session).newest), chain(settings, None, "")
        Jobs().submit(work, store, SessionKey("", session), models, settings).result()
        return Counter(event.outcome for event in store.events(session, SummaryEvent))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--output", default="4096", help="the output limit of one call")
    parser.add_argument("--leaves", type=int, default=4, help="how many of each session")
    parser.add_argument("--show", action="store_true", help="print the accepted summaries")
    given = parser.parse_args()
    values = {
        "summarizer": given.model,
        "summarizer_url": given.url,
        "summarizer_output": given.output,
        "summarizer_timeout": 900,
    }
    total = sum(
        (outcomes(path, values, given.leaves, given.show) for path in given.files), Counter()
    )
    for outcome, count in total.most_common():
        print(f"{count:>4}  {outcome}")
    if not total:
        raise SystemExit("no span was large enough to summarize")


if __name__ == "__main__":
    main()
