"""What grep finds, in which order, and what it says of each hit."""

import json
import sqlite3
import time
import unicodedata
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.actions.admin.test_import_transcripts import claude_file, talk
from tests.support.host import prose
from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli, cli_json

DAY = 24 * 3600


@pytest.fixture
def rig(start):
    return start()


def hits(*arguments):
    return cli_json("grep", *arguments)["hits"]


def addresses(*arguments):
    return [hit["address"] for hit in hits(*arguments)]


def test_a_question_finds_the_passage_that_answers_with_its_lines(rig):
    answer = "The only failure is TestUpdateCommand, since the URL moved."
    rig.host().say("Run it.").finish(f"{prose(900)}\n\n{answer}\n\n{prose(900, 'later')}")
    for query in ("Why was TestUpdateCommand failing?", "update commands failed"):
        (hit,) = hits(query)
        assert answer in hit["excerpt"]
        assert len(hit["excerpt"]) <= 702
        printed = cli_json("expand", hit["address"], "--lines", hit["lines"])["text"]
        assert printed.strip() == hit["excerpt"].strip("…").strip()


def test_exact_matches_come_first_then_prose_before_output_then_partial_ones(rig):
    host = rig.host().say("Go.")
    host.step("kale wilting", "wilted: the kale", "kale alone", *map(str, range(9)))
    host.finish("The kale has wilted.")
    found = [(hit["excerpt"], hit["partial"]) for hit in hits("kale wilting")]
    assert found == [
        ("kale wilting", False),
        ("The kale has wilted.", False),
        ("wilted: the kale", False),
        ("kale alone", True),
    ]


@pytest.mark.parametrize("how", [(), ("--literal",)])
def test_repeats_count_once_and_hide_nothing_else(rig, how):
    host = rig.host().say("Go.")
    host.step("kale is mentioned once in this longer line", *["kale"] * 230)
    host.finish()
    assert len(hits("kale", *how)) == 2


@pytest.mark.parametrize("how", [(), ("--literal",), ("--regex",)])
def test_text_is_found_however_it_was_encoded(rig, how):
    host = rig.host().say("Go.")
    host.step(unicodedata.normalize("NFD", "a crème"), json.dumps({"crème": "播种深度"}))
    host.finish()
    for form in ("NFC", "NFD"):
        assert set(addresses(unicodedata.normalize(form, "crème"), *how)) == {"m3", "m4"}
    assert [hit["excerpt"] for hit in hits("深度", *how)] == ['{"crème": "播种深度"}']
    assert addresses("\\u00e8", "--literal") == ["m4"]


def test_a_sentence_without_spaces_finds_its_answer(rig):
    rig.host().say("Go.").finish("胡萝卜的播种深度不够。")
    assert addresses("为什么播种深度有问题") == addresses("萝") == ["m2"]


def test_a_secret_is_masked_also_where_escapes_hid_it_or_a_passage_ends_in_it(rig):
    key = "ghp_" + "a1B2" * 9
    host = rig.host(session="other").say("Go.")
    host.step("kale " + key.replace("g", "\\u0067"), "kale" + "-" * 680 + key + "-leek")
    host.finish()
    rig.host().say("Hello.").finish()
    for query in ("kale", "leek"):
        found = hits(query, "--scope", "all", "--session", "work")
        assert found
        assert "a1B2" not in json.dumps(found)


def test_hits_are_dated_and_kept_to_a_period(rig):
    for name, age in (("old", 30), ("recent", 1), ("new", 0)):
        rig.provider.now = time.time() - age * DAY
        rig.host(session=name).say(f"Sow {name} kale.").finish()
    (hit,) = hits("kale", "--session", "new")
    assert (hit["title"], hit["project"]) == ("Sow new kale.", str(Path.cwd()))
    assert hit["date"][:10] == str(date.fromtimestamp(rig.provider.now))
    assert hit["date"][:10] in cli("grep", "kale").stdout

    def sessions(*period):
        return {hit["session"] for hit in hits("kale", "--scope", "all", *period)}

    assert sessions("--since", "7d") == sessions("--since", "7d", "--literal") == {"recent", "new"}
    assert sessions("--until", "yesterday") == {"old", "recent"}
    day = str(date.today() - timedelta(days=1))
    assert sessions("--since", day, "--until", day) == {"recent"}


@pytest.mark.parametrize("when", ["last tuesday", "2026-13-01", "", "-3d", "9" * 30 + "d"])
def test_a_date_that_cannot_be_read_gets_examples(rig, when):
    rig.host().say("Go.").finish()
    assert "7d, 2w, yesterday" in cli("grep", "go", f"--until={when}", fails=True).stderr


