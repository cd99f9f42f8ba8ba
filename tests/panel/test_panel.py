"""The panel, driven by its keys."""

import json
import re

import pytest

from tests.panel.sessions import caller_of, in_a_loop, revise, viewing, write_session
from tests.support.host import sent_text
from tests.support.rig import cli
from unabridged.actions.action import ActionError
from unabridged.actions.pages import PAGES
from unabridged.core.model.notes import edit_note
from unabridged.core.model.view import Keep
from unabridged.core.summaries.tree import Summary
from unabridged.panel.app import Panel
from unabridged.store import open_store
from unabridged.store.events import EditEvent

HOSTILE = "[/b][@click=app.quit]x \x1b[2J\x1b]0;t\x07\x9b\u202e<script>"
AS_TEXT = r"[/b][@click=app.quit]x \x1b[2J\x1b]0;t\x07\x9b\u202e<script>"


@pytest.fixture
def rig(start):
    return start(budget="40k", keep_recent="2k")


@in_a_loop
async def test_it_follows_a_session_and_compacts_and_undoes(rig):
    host = rig.host().say("Read the beds.")
    host.work(1)
    host.say("Never touch [/b] the schema.").work(4)
    async with viewing(rig.store) as viewer:
        assert "5 requests" in await viewer.press()
        host.work(1)
        viewer.app.poll()
        assert "6 requests" in await viewer.press()

        screen = await viewer.press("c", "enter", "down", "enter", "tab")
        assert "Preview:" in screen
        assert "Never touch [/b] the" in screen
        await viewer.type("none")
        assert not rig.store.log("work").proposals
        assert "compact takes the view" in await viewer.press("tab", "tab", "enter")
        (proposal,) = rig.store.log("work").proposals.values()
        assert proposal.settings == {"profile": "aggressive", "summarizer": "none"}
        assert "<checkpoint>" in sent_text(host.work(1)[0])

        assert "in force user: compact" in await viewer.press("r", "left", "enter")
        await viewer.press("u", "enter")
        assert not rig.store.log("work").proposals
        assert "undo takes the view" in await viewer.press("u", "j", "enter")
        assert "<checkpoint>" not in sent_text(host.work(1)[0])
        assert "nothing to undo" in await viewer.press("u", "j", "enter")


@in_a_loop
async def test_the_keys_of_the_overview_input_and_edits(store):
    write_session(store, "s", 350)
    async with viewing(store, size=(100, 30)) as viewer:
        assert "Request 175," in await viewer.press("z", "[")
        assert "Request 1," in await viewer.press("g")
        assert "Request 2," in await viewer.press("]")
        assert "Now:" in await viewer.press("G")
        assert "Up to message 296" in await viewer.press("enter")
        assert "message 350" in await viewer.press("G")
        screen = await viewer.press("tab", "left", "a")
        assert re.search(r"- Up to message 96 +│ \+ Up to message 196", screen)
        assert "- m97 user: message 97" in screen
        assert "message 97" not in await viewer.press("pagedown", "space")
        assert "message 350" in await viewer.press("shift+tab")
        await viewer.pilot.press("escape")
    assert viewer.app.return_code == 0


@in_a_loop
async def test_a_setting_is_changed_for_the_session(store):
    write_session(store, "s", 4)
    async with viewing(store, page="settings") as viewer:
        await viewer.press("enter")
        assert "budget takes" in await viewer.type("lots")
        await viewer.press("enter")
        assert "Budget 64k" in await viewer.type("64k")
        await viewer.press("j", "j", "space")
        assert store.session("s").settings == {"budget": "64k", "profile": "aggressive"}
        await viewer.press("d")
        assert store.session("s").settings == {"budget": "64k"}


@in_a_loop
async def test_the_mode_shown_is_the_sessions(store):
    write_session(store, "s", 2)
    sql = "UPDATE sessions SET last_turn = json_set(last_turn, '$.settings.mode', 'record')"
    store.database.rows(sql)
    async with viewing(store) as viewer:
        assert "· record" in await viewer.press()


@in_a_loop
async def test_history_leads_to_the_originals(store):
    texts = {7: "We still need to water the trays.", 8: "long\n" * 2000 + "the end"}
    write_session(store, "s", 250, text=lambda number: texts.get(number, f"message {number}"))
    written = Summary(1, 1, 96, "digest", quality="clean", written="Trays were sown.", score=97)
    store.update_summaries("s", [written])
    async with viewing(store, page="history") as viewer:
        screen = await viewer.press()
        assert re.search("m7 +follow-up We still need to water", screen)
        assert "● s1 m1-m96 clean 97  Trays were sown." in screen
        assert "○ s2 m97-m196 digest" in screen
        assert "verified at 97" in await viewer.press("j", "j", "enter")
        assert "--- m1 user" in await viewer.press("right")
        assert "message 2" in await viewer.press("q", "space")
        await viewer.press("slash")
        assert "1 hit for water" in await viewer.type("water")
        await viewer.press("slash")
        assert "page 1 of 2" in await viewer.type("m8")
        assert "the end" in await viewer.press("right", "G")
        await viewer.press("escape", "slash")
        assert "has no m999" in await viewer.type("m999")
        assert "Open loops" in await viewer.press("escape", "escape")


