import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.actions.admin.exports import edit
from tests.fuzz import transcripts as fuzz
from tests.support.catalog import without_the_catalog
from tests.support.rig import cli, cli_json
from tests.support.shared import shared_paths
from unabridged.core.editing.annotations import Annotation
from unabridged.store import open_store
from unabridged.store.sql.packing import unpacked
from unabridged.store.sql.transfer import TABLES


def stored(home, name):
    """Read apart from the export's own code: every column but row ids and versions."""
    with closing(open_store(home)) as store:
        rows, found = store.database.rows, {}

        def plain(row):
            return tuple(unpacked(each) if isinstance(each, bytes) else each for each in row)

        for table, _ in TABLES.values():
            columns = [row[1] for row in rows(f"PRAGMA table_info({table})")]
            if table == "bodies":
                table += " JOIN contents ON id = content"
                columns[-1:] = "protocol", "text", "wire"
            kept = ", ".join(
                each for each in columns if each not in ("id", "version", "rewritten", "touched")
            )
            owner = "session" if "session" in columns else "id"
            found[table] = sorted(
                map(plain, rows(f"SELECT {kept} FROM {table} WHERE {owner} = ?", name))
            )
        return found


def check_round_trip(home, name):
    cli("export", "first.jsonl", "--session", name)
    before = stored(home, name)
    shutil.rmtree(home)
    assert cli_json("import", "first.jsonl")["added"] == len(before["messages"])
    assert cli_json("import", "first.jsonl")["added"] == 0
    assert stored(home, name) == before
    cli("export", "second.jsonl", "--session", name)
    first, second = (Path(f"{n}.jsonl").read_bytes().splitlines() for n in ("first", "second"))
    assert first[1:] == second[1:]
    return before