def test_a_file_gives_the_messages_that_changed_or_read_it(rig):
    host = rig.host().say("Look at src/app.py.")
    host.step("rows = 1", tool="read", arguments={"path": "src/app.py"})
    host.step("rows = 2", tool="read", arguments={"path": "src/myapp.py"})
    host.step("Done.", tool="write", arguments={"path": "src/app.py", "content": "beds = 3"})
    host.finish()
    for path in ("app.py", "./src/app.py", Path.cwd() / "src/app.py"):
        found = [(hit["address"], hit["action"], hit["file"]) for hit in hits("--file", path)]
        assert found == [("m6", "modified", "src/app.py"), ("m3", "read", "src/app.py")]
    assert addresses("rows", "--file", "app.py") == ["m3"]
    assert addresses("--file", "app.py", "--tool", "write") == ["m6"]
    assert addresses("--file", "./app.py") == []
    assert "query is missing" in cli("grep", fails=True).stderr


def test_a_file_is_followed_through_a_change_of_folder_and_a_rewind(rig):
    host = rig.host().say("Go.")
    host.step("", tool="Bash", arguments={"command": "cd src"})
    host.step("", tool="Bash", arguments={"command": "ls"})
    before = len(host.history)
    host.step("", tool="Bash", arguments={"command": f"echo '{prose(200)}' > app.py"})
    host.finish()
    host.rewind(before)
    host.say("No, leave it.").finish()
    (hit,) = hits("--file", "src/app.py")
    assert (hit["address"], hit["action"], hit["abandoned"]) == ("m6", "modified", True)
    assert "> app.py" in hit["excerpt"]


def test_with_no_hit_in_the_session_those_of_its_project_are_counted(rig):
    rig.host(session="far", system="Working directory: /srv/far").say("Far kale.").finish()
    rig.host(session="near").say("Sow kale.").finish("The kale is sown.")
    rig.host().say("Go.").finish()
    assert cli_json("grep", "kale", "--session", "work")["in_project"] == 2
    assert "The project has 2" in cli("grep", "kale", "--session", "work").stdout
    assert cli("grep", "quince", "--session", "work").stdout == "No hits.\n"


def test_partial_hits_do_not_hide_that_the_project_has_a_full_one(rig):
    rig.host(session="near").say("Sow kale.").finish("The kale has wilted.")
    rig.host().say("The leeks have wilted.").finish()
    *hit, note = cli("grep", "kale wilting", "--session", "work").stdout.splitlines()
    assert "leeks" in hit[-1]
    assert note.startswith("No hit in this session has all the words. The project has 1:")
    assert "project has" not in cli("grep", "quince wilting", "--session", "work").stdout


@pytest.mark.parametrize("command", ["grep", "ask"])
def test_a_folder_with_no_session_is_told_where_to_look(rig, command):
    assert "import --all" in cli(command, "kale", fails=True).stderr
    cli("import", claude_file(Path("saved"), talk("Sow kale.", "Sown."), cwd="/srv/far"))
    for scope in ("session", "project"):
        assert "--scope all" in cli(command, "kale", "--scope", scope, fails=True).stderr
    assert "Sow kale." in cli(command, "kale", "--scope", "all").stdout


@pytest.mark.parametrize("how", [(), ("--literal",), ("--tool", "mcp__ctx__grep")])
def test_a_recall_call_never_finds_itself(rig, how):
    calls = [ToolCall("mcp__ctx__grep", {"query": "quince"}), ToolCall("read", {"path": "leek"})]
    rig.host().say("Go.").send(Reply("Let me look.", calls))
    assert addresses("quince", *how) == []
    assert addresses("leek", *how) == addresses("look", *how) == ["m2"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE search_data SET block = x'ffffffffffffffffff'",
        "DELETE FROM search_data WHERE id > 10",
        "DELETE FROM search_docsize",
        "DROP TABLE search_data",
        "DROP TABLE search",
        "DROP TABLE passages",
    ],
)
def test_a_damaged_index_stops_no_turn_and_is_made_again(rig, home, damage):
    def do_damage():
        with closing(sqlite3.connect(home / "store.db")) as other, other:
            other.execute(damage)

    host = rig.host().say("Sow the kale.")
    host.finish()
    assert addresses("kale") == ["m1"]
    rig.drain()
    do_damage()
    assert addresses("Who sows kale?") == ["m1"]
    do_damage()
    host.say("Water the leeks.").finish()
    # A search beside the proxy's own rebuild would see only a part of the index.
    rig.drain()
    assert cli_json("status")["messages"] == 4
    assert set(addresses("Who sows kale and waters leeks?")) == {"m1", "m3"}


def test_no_term_of_a_forgotten_session_stays_in_the_index(rig, home):
    rig.host(session="gone").say("Plant ZqxjKvwb.").finish()
    rig.host().say("Plant kale.").finish()
    assert len(hits("plant", "--scope", "all")) == 2

    def stored():
        return b"".join(
            file.read_bytes() for file in home.glob("store.db*") if "shm" not in file.name
        )

    assert b"kvwb" in stored()
    cli("forget", "--session", "gone", "--apply")
    assert b"kvwb" not in stored()
    assert addresses("planting", "--scope", "all") == ["m1"]
