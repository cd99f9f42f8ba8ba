"""Equal bodies share their bytes, which go with the last session that holds them."""

from contextlib import closing

import pytest

from tests.support.host import prose, sent_text
from tests.support.rig import cli, cli_json
from unabridged.recall.index import catch_up
from unabridged.store.search import Filter
from unabridged.store.sqlite import search
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.migrations import MIGRATIONS


def size(store):
    return store.database.value("PRAGMA page_count") * store.database.value("PRAGMA page_size")


def copies(store, text):
    return store.database.value("SELECT count(*) FROM contents WHERE instr(text, ?)", text)


def fork(rig, host, name):
    other = rig.host(host.protocol, session=name)
    other.history, other.promises.typed = list(host.history), list(host.promises.typed)
    other.say(f"Only in {name}.").finish()
    return other


def files_hold(home, text):
    return any(text.encode() in file.read_bytes() for file in home.glob("store.db*"))


def test_a_host_that_drops_its_oldest_step_has_each_result_stored_once(start):
    rig = start()
    host = rig.host("chat").say("Sow.")
    for step in range(12):
        host.step(prose(200, f"result-{step}."))
        if step >= 4:
            del host.history[1:3]
            host.promises.host_changed_history()
    assert "result-6." not in sent_text(host.finish())
    assert [copies(rig.store, f"result-{step}.") for step in range(12)] == [1] * 12
    assert cli_json("grep", "result-6.", "--session", "work")["hits"]


def test_forks_multiply_neither_the_text_nor_the_index(start):
    rig = start(budget="500k")
    host = rig.host().say("Sow.")
    host.work(10, tokens=8000)
    host.finish()
    catch_up(rig.store, ["work"])
    before, names = size(rig.store), [f"fork-{number}" for number in range(20)]
    for name in names:
        fork(rig, host, name)
    catch_up(rig.store, names)
    assert size(rig.store) < before * 1.5
    found = rig.store.search.passages(Filter(["fork-7"]), [["frost"]], 5)
    assert [each.session for each in found] == ["fork-7"] * 5


@pytest.mark.parametrize("leaving", [["work", "copy"], ["copy", "work"]])
def test_shared_text_goes_with_the_last_session_that_holds_it(start, home, leaving):
    rig = start()
    host = rig.host().say("Sow the marigolds.")
    host.step("Nasturtium found.")
    host.finish()
    fork(rig, host, "copy")
    rig.drain()
    first, last = leaving
    cli("forget", "--session", first, "--apply")
    assert cli_json("grep", "nasturtium", "--session", last)["hits"][0]["address"] == "m3"
    assert files_hold(home, "Only in copy") == (last == "copy")
    assert "none found" in cli("diagnose").stdout
    cli("forget", "--session", last, "--apply")
    assert not any(files_hold(home, text) for text in ("marigold", "asturtium", "Only in"))


def test_a_damaged_content_is_mended_when_it_comes_again(start):
    rig = start()
    rig.host(session="first").say("Sow.").finish()
    rig.drain()
    rig.store.database.rows("UPDATE contents SET wire = x'00' WHERE text = 'Sow.'")
    rig.host(session="second").say("Sow.").finish()
    assert b"Sow." in rig.store.content("first", 1, 1).wire


def test_a_shared_passage_does_not_bring_other_sessions_into_a_count(start, monkeypatch):
    monkeypatch.setattr(search, "_STRETCH", 4)
    rig = start()
    for name, text in (("old", "Hail."), ("between", prose(4000)), ("new", "Frost.")):
        host = rig.host("chat", session=name).say(text)
        host.finish()
        rig.drain()
        catch_up(rig.store, [name])
    passages, (frost,) = rig.store.search.count_passages(["new"], [["frost"]], 100)
    assert (passages < 8, frost) == (True, 1)


def test_a_migration_joins_equal_bodies_in_the_room_that_they_had(home):
    with closing(Database(home, MIGRATIONS[:2])) as old:
        for name in ("a", "b"):
            old.rows(
                "INSERT INTO sessions VALUES (?, '', '', '', '', 0, 0, 1, 0, 0, '{}', '{}')", name
            )
            rows = [(name, n, 1, "", 0, 0, 0, "chat", f"{n} " * 9000, b"[]") for n in range(50)]
            columns = "session, message, variant, digest, tokens, bound_tokens, made_under"
            old.insert("bodies", f"{columns}, protocol, text, wire", rows)
        before = old.value("PRAGMA page_count")
    with closing(Database(home)) as new:
        counts = [new.value(f"SELECT count(*) FROM {table}") for table in ("bodies", "contents")]
        assert counts == [100, 50]
        assert new.value("PRAGMA page_count") < before * 1.1
