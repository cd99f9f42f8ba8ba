"""A store of format 2, and the exports that its release wrote, open whole and go on alike."""

import json
from pathlib import Path

import pytest

from tests.support.provider import Provider
from tests.support.rig import cli, cli_json
from unabridged.config import mirror_file
from unabridged.core.settings.table import Settings
from unabridged.store.events import EpochEvent

HEADERLESS = "c4d412d3"
COUNTED = ("messages", "revisions", "summaries", "patches", "proposals")
COUNTS = {
    "anthropic": [28, 2, 1, 2, 0],
    "chat": [29, 2, 1, 2, 0],
    "responses": [28, 2, 1, 2, 0],
    "epoch": [27, 2, 2, 1, 0],
    "anthropic.a": [20, 1, 1, 0, 0],
    "waiting": [26, 1, 1, 1, 1],
    "mirror": [14, 2, 0, 1, 0],
    HEADERLESS: [19, 1, 1, 1, 0],
}


@pytest.fixture(params=["store", "exports"])
def rig(request, start, exports_2):
    if request.param == "store":
        request.getfixturevalue("store_2")
    else:
        for export in exports_2.values():
            Path("export.jsonl").write_text(export)
            cli("import", "export.jsonl")
    return start(Provider(foreign_signatures=True), budget="12k")


def send(rig, request):
    answer = rig.post(request["path"], request["body"].encode(), request["headers"])
    assert (answer.status, answer.headers.get("x-unabridged-warning")) == (200, None)
    return rig.provider.exchanges[-1].raw.decode()


def test_every_session_opens_whole(rig):
    counts = {each.id: rig.store.counts(each.id) for each in rig.store.sessions()}
    assert {name: [each[n] for n in COUNTED] for name, each in counts.items()} == COUNTS
    assert rig.store.session("anthropic.a").parent == "anthropic"
    assert len(rig.store.events("epoch", EpochEvent)) == 1
    for name in ("anthropic", "chat", "responses"):
        assert "The gate stays shut." in cli("annotate", "--session", name).stdout
        assert rig.store.log(name).revisions[-1].author == "model"
        assert "Never touch the schema." in cli("checkpoint", "--session", name).stdout
        (hit,) = cli_json("grep", "giant", "--session", name)["hits"]
        assert cli("expand", hit["address"], "--raw", "--session", name).stdout.count("\n") == 900
    assert cli_json("diagnose", "--repair")["problems"] == []


def test_the_next_requests_get_the_bytes_that_the_release_sent(rig, next_requests_2):
    for name in sorted(COUNTS.keys() - {"waiting", "mirror"}):
        sent = send(rig, next_requests_2[name])
        assert sent == next_requests_2[name]["sent"], name
        assert "<checkpoint>" in sent
    assert {each.id for each in rig.store.sessions()} == COUNTS.keys()


def test_a_waiting_command_is_carried_out(rig, next_requests_2):
    send(rig, next_requests_2["waiting"])
    log = rig.store.log("waiting")
    assert (log.proposals, log.revisions[-1].author) == ({}, "user")


def test_a_mirror_and_its_steering_go_on_with_the_same_bytes(store_2, start, next_requests_2):
    rig = start(Provider(foreign_signatures=True), budget="12k")
    # A mirror that moves renews the system prompt, so the store is told that it was always here.
    then = rig.store.session("mirror").system_section.mirror
    here = str(mirror_file(Settings(), str(Path.cwd()), "mirror"))
    rig.store.database.rows("UPDATE sessions SET last_turn = replace(last_turn, ?, ?)", then, here)
    sent = send(rig, request := next_requests_2["mirror"])
    assert sent.replace(here, then) == request["sent"]
    assert here in str(json.loads(sent)["system"])
    assert "Pruned." in Path(here).read_text()
