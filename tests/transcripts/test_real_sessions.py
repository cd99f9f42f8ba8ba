import json
from collections import Counter

import pytest

from tests.support.shared import shared_paths
from tests.transcripts.files import assert_sendable, messages, read_bytes
from unabridged.transcripts import read_transcript
from unabridged.transcripts.repair import sendable

pytestmark = pytest.mark.shared

FILES = [path for path in shared_paths("transcripts/*/*") if path.parent.name != "LICENSES"]
SESSIONS = [path for path in FILES if not path.name.startswith("edge-")]
# Host, replies, results and compactions.
COUNTS = {
    "pimono-before-compaction.jsonl": ("pi", 484, 448, 2),
    "pimono-large-session.jsonl": ("pi", 453, 373, 0),
    "entirecli-a.jsonl": ("claude-code", 226, 206, 3),
    "entirecli-b.jsonl": ("claude-code", 259, 248, 2),
    "entirecli-c.jsonl": ("claude-code", 253, 226, 2),
    "gitsync-a.jsonl": ("codex", 217, 277, 1),
    "gitsync-b.jsonl": ("codex", 121, 202, 1),
    "graph.jsonl": ("codex", 359, 333, 2),
    "bridge.json": ("opencode", 68, 72, 1),
    "entirecli-fixture.json": ("opencode", 19, 21, 0),
    "gatomia-a.json": ("opencode", 27, 71, 0),
    "sweagent-marshmallow.traj": ("swe-agent", 11, 11, 0),
    "sweagent-pydicom.traj": ("swe-agent", 12, 0, 0),
    "claude-code.jsonl": ("claude-code", 11, 10, 1),
    "codex.jsonl": ("codex", 11, 10, 1),
    "opencode1.json": ("opencode", 10, 9, 0),
    "opencode2.json": ("opencode", 8, 9, 0),
    "pi.jsonl": ("pi", 10, 10, 1),
}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.name for path in paths])


@each([path for path in FILES if path.name in COUNTS])
def test_counts(path):
    transcript = read_transcript(path)
    roles = Counter(message.role for message in messages(transcript))
    found = transcript.host, roles["assistant"], roles["tool"], len(transcript.compactions)
    assert (found, transcript.skipped) == (COUNTS[path.name], 0)


@each(FILES)
def test_every_file_becomes_sendable(path):
    assert_sendable(sendable(read_transcript(path)))


@each(SESSIONS)
def test_repair_keeps_every_result_and_no_summary_is_a_record(path):
    transcript = read_transcript(path)
    before, after = messages(transcript), messages(sendable(transcript))
    assert sum(one.role == "tool" for one in before) == sum(one.role == "tool" for one in after)
    summaries = {compaction.summary for compaction in transcript.compactions} - {""}
    assert not summaries & {message.text for message in before}


@each([path for path in SESSIONS if path.suffix == ".jsonl"])
def test_a_file_saved_on_windows_and_torn(path):
    data = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + '\n{"a": "é'.encode()[:-1]
    transcript = read_bytes(data)
    assert (transcript.records, transcript.skipped) == (read_transcript(path).records, 1)


def test_queued_words_are_kept_unless_withdrawn(shared):
    path = shared / "transcripts/claude-code/entirecli-b.jsonl"
    rows = map(json.loads, path.read_bytes().splitlines())
    typed = [row["content"] for row in rows if row.get("operation") == "enqueue"]
    said = [message.text for message in messages(read_transcript(path)) if message.role == "user"]
    assert [said.count(words) for words in typed] == [0, 1, 1, 1, 0]
