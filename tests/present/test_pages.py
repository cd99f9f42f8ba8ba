"""The pages' data, and their text."""

import pytest
from rich.cells import cell_len

from tests.panel.sessions import caller_of, request_event, revise, write_session
from tests.support.host import prose
from tests.support.rig import cli, cli_json
from tests.support.shared import shared_paths
from unabridged.actions.action import ActionError
from unabridged.actions.pages import PAGES, edits, overview
from unabridged.actions.pages import input as sent
from unabridged.core.model.messages import Message, Text
from unabridged.core.model.notes import edit_note
from unabridged.core.model.view import Keep, Patch, notice_patch
from unabridged.present.calls import call_tool, run_line
from unabridged.present.diff import diff_lines
from unabridged.present.document import Diff
from unabridged.present.pages.overview import marks
from unabridged.store.events import EditEvent, EpochEvent, OverflowEvent, RequestEvent
from unabridged.store.log import Changes


def marks_of(caller):
    result = overview.read(caller)
    return [marks(result, column) for column in result.columns]


def changes_of(caller, address):
    return [(c.kind, c.address) for c in edits.read(caller, address).changes]


def test_the_pages_agree_with_the_engine(start, protocol):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Never touch the schema.")
    host.work(12)
    host.step(prose(9000, "giant"))
    host.finish()
    caller, view = caller_of(rig.store), cli_json("describe")

    *listed, reply = sent.read(caller).entries
    fields = ("address", "tokens", "shortened")
    assert [[getattr(e, f) for f in fields] for e in listed] == [
        [e[f] for f in fields] for e in view["messages"]
    ]
    assert reply.preview == "Done."
    assert any(entry.shortened for entry in listed)

    requests = rig.store.events("work", RequestEvent)
    columns = overview.read(caller).columns
    assert [c.tokens for c in columns] == [request.tokens for request in requests]
    revisions = rig.store.log("work").revisions
    assert [made.number for made in overview.read(caller).made.values()] == [
        r.number for r in revisions
    ]
    for revision in revisions:
        changes = edits.read(caller, f"r{revision.number}").changes
        freed = sum(change.tokens_before - change.tokens_after for change in changes)
        assert freed == pytest.approx(revision.tokens_before - revision.tokens_after, rel=0.3)

    for page in PAGES[:4]:
        assert run_line(caller, page) == cli("panel", page).stdout.rstrip("\n")


def test_an_undo_shows_what_came_back(start):
    rig = start(budget="40k", keep_recent="2k")
    host = rig.host().say("Go.")
    host.work(6)
    cli("compact")
    host.work(1)
    cli("undo")
    assert "Waiting for the next request: 1 command" in cli("panel", "edits").stdout
    host.work(1)
    caller = caller_of(rig.store)
    removed = dict(changes_of(caller, "r1"))["replaced"]
    assert changes_of(caller, "r2")[:2] == [("removed", ""), ("restored", removed)]
    assert [each[1] for each in marks_of(caller)[-2:]] == ["R", "U"]


def test_a_models_edit_is_told_change_by_change(store):
    write_session(store, "s", 9, live=False)
    log = store.log("s")
    store.commit(
        log.session.version, Changes(log.session, patches=[(9, notice_patch("Half full.", 3))])
    )
    patch = Patch(Message("user", (Text("message 3"),)).content_hash, {0: "message three"}, 2)
    note = edit_note("Remember the schema.", len)
    revise(store, "s", [Keep(1), Keep(8), Keep(2), Keep(3, patch), note, Keep(7), Keep(9)])
    caller = caller_of(store)
    assert changes_of(caller, "r1") == [
        ("changed", "m3"),
        ("replaced", "m4-m6"),
        ("moved", "m8"),
    ]
    text = run_line(caller, "edits r1")
    assert "- message 3\n+ message three" in text
    assert "+ Remember the schema." in text
    assert "model: edit" in text
    assert cli("panel", "edits", "r1").stdout == f"{text}\n"
    last = sent.read(caller).entries[-1]
    assert (last.preview, last.tokens) == ("message 9 Half full.", 13)


def test_a_patch_for_another_body_shortens_nothing(store):
    write_session(store, "s", 3, live=False)
    revise(store, "s", [Keep(1), Keep(2, Patch("another body", {0: "two"}, 50)), Keep(3)])
    entry = sent.read(caller_of(store)).entries[1]
    assert (entry.preview, entry.tokens, entry.shortened) == ("message 2", 10, False)


