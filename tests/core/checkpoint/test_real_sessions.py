import json
import re
from dataclasses import asdict

import pytest

from benchmarks.sessions import build_ledger
from tests.support.shared import shared_paths
from unabridged import transcripts
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.ledger.state import ledger_state
from unabridged.core.summaries.digests import grow
from unabridged.engine.tokenizer import count_tokens

SESSIONS = [path for path in shared_paths("transcripts/*/*.json*") if "edge-" not in path.name]


@pytest.mark.shared
@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.name)
def test_a_real_session_fits_and_quotes_only_what_its_user_wrote(path):
    transcript = transcripts.read_transcript(path)
    messages = [record.message for record in transcript.records]
    ledger = build_ledger(messages, transcript.folder)
    tree = grow(ledger, [], len(messages), 1)
    json.dumps(asdict(ledger_state(ledger)))
    assert ledger.said
    for number, said in ledger.said:
        assert not said.text.startswith(("<", "[Request", "# AGENTS.md", "This session is being"))
        assert said.text.startswith("/") or said.text in messages[number - 1].text
    for allowance in (50, 500, 6000):
        text = write_checkpoint(
            ledger, tree, through=len(messages), allowance=allowance, count=count_tokens
        )
        assert count_tokens(text) <= allowance
        assert set(map(int, re.findall(r"(?m)^m(\d+) user", text))) <= dict(ledger.said).keys()
