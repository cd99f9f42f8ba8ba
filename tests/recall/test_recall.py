"""grep, describe, expand, sessions and status."""

import json

import pytest

from tests.support.host import prose
from tests.support.rig import cli, cli_json

LONG = f"{prose(6000, 'opening')}\nNeedleInTheMiddle sow_row() 播种深度不够\n{prose(6000)}"


@pytest.fixture
def rig(start):
    rig = start(budget="16k")
    host = rig.host().say("Sow the carrots in rows. Never water at noon.")
    host.step(LONG, tool="bash", arguments={"command": "cat log"})
    host.step("rows of carrots, then more carrots", "\x1b[31mred\x1b[0m foo-bar.py")
    host.work(14)
    host.finish("Carrots sown.")
    return rig


def addresses(*arguments):
    return [hit["address"] for hit in cli_json("grep", *arguments)["hits"]]


def test_words_are_found_in_any_order_and_the_exact_phrase_comes_first(rig):
    assert addresses("rows of carrots")[:2] == ["m5", "m1"]
    assert set(addresses("rows carrots")[:2]) == {"m1", "m5"}
    assert addresses("carrots in rows")[0] == "m1"
    assert addresses("no such thing anywhere") == []


@pytest.mark.parametrize("query", ["InTheMid", "sow_row(", "深度", "needleinthemiddle 播种"])
def test_parts_of_identifiers_and_of_cjk_text_are_found_with_the_text_around(rig, query):
    (hit,) = cli_json("grep", query)["hits"]
    assert hit["address"] == "m3"
    assert "NeedleInTheMiddle sow_row() 播种深度不够" in hit["excerpt"]
    assert len(hit["excerpt"]) < 400


@pytest.mark.parametrize(
    "query", ['"', "a AND (", "NEAR(x", "x:y*", "%", "'; DROP TABLE x; --", "\\"]
)
def test_a_query_is_text_and_not_syntax(rig, query):
    assert cli_json("grep", query)["truncated"] in (True, False)
    assert addresses("foo-bar.py") == ["m6"]


def test_patterns_and_literals(rig):
    assert addresses("--regex", r"^Needle\w+ sow") == ["m3"]
    assert addresses("--literal", "Carrots") == ["m35"]
    assert "not an RE2 pattern" in cli("grep", "--regex", "(a", fails=True).stderr


def test_what_the_host_put_in_a_user_message_is_not_found_as_the_users(tmp_path):
    contents = [
        "<command-message>sow</command-message>\n<command-name>/sow</command-name>",
        "Always sow the leeks first.",
        "<system-reminder>\nThe leeks are late.\n</system-reminder>\nand the beans?",
        "leeks too",
    ]
    records = [
        {
            "type": "user",
            "uuid": f"u{index}",
            "parentUuid": f"u{index - 1}" if index else None,
            "sessionId": "sowing",
            "isMeta": index == 1,
            "message": {"role": "user", "content": content},
        }
        for index, content in enumerate(contents)
    ]
    (path := tmp_path / "sowing.jsonl").write_text("\n".join(map(json.dumps, records)))
    session = ("--session", cli_json("import", path)["session"])
    assert addresses("always sow", "--role", "user", *session) == []
    [hit] = cli_json("grep", "always sow", *session)["hits"]
    assert hit["role"] == "host"
    [hit] = cli_json("grep", "leeks", "--role", "user", *session)["hits"]
    assert hit["excerpt"] == "/sow\nand the beans?\nleeks too"


def test_filters_and_limit(rig):
    assert addresses("carrots", "--role", "user") == ["m1"]
    assert addresses("opening", "--tool", "bash") == ["m3"]
    assert addresses("opening", "--tool", "read") == []
    result = cli_json("grep", "frost", "--limit", "3")
    assert (len(result["hits"]), result["truncated"]) == (3, True)


def test_a_hit_names_the_summary_that_covers_it(rig):
    (hit,) = cli_json("grep", "NeedleInTheMiddle")["hits"]
    summary = cli_json("describe", hit["summary"])
    assert int(summary["first"][1:]) <= 3 <= int(summary["last"][1:])
    assert LONG in cli("expand", hit["summary"], "--raw").stdout
    assert f"in {hit['summary']}" in cli("grep", "NeedleInTheMiddle").stdout