@in_a_loop
async def test_history_searches_across_sessions(store, tmp_path):
    saved = [{"role": "user", "content": "Fix the shed"}, {"role": "user", "content": "Oil hinges"}]
    (file := tmp_path / "saved.json").write_text(json.dumps(saved))
    cli("import", file, "--session", "shed")
    write_session(store, "s", 4)
    async with viewing(store, session="s", page="history") as viewer:
        await viewer.press("slash")
        screen = await viewer.type("hinges")
        assert "1 hit for hinges in all sessions" in screen
        assert re.search("shed:m2 user .*Fix the shed", screen)
        assert "Oil hinges" in await viewer.press("enter")
        assert "0 hits for hinges in this session" in await viewer.press("escape", "w", "w")


@in_a_loop
async def test_stored_text_stays_text(store):
    write_session(store, HOSTILE, 150, text=lambda number: f"{HOSTILE} We still need to {number}.")
    revise(store, HOSTILE, [Keep(1), edit_note(HOSTILE, len), *map(Keep, range(97, 151))])
    store.add_event(HOSTILE, EditEvent.refusal("tool", 1, HOSTILE), 1)
    store.set_setting(HOSTILE, "mirror_dir", f"/{HOSTILE}")
    tour = (["left"], ["2"], ["enter"], ["q", "3", "a"], ["4"], ["5"], ["s"])
    async with viewing(store, size=(220, 40)) as viewer:
        for keys in tour:
            screen = await viewer.press(*keys)
            assert AS_TEXT in screen.partition("\n")[2], keys
            assert not re.search("[\x00-\x09\x1b\x9b\u202e]", screen)
        await viewer.press("escape", "slash")
        assert f"hits for {AS_TEXT}" in await viewer.type(HOSTILE)
    for page in PAGES:
        assert not re.search("[\x00-\x09\x1b\x9b\u202e]", cli("panel", page).stdout)
    assert AS_TEXT[:30] in cli("panel", "input").stdout


@pytest.mark.parametrize(("live", "long"), [(True, 10_000), (False, 2000)])
@in_a_loop
async def test_a_long_session_opens_like_a_short_one(store, monkeypatch, live, long):
    lengths = {"short": 1000, "long": long}
    for name, length in lengths.items():
        write_session(store, name, length, live=live)
    fetched, rows = [], store.database.rows

    def counting(*query, **options):
        fetched.append(len(found := rows(*query, **options)))
        return found

    monkeypatch.setattr(store.database, "rows", counting)
    monkeypatch.setattr(store.database, "scan", counting)
    cost = {}
    for name, length in lengths.items():
        fetched.clear()
        async with viewing(store, name) as viewer:
            assert "requests" in await viewer.press()
            assert f"message {length}" in await viewer.press("2", "G")
            await viewer.press("3")
            assert "Open loops" in await viewer.press("5")
        cost[name] = len(fetched) + sum(fetched)
    # What grows is a row for each summary, and one for each revision marked on the chart.
    assert cost["long"] < cost["short"] + 200
    assert cost["long"] < 1500


@in_a_loop
async def test_a_deleted_session_gives_way_only_when_asked(store):
    write_session(store, "work-2", 6)
    write_session(store, "work", 4)
    async with viewing(store, "work") as viewer:
        cli("forget", "--session", "work", "--apply")
        viewer.app.poll()
        for keys in ([], ["z", "left"], ["2", "enter"], ["3", "a", "left"], ["4", "enter"], "5c"):
            assert "Session work has been deleted" in await viewer.press(*keys)
        assert "3 requests" in await viewer.press("s", "enter", "1")


@in_a_loop
async def test_the_picker_opens_when_this_folder_has_no_session(store, monkeypatch, tmp_path):
    with pytest.raises(ActionError, match="none has gone through the proxy"):
        Panel(caller_of(open_store(None)))
    write_session(store, "first", 4)
    write_session(store, "second", 6)
    monkeypatch.chdir(tmp_path)
    async with viewing(store) as viewer:
        assert "LAST USED" in await viewer.press()
        assert "2 requests" in await viewer.press("j", "enter")


@in_a_loop
async def test_a_tiny_terminal_says_what_it_needs(store):
    write_session(store, "s", 150)
    async with viewing(store, size=(1, 1)) as viewer:
        await viewer.press("2", "enter", "q", "3", "a", "5", "s", "q", "1")
        await viewer.pilot.resize_terminal(30, 6)
        assert (await viewer.press()).strip() == "Needs 36x12 cells. q quits."
        await viewer.pilot.resize_terminal(36, 12)
        assert "75 requests" in await viewer.press()
