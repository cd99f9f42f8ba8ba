"""Damaged transcripts and exports: each gives a session that commands can use, or a clear error.

`python -m tests.fuzz.transcripts SECONDS [SEED]` runs new seeds for that long; the test suite runs
a few. With SHARED_INPUT set, stretches of the real transcripts are damaged too.
"""

import json
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from click.testing import CliRunner

from tests.actions.admin.exports import signed
from tests.actions.admin.test_import_lossless import ROWS
from tests.support.catalog import without_the_catalog
from tests.support.rig import Rig, cli
from tests.support.shared import shared_paths
from tests.transcripts.test_bad_input import RICH, SESSIONS
from unabridged.actions.admin.import_sources import read_file
from unabridged.cli import main
from unabridged.transcripts import TranscriptError

_WRONG = (
    *(None, True, 0, 1, 2, -1, 7, 99, 10**12, 10**400, 0.5, 1e300, float("nan"), float("inf")),
    *("", " ", "x", "\ud83d", "\0", "\x1b[2J", "a\nb", "0001-01-01", "9999-12-31T23:59:59-23:00"),
    *("user", "assistant", "tool", "system", "text", "image", "tool_use", "tool_result", "{"),
    *([], [[]], [{}], [None], ["x"], [1, 2], {}, {"type": []}, {"type": "text"}, {"0": 1}),
)
_SCRAPS = (b"", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b'"', b"\\", b"{", b"]", b"[" * 2000)
_ON_THE_FILE = ("replay --budget 9k", "checkpoint")
_ON_THE_SESSION = (
    *("status", "describe", "expand m1-m3", "grep go", "checkpoint", "annotate", "undo", "reset"),
    *("compact --dry-run --keep-recent 0", "panel", "panel input", "panel history"),
    *("panel edits r1", "panel edits r2", "panel settings", "report --html out.html"),
    *("export out.md --force", "export out.jsonl --force", "forget"),
)
_REAL_RECORDS = 60


def samples():
    """Each is a list of records or one document."""
    work = (Path(__file__).parents[1] / "fixtures/export-1.jsonl").read_text()
    call = {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": "ls"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "out"}
    anthropic = [("user", "go"), ("assistant", [call]), ("user", [result])]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "go"}]},
        {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "out"},
    ]
    bodies = [
        {
            "model": "m",
            "system": "x",
            "messages": [{"role": r, "content": c} for r, c in anthropic],
        },
        {"model": "m", "instructions": "x", "input": items},
    ]
    exports = [_parsed(work), _parsed(_live_export())] * 3
    real = (path.read_text() for path in shared_paths("transcripts/[cop]*/*"))
    return [*RICH, *SESSIONS.values(), ROWS, *bodies, *exports, *map(_parsed, real)]


def _live_export():
    """With every kind of row."""
    with closing(Rig(budget="9k", mirror="on")) as rig:
        host = rig.host().say("Never sow.")
        host.work(3, 100)
        cli("annotate", "create", "m3")
        cli("edit", '[{"at": "m5", "text": "Seeds."}]')
        host.work(5)
        cli("edit", '[{"after": "m1", "text": "Later."}]')
        rig.drain()
        cli("export", "live.jsonl", "--force")
    return Path("live.jsonl").read_text()


def _parsed(text):
    with suppress(ValueError):
        return json.loads(text)
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def damaged(rng, sample):
    is_export = isinstance(sample, list) and sample[0].get("format") == "unabridged-export"
    if isinstance(sample, list) and not is_export and len(sample) > _REAL_RECORDS:
        sample = sample[:1] + sample[rng.randrange(1, len(sample)) :][:_REAL_RECORDS]
    sample = json.loads(json.dumps(sample))
    for _ in range(rng.choice((0, 1, 1, 1, 2, 8))):
        if is_export:
            # Most rows are messages, so every kind gets the same chance.
            kind = rng.choice(sorted({str(row.get("row")) for row in sample}))
            _spoil(rng, rng.choice([row for row in sample if str(row.get("row")) == kind]))
        else:
            _spoil(rng, sample)
    if is_export:
        lines = signed(json.dumps(sample[0]), sample[1:])
    else:
        lines = map(json.dumps, sample if isinstance(sample, list) else [sample])
    data = "\n".join(lines).encode()
    for _ in range(rng.choice((0, 0, 0, 0, 1, 3))):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice(_SCRAPS) + data[at + rng.choice((0, 1, 30, len(data))) :]
    return data


def _spoil(rng, value):
    """Replaces, removes or repeats one field, at any depth."""
    if not (places := list(_places(value))):
        return
    holder, key = rng.choice(places)
    if (roll := rng.random()) < 0.15:
        del holder[key]
    elif roll < 0.3:
        other, name = rng.choice(places)
        holder[key] = json.loads(json.dumps(other[name]))
    else:
        holder[key] = json.loads(json.dumps(rng.choice(_WRONG)))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _succeeds(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert "\x1b" not in result.output, line
    assert not result.exit_code or result.stderr.splitlines()[-1].startswith("Error: "), line
    assert "internal " not in result.stderr, (line, result.stderr)
    return not result.exit_code


def run(seed, corpus):
    """In the working folder, with the store that UNABRIDGED_HOME names, which it empties."""
    rng = random.Random(seed)
    Path("given").write_bytes(damaged(rng, rng.choice(corpus)))
    try:
        read_file(Path("given"))
    except TranscriptError as error:
        assert "\n" not in str(error) and "internal " not in str(error), error
        return "refused"
    # The commands take far longer than the readers.
    if rng.random() > 0.15:
        return "read"
    shutil.rmtree(os.environ["UNABRIDGED_HOME"], ignore_errors=True)
    _succeeds(f"{rng.choice(_ON_THE_FILE)} given")
    assert _succeeds("import given --session s")
    for line in rng.sample(_ON_THE_SESSION, 8):
        _succeeds(f"{line} --session s")
    for line in ("sessions --all", "diagnose", "export out.jsonl --force --session s"):
        assert _succeeds(line), line
    assert _succeeds("import out.jsonl --session again"), "its own export is refused"
    return "imported"


def fuzz(seconds, seed):
    end, outcomes, corpus = time.monotonic() + seconds, Counter(), samples()
    while time.monotonic() < end:
        try:
            outcomes[run(seed, corpus)] += 1
        except Exception:
            outcomes["faults"] += 1
            print(f"seed {seed}: {traceback.format_exc(-3)}", flush=True)
        seed += 1
    print(dict(outcomes))
    return bool(outcomes["faults"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, without_the_catalog():
        os.environ |= {"UNABRIDGED_HOME": f"{folder}/home", "UNABRIDGED_SUMMARIZER": "none"}
        if shared := os.environ.get("SHARED_INPUT"):
            os.environ["SHARED_INPUT"] = str(Path(shared).resolve())
        os.chdir(folder)
        first = int(sys.argv[2]) if sys.argv[2:] else random.randrange(10**9)
        sys.exit(fuzz(float(sys.argv[1]), first))