def test_scopes_label_and_mask_the_text_of_other_sessions(rig):
    key = "ghp_" + "a1B2" * 9
    for name, system in (("sibling", "Hi."), ("far", "Working directory: /srv/far")):
        rig.host(session=name, system=system).say(f"carrots {name} {key}").finish()
    found = {
        scope: cli_json("grep", "carrots", "--role", "user", "--scope", scope, "--session", "work")[
            "hits"
        ]
        for scope in ("session", "project", "all")
    }
    assert [len(hits) for hits in found.values()] == [1, 2, 3]
    assert {hit["address"] for hit in found["all"]} == {"m1", "sibling:m1", "far:m1"}
    assert key not in json.dumps(found)
    assert key not in cli("expand", "far:m1").stdout
    assert cli("expand", "far:m1", "--raw").stdout == f"carrots far {key}"


def test_pages_add_up_to_the_original(rig):
    pages = cli_json("expand", "m3")["pages"]
    assert pages > 2
    assert "".join(cli_json("expand", "m3", "--page", n + 1)["text"] for n in range(pages)) == LONG
    assert "page 2 goes on" in cli("expand", "m3").stdout
    assert f"the last is {pages}" in cli("expand", "m3", "--page", 99, fails=True).stderr


def test_escape_codes_are_shown_unless_raw(rig):
    assert cli("expand", "m6").stdout == "\\x1b[31mred\\x1b[0m foo-bar.py\n"
    assert cli("expand", "m6", "--raw").stdout_bytes == b"\x1b[31mred\x1b[0m foo-bar.py"


def test_describe_with_no_address_lists_the_view(rig):
    view = cli_json("describe")
    assert [entry["role"] for entry in view["messages"][:3]] == ["user", "checkpoint", "assistant"]
    assert view["messages"][0]["preview"].startswith("Sow the carrots")
    total = view["overhead"] + sum(entry["tokens"] for entry in view["messages"])
    assert total == pytest.approx(rig.provider.exchanges[-1].tokens, rel=0.05)
    assert "checkpoint" in cli("describe").stdout
    for address in ("m3", "s1", "r1", "m2-m4"):
        assert cli("describe", address).stdout.startswith(address[:2])


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("m999", "has no m999; its newest is m35"),
        ("s999", "has no s999"),
        ("r99", "has no r99"),
        ("m3.0", "is not an address"),
        ("m3.7", "variants end at 1"),
        ("m9-m2", "runs backwards"),
        ("41", "not an address"),
        ("nobody:m1", "no session is named 'nobody'"),
    ],
)
def test_a_bad_address_gets_one_clear_line(rig, address, message):
    for command in ("describe", "expand"):
        (line,) = cli(command, address, fails=True).stderr.splitlines()
        assert message in line


def test_status_and_sessions(rig):
    status = cli_json("status")
    assert (status["id"], status["budget"], status["messages"]) == ("work", 16_000, 35)
    assert status["tokens"] == rig.provider.exchanges[-1].tokens
    assert f"r{status['revision']}" in cli("status", "--session", "wo").stdout
    assert cli("sessions").stdout.splitlines()[1].startswith("work ")


def test_the_default_session_is_the_latest_of_this_folder(rig, tmp_path, monkeypatch):
    (tmp_path / "project/inner").mkdir()
    monkeypatch.chdir(tmp_path / "project/inner")
    assert cli_json("status")["id"] == "work"
    monkeypatch.chdir(tmp_path)
    assert "--session" in cli("status", fails=True).stderr


def test_a_look_up_creates_nothing(home):
    assert "no session is stored yet" in cli("grep", "x", fails=True).stderr
    assert cli_json("sessions")["sessions"] == []
    assert not home.exists()


@pytest.mark.parametrize("how", [(), ("--literal",), ("--regex",)])
def test_a_lone_surrogate_is_found_in_text_and_in_a_tools_name(start, how):
    host = start().host().say("Go.")
    host.step("the \ud83d tray", tool="dig\ud83d", arguments={})
    host.finish()
    (hit,) = cli_json("grep", "\ud83d tray", "--tool", "dig\ud83d", *how)["hits"]
    assert (hit["excerpt"], hit["tools"]) == ("the \ufffd tray", ["dig\ufffd"])
