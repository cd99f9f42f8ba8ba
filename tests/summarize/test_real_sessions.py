"""Scripted summarizers at work on real sessions, request by request."""

import re

import pytest

from benchmarks.stand_in import stand_in
from tests.summarize.models import BAD, INVENTED, LIES
from tests.support.host import sent_text
from tests.support.provider import Reply
from tests.support.shared import shared_paths
from unabridged.config import Config
from unabridged.recall.describe import revision_text
from unabridged.replay.run import replay
from unabridged.transcripts import read_transcript
from unabridged.transcripts.repair import sendable

pytestmark = pytest.mark.shared

SESSIONS = [
    path
    for pattern in ("claude-code/entirecli-a*", "codex/gitsync-b*", "pi/pimono-large*")
    for path in shared_paths(f"transcripts/{pattern}")
]


def on_topic(exchange):
    return stand_in(sent_text(exchange).rpartition("<record>")[2])


SCRIPTS = BAD | {
    "honest": lambda exchange: Reply(on_topic(exchange)),
    "half lies": lambda exchange: Reply(f"{on_topic(exchange)} {LIES}"),
}


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.parametrize("path", SESSIONS[:1], ids=lambda path: path.name)
def test_no_summarizer_breaks_the_budget_or_gets_an_invention_through(writer, path, name):
    replayed, checkpoints = run(writer, path, name)
    assert max(size.tokens for size in replayed.sizes) <= 48_000
    assert not [each for each in (*INVENTED, "approved a force-push") if each in checkpoints]
    if name == "honest":
        assert re.search("a model's summary.*\n  Notes: Topics: ", checkpoints)


@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.name)
def test_the_summarizer_reads_at_most_a_quarter_of_what_it_covers(writer, path):
    replayed, _ = run(writer, path, "honest")
    last = next(size for size in replayed.sizes if size.revision == replayed.revisions[-1].number)
    dropped = last.host_tokens - last.tokens
    assert 0 < sum(each.tokens for each in writer.exchanges) <= dropped / 4


def run(writer, path, name):
    writer.script = SCRIPTS[name]
    config = Config.of({"budget": "48k", "summarizer_url": writer.url, "summarizer_timeout": 1})
    replayed = replay(sendable(read_transcript(path)), config, lambda: None)
    return replayed, "\n".join(revision_text(revision) for revision in replayed.revisions)
