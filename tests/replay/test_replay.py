"""replay and checkpoint on saved sessions."""

import json
import runpy
from pathlib import Path

import pytest

from tests.support.rig import cli, cli_json
from unabridged.engine.tokenizer import count_tokens

EXAMPLE = Path(__file__).parents[2] / "examples/synthetic_session.py"
LINES = [json.dumps(message) for message in runpy.run_path(str(EXAMPLE))["session"]()]


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "sample").write_text("\n".join(LINES))
    return tmp_path / "sample"


def test_replay_stays_in_budget_and_stores_nothing(sample, home):
    report = cli_json("replay", sample, "--budget", "24k")
    assert len(report["requests"]) == 62
    assert report["largest"] <= 24_000 < report["largest_without_proxy"]
    assert len(report["revisions"]) >= 3
    assert report["modelled_cost"]["ratio"] < 0.7
    text = cli("replay", sample, "--budget", "24k").stdout
    assert all(words in text for words in ("Size of each request", "r1 ", "Modelled cost"))
    assert not home.exists()


def test_cost_is_modelled_with_cache_reads_and_writes(sample):
    report = cli_json("replay", sample, "--mode", "record")
    sizes = [request["tokens"] for request in report["requests"]]
    expected = round(sum(sizes[:-1]) * 0.1 + sizes[-1] * 1.25)
    assert report["modelled_cost"] == {
        "with_proxy": expected,
        "without_proxy": expected,
        "summarizer_input": 0,
        "ratio": 1,
    }


def test_a_file_as_windows_saves_it_with_a_torn_last_line_gives_the_same_result(sample, tmp_path):
    messy = tmp_path / "messy"
    messy.write_bytes(("\ufeff" + "\r\n\r\n".join([*LINES, '{"role": "assi'])).encode())
    result = cli("checkpoint", messy)
    assert result.stdout == cli("checkpoint", sample).stdout
    assert "skipped 1 unreadable record" in result.stderr


@pytest.mark.parametrize("command", ["replay", "checkpoint"])
@pytest.mark.parametrize("content", [None, b"", b"dear diary", b'{"a": 1}', b"\xff\xfe\x00"])
def test_a_file_of_no_known_format_gets_one_line(tmp_path, command, content):
    if content is not None:
        (tmp_path / "odd").write_bytes(content)
    (line,) = cli(command, tmp_path / "odd", fails=True).stderr.splitlines()
    assert "odd" in line


def test_checkpoint_prints_the_checkpoint_alone_and_within_its_allowance(sample, home):
    text = cli("checkpoint", sample, "--checkpoint-tokens", "700").stdout
    assert text.startswith("# Checkpoint of m1-m124\n")
    assert "Never change the database schema." in text
    assert count_tokens(text.rstrip()) <= 700
    assert not home.exists()


def test_checkpoint_json_has_the_state(sample):
    state = cli_json("checkpoint", sample)
    assert state["goal"].startswith("Print a label")
    assert "seedbox/labels.py" in json.dumps(state["modifiedFiles"])
    assert (len(state["unresolvedErrors"]), len(state["resolvedErrors"])) == (1, 4)
    fields = "decisions constraints readFiles deletedFiles openLoops nextActions sessionType"
    assert set(fields.split()) <= state.keys()


def test_checkpoint_of_a_stored_session_changes_nothing(start):
    rig = start(budget="12k")
    rig.host().say("Never water at noon.").work(12)
    version = rig.store.version("work")
    assert 'm1 user: "Never water at noon."' in cli("checkpoint").stdout
    assert rig.store.version("work") == version


def test_the_page_has_each_checkpoint_and_leaves_the_json_as_it_is(sample, home):
    flags = "replay", sample, "--budget", "24k"
    report = cli_json(*flags, "--html", "out.html")
    assert report == cli_json(*flags)
    page = Path("out.html").read_text()
    assert page.count("# Checkpoint of m1-") == len(report["revisions"])
    assert f"cost {report['modelled_cost']['ratio']:.2f} times as much" in page
    assert Path("out.html").stat().st_mode & 0o777 == 0o600
    assert not home.exists()


def test_with_no_revision_the_page_has_the_whole_sessions_checkpoint(tmp_path):
    (saved := tmp_path / "<b>.json").write_text(
        '[{"role": "user", "content": "No <script> tags."}]'
    )
    cli("replay", saved, "--html", "out.html")
    page = Path("out.html").read_text()
    assert "No &lt;script&gt; tags." in page
    assert "<script" not in page and "<b>" not in page