@pytest.mark.parametrize("name", ["fork", "chat", "responses"])
def test_export_import_and_export_give_the_same_rows(old_store, home, name):
    with closing(open_store(home)) as store:
        store.annotate(name, Annotation(0, "pin", "user", 1, text="Keep \udc00 this."))
        store.set_setting(name, "budget", "20k")
        # Bytes that are not UTF-8, but that the log can read.
        sql = "UPDATE contents SET wire = CAST(replace(wire, ?, ?) AS BLOB)"
        store.database.rows(sql, b"\\ud83d", b"\xed\xa0\xbd")
    before = check_round_trip(home, name)
    assert name != "fork" or all(before.values())
    assert Path("first.jsonl").stat().st_mode & 0o777 == 0o600


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/[cop]*/*"), ids=lambda path: path.name)
def test_real_sessions_make_the_round_trip(home, path):
    check_round_trip(home, cli_json("import", path)["session"])
    assert cli_json("diagnose")["problems"] == []


def test_the_export_covers_every_table_of_a_session(home):
    with closing(open_store(home)) as store:
        owned = store.database.rows(
            "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c "
            "WHERE c.name = 'session'"
        )
    exported = {table for table, _ in TABLES.values()}
    assert {name for (name,) in owned} - {"leases", "rules"} == exported - {"sessions"}


def test_a_later_export_brings_an_earlier_one_up_to_date(start, home, monkeypatch, tmp_path):
    host = start(budget="9k").host().say("Sow.")
    host.work(2)
    cli("export", "early.jsonl")
    host.work(5)
    cli("export", "late.jsonl")
    monkeypatch.setenv("UNABRIDGED_HOME", str(tmp_path / "other"))
    assert [cli_json("import", f"{n}.jsonl")["added"] for n in ("early", "late")] == [4, 10]
    facts = cli_json("status")
    assert (facts["messages"], facts["revision"]) == (14, 1)


def test_an_export_is_refused_by_a_session_with_other_messages(old_store, old_export, home):
    before = stored(home, "chat")
    assert "other messages" in cli("import", old_export, "--session", "chat", fails=True).stderr
    assert stored(home, "chat") == before


def proposing(**proposal):
    row = json.dumps({"row": "proposal", "proposal": proposal})
    return lambda lines: edit("end")([*lines[:-1], row, lines[-1]])


DAMAGE = {
    "line 30 is the last.*cut short": lambda lines: lines[:30],
    "line 1 is the last.*cut short": lambda lines: lines[:1],
    "line 31 is not valid JSON.*cut short": lambda lines: [*lines[:30], lines[30][:20]],
    "line 1 is not the header": lambda lines: lines[1:],
    "line 1 names version 2.*upgrade": lambda lines: [lines[0].replace(":1,", ":2,"), *lines[1:]],
    "line 9 fails its check": lambda lines: lines[:8] + lines[9:],
    "line 47 fails its check": lambda lines: [line.replace("Never", "Do") for line in lines],
    "line 2 is not a JSON object": lambda lines: [lines[0], "[]", *lines[1:]],
    "follows the end": lambda lines: lines + lines,
    "line 3 names m5": edit("message", parent=5),
    "line 3 lacks number": edit("message", number="1"),
    "line 3 has an unknown role": edit("message", role="boss"),
    "line 3 has the unknown field mood": edit("message", mood=1),
    "line 3 is of an unknown kind": edit("message", row="poem"),
    "line 26 .*twice": lambda lines: edit("end")([*lines[:25], *lines[24:]]),
    "line 2 .*cannot use.*later_field": edit("session", "last_turn", later_field=1),
    "line 47 .*cannot use": edit("body", wire="[{"),
    "line 47 .*cannot use.*smoke": edit("body", protocol="smoke"),
    "revision that this release cannot use": edit("revision", "revision", recipe=[{}]),
    "ends a session.*99": edit("session", tip=99),
    "ends a session.*text": edit("event", kind="notice"),
    "ends a session.*lacks m1000000000000": edit("session", "last_turn", path=[[1, 10**12]]),
    "ends a session.*lacks m77": edit(
        "revision", "revision", recipe=[{"number": 77, "patch": None}]
    ),
    "ends a session.*usage": edit("event", kind="request", detail={}),
    "line 2 has no time in updated": edit("session", updated=1e300),
    "line 2 .*factor has the wrong type": edit("session", "last_turn", "conditions", factor="1"),
    "summary .*written has the wrong type": edit("summary", "summary", written=["x"]),
    "proposal .*kind has the wrong type": proposing(kind="erase"),
    "ends a session.*profile takes": proposing(kind="compact", settings={"profile": "x"}),
    "ends a session.*budget takes": edit("session", "settings", budget="lots"),
}


@pytest.mark.parametrize("error", DAMAGE)
def test_a_bad_export_names_its_line_and_stores_nothing(old_export, home, error):
    Path("bad").write_text("\n".join(DAMAGE[error](old_export.read_text().splitlines())))
    (line,) = cli("import", "bad", fails=True).stderr.splitlines()
    assert re.search(error, line)
    assert not home.exists()


def test_an_export_saved_by_an_editor_still_imports(old_export):
    rows = map(json.loads, old_export.read_text().splitlines())
    text = "\ufeff\r\n" + "\r\n\r\n".join(json.dumps(row, sort_keys=True) for row in rows)
    Path("saved").write_bytes(text.encode())
    assert cli_json("import", "saved")["added"] == 22


def test_an_export_can_come_through_a_pipe(old_export):
    with subprocess.Popen(["cat", old_export], stdout=subprocess.PIPE) as pipe:
        assert cli_json("import", f"/dev/fd/{pipe.stdout.fileno()}")["added"] == 22


def test_an_export_is_not_taken_for_a_transcript(old_export):
    assert "only `import` reads" in cli("replay", old_export, fails=True).stderr


def test_an_export_cannot_name_a_server_for_summaries(old_export, home):
    change = edit("session", "settings", summarizer_url="http://127.0.0.1:9/v1", budget="20k")
    assert "summarizer_url was left out" in cli("import", edited(old_export, change)).stderr
    with closing(open_store(home)) as store:
        assert store.session("work").settings == {"budget": "20k"}


def edited(path, *changes):
    lines = Path(path).read_text().splitlines()
    for change in changes:
        lines = change(lines)
    Path("given").write_text("\n".join(lines))
    return "given"


def test_an_export_cannot_name_a_file_for_the_mirror(start, tmp_path):
    # In an open turn under manual thinking, the engine keeps the mirror that it had.
    thinking = {"type": "enabled", "budget_tokens": 1024}
    host = start(mode="mirror").host(thinking=thinking).say("Sow.")
    host.work(2, 100)
    cli("export", "work.jsonl")
    cli("forget", "--session", "work", "--apply")
    (notes := tmp_path / "notes").write_text("Mine.")
    cli("import", edited("work.jsonl", edit("session", "last_turn", "brief", mirror=str(notes))))
    host.promises.check = lambda *given: None
    assert host.work(1, 100)[0].status == 200
    assert notes.read_text() == "Mine."


def test_a_session_with_a_mirror_goes_on_here_and_on_another_machine(start, monkeypatch, tmp_path):
    host = start(mode="mirror").host().say("Sow.")
    host.work(2, 100)
    host.finish()
    path = cli_json("path")["path"]
    cli("export", "first.jsonl")
    cli("forget", "--session", "work", "--apply")
    cli("import", "first.jsonl")
    assert cli_json("path")["path"] == path

    monkeypatch.setenv("UNABRIDGED_HOME", str(other := tmp_path / "other"))
    cli("import", "first.jsonl")
    cli("export", "second.jsonl")
    first, second = (Path(f"{n}.jsonl").read_bytes().splitlines() for n in ("first", "second"))
    assert first[1:] == second[1:]
    moved = start(mode="mirror").host()
    moved.history = host.history
    sent = json.dumps(moved.say("Go on.").finish().body)
    assert (cli_json("path")["path"] in sent, str(other) in sent, path in sent) == (
        True,
        True,
        False,
    )


def test_gc_does_not_sweep_a_folder_that_an_export_names(old_export, tmp_path):
    (mine := tmp_path / "objects/0123abcd/0123456789ab").mkdir(parents=True)
    os.utime(mine, (0, 0))
    named = edit("session", "last_turn", "settings", mirror_dir=str(tmp_path / "objects"))
    cli("import", edited(old_export, named))
    assert len(cli_json("gc", "--apply")["sessions"]) == 1
    assert mine.exists()


def test_diagnose_quotes_no_text_of_an_imported_error(old_export):
    detail = {"text": "internal KeyError; in /home/me/wombat"}
    cli("import", edited(old_export, edit("event", kind="error", detail=detail)))
    report = cli_json("diagnose")
    assert (report["errors"], report["settings"]) == (
        {"internal KeyError": 1},
        {"summarizer": "none"},
    )


def test_damaged_files_give_a_session_or_a_clear_error():
    with without_the_catalog():
        corpus = fuzz.samples()
        assert {fuzz.run(seed, corpus) for seed in range(25)} == {"refused", "read", "imported"}


def test_markdown_keeps_stored_text_as_text(start):
    start().host().say("Look:\n```\n<script>x</script>\x1b[2J").finish("Seen.")
    cli("export", "talk.md")
    text = Path("talk.md").read_text()
    assert "## m1 user\n\n````text\nLook:\n```\n<script>x</script>\\x1b[2J\n````\n" in text
    assert "## m2 assistant\n\n```text\nSeen.\n```\n" in text
    assert "Markdown export" in cli("import", "talk.md", fails=True).stderr


def test_markdown_is_masked_and_shows_changes_of_direction(start):
    start().host().say("Run mysql -ptulip on \u202etxt.exe").finish("password: roses")
    cli("export", "talk.md")
    text = Path("talk.md").read_text()
    assert "Run mysql -p[secret] on \\u202etxt.exe\n" in text
    assert "password: [secret]\n" in text


def test_an_export_saved_as_utf_16_is_imported(old_export):
    Path("saved.jsonl").write_text(old_export.read_text("utf-8"), "utf-16", newline="\r\n")
    assert cli_json("import", "saved.jsonl")["added"] == 22


@pytest.mark.parametrize("command", [("backup",), ("export", "--session", "work")])
def test_no_file_is_replaced_unasked_and_the_store_never(old_store, command):
    Path("notes").write_text("mine")
    assert "--force" in cli(*command, "notes", fails=True).stderr
    assert "cannot write" in cli(*command, "notes/below", fails=True).stderr
    assert "not a file" in cli(*command, ".", fails=True).stderr
    assert "the store itself" in cli(*command, old_store, "--force", fails=True).stderr
    assert Path("notes").read_text() == "mine"
    cli(*command, "notes", "--force")
    assert Path("notes").stat().st_size > 10_000


def test_a_backup_taken_during_turns_is_a_sound_store(start, monkeypatch, tmp_path):
    rig = start()
    host = rig.host().say("Sow.")
    host.work(1, 100)
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(host.work, 10, 100)
        files = [Path(cli_json("backup")["file"]) for _ in range(3)]
        working.result()
    rig.drain()
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    for number, file in enumerate(files):
        (other := tmp_path / f"restored{number}").mkdir()
        file.rename(other / "store.db")
        monkeypatch.setenv("UNABRIDGED_HOME", str(other))
        assert cli_json("diagnose")["store"]["messages"] >= 2