def test_an_edit_by_tool_is_marked_and_shown(start):
    rig = start(budget="40k")
    host = rig.host().say("Go.")
    host.work(4)
    model = caller_of(rig.store, "work")
    call_tool(model, "edit", {"edits": [{"at": "m3", "text": "Only seeds."}]})
    host.work(1)
    with pytest.raises(ActionError):
        call_tool(model, "edit", {"edits": [{"at": "m999"}]})
    assert marks_of(model)[-1] == " EX"
    text = run_line(model, "edits r1")
    assert "- result-0" in text
    assert "Only seeds." in text


def test_a_new_epoch_is_compared_with_what_the_host_kept(store):
    write_session(store, "s", 9, live=False)
    store.add_event("s", EpochEvent(6), 1)
    recipe = [Keep(7), edit_note("Earlier.", len), *map(Keep, (5, 6, 8, 9))]
    revise(store, "s", recipe, "engine", "new epoch")
    assert changes_of(caller_of(store), "r1") == [("added", "")]


def test_marks_fall_on_the_request_that_follows_them(store):
    write_session(store, "s", 2, live=False)
    request = {"message": 1, "tokens": 5, "host_tokens": 5, "budget": 9, "revision": 0}
    for event in [
        request_event(**request, human_turn=True),
        EditEvent(True, "tool", 1, 1, "Taken."),
        request_event(**request, human_turn=False),
        EpochEvent(1),
        request_event(**request, human_turn=False),
        OverflowEvent(None, None),
        request_event(**request, human_turn=True),
        request_event(**request, human_turn=False),
        EditEvent.refusal("tool", 1, "Too large."),
    ]:
        store.add_event("s", event, 1)
    columns = overview.read(caller_of(store)).columns
    assert marks_of(caller_of(store)) == ["•  ", "   ", "  H", "• X", "  X"]
    assert columns[-1].refusal == "Too large."
    turns = overview.read(caller_of(store), "turns").columns
    assert [(c.first, c.last) for c in turns] == [(1, 3), (4, 5)]


@pytest.mark.parametrize(("at", "span"), [(1, (1, 20)), (100, (90, 109)), (0, (231, 250))])
def test_the_detail_is_around_the_chosen_request(store, at, span):
    write_session(store, "s", 500)
    columns = overview.read(caller_of(store), "detail", 20, at).columns
    assert (columns[0].first, columns[-1].last) == span


def test_an_imported_session_is_charted_from_its_log(store):
    write_session(store, "s", 6, live=False)
    assert [c.tokens for c in overview.read(caller_of(store)).columns] == [10, 30, 50]
    assert "None was recorded" in cli("panel").stdout
    assert "No revision yet" in cli("panel", "edits").stdout


def test_a_diff_emphasizes_words_and_is_unified_when_narrow():
    texts = "same\nkeep the old word", "same\nkeep the new word"
    _, row = diff_lines(Diff(*texts, 400), 60, side_by_side=True)
    assert row.plain.split() == "- keep the old word │ + keep the new word".split()  # noqa: SIM905
    stressed = [span.text for span in row.spans if "reverse" in span.style]
    assert stressed == ["old ", "new "]
    narrow = [row.plain for row in diff_lines(Diff(*texts, 400), 59, side_by_side=True)]
    assert narrow == ["  same", "- keep the old word", "+ keep the new word"]


def test_a_diff_is_bounded():
    diff = Diff("a\n" * 50_000, "x" * 1_000_000 + "\nb" * 50_000, 400)
    rows = diff_lines(diff, 100, side_by_side=True)
    assert len(rows) == 401
    assert sum(row.plain.count("x") for row in rows) == 2000


def test_bad_input_gets_one_line(store):
    assert "none has gone through the proxy" in cli("panel", fails=True).stderr
    write_session(store, "s", 150)
    assert "no session is named 'x'" in cli("panel", "--session", "x", fails=True).stderr
    assert "only the page edits" in cli("panel", "input", "r1", fails=True).stderr
    for address in ("r9", "m1", "other:r1"):
        with pytest.raises(ActionError, match=f"session s has no revision {address}"):
            run_line(caller_of(store), f"edits {address}")


def test_text_pages_are_72_columns_wide(store):
    write_session(store, "s", 250, text=lambda number: f"{number} 漢字\t" * 80)
    for text in (
        *(cli("panel", page).stdout for page in PAGES),
        run_line(caller_of(store), "edits 2"),
    ):
        assert 0 < max(map(cell_len, text.splitlines())) <= 72


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/*/*.json*"), ids=lambda path: path.name)
def test_every_page_of_a_real_session(path):
    cli("import", path, "--session", "real")
    for page in PAGES:
        text = cli("panel", page, "--session", "real").stdout
        assert 0 < max(map(cell_len, text.splitlines())) <= 72
