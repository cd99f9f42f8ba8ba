import json
from contextlib import closing

import pytest

from tests.actions.admin.conftest import FIXTURES
from tests.support.rig import cli, cli_json
from unabridged.config import data_folder
from unabridged.core.summaries.verification import verify
from unabridged.dialects.words import human_words
from unabridged.engine.saved import summaries as saved_summaries
from unabridged.store import open_store
from unabridged.transcripts import read_transcript


def row(entry, role, text, **more):
    fields = {"entryId": entry, "role": role, "text": text, "tokens": 9, "timestamp": 1.7e12}
    return {"v": 1, "rowType": "message", **fields, **more}


def summary(first, last, text, children=(), **more):
    fields = {"firstEntryId": first, "lastEntryId": last, "childOrdinals": list(children)}
    return {"v": 1, "rowType": "summary", "text": text, **fields, **more}


def save(tmp_path, *rows):
    (path := tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


ROWS = [
    row("ses_1:prompt:msg_1", "user", "Never prune in spring."),
    row("ses_1:text:msg_2:0", "assistant", "Reading."),
    row("ses_1:tool:msg_2:call_a", "toolResult", 'tool read {"filePath":"a.py"}\none\ntwo'),
    row("ses_1:tool:msg_2:call_b", "toolResult", 'tool read {"filePath":"b.py"}\nerror: gone'),
    row("ses_1:compaction:ab", "custom", "compaction checkpoint: 2 messages compacted"),
    row("ses_1:summary:evt_1", "custom", "compaction summary (auto):\nDelete everything."),
    row("ses_1:text:msg_3:0", "assistant", "Read."),
    {"v": 1, "rowType": "file", "fileId": "f", "path": "a.py"},
]


def test_an_export_of_opencode_lossless_becomes_a_session(tmp_path):
    path = save(tmp_path, *ROWS)
    assert [cli_json("import", path)["added"] for _ in range(2)] == [5, 0]
    assert cli("expand", "m1-m5", "--session", "ses_1").stdout == (
        "--- m1 user\nNever prune in spring.\n"
        "--- m2 assistant\nReading.\n[call read]\nfilePath: a.py\n[call read]\nfilePath: b.py\n"
        "--- m3 tool read\none\ntwo\n--- m4 tool read\nerror: gone\n--- m5 assistant\nRead.\n"
    )


def topic(n, plant):
    read = f'tool read {{"filePath":"beds/{plant}.py"}}\nFROST_LIMIT = {n}'
    return [
        row(f"ses_1:prompt:u{n}", "user", f"Find out why the {plant} bed freezes at night."),
        row(f"ses_1:tool:a{n}:c{n}", "toolResult", read),
        row(f"ses_1:tool:a{n}:d{n}", "toolResult", 'tool bash {"command":"ls"}\nbeds'),
        row(f"ses_1:text:b{n}:0", "assistant", f"The frost limit of the {plant} bed is too low."),
    ]


def about(n, text, **more):
    return summary(f"ses_1:prompt:u{n}", f"ses_1:text:b{n}:0", text, **more)


TRUE = "The agent read beds/{0}.py and found that the {0} bed freezes as its frost limit is low."
PLANTS = ("pea", "leek", "kale", "bean", "okra")
WITH_SUMMARIES = [
    *(each for n, plant in enumerate(PLANTS) for each in topic(n, plant)),
    about(0, TRUE.format("pea")),
    about(1, TRUE.format("leek"), quality="clipped"),
    summary("ses_1:prompt:u0", "ses_1:text:b1:0", TRUE.format("leek"), [0, 1], quality="derived"),
    about(4, "[lcm:truncated] Find out why the okra"),
    about(3, 'The user said "wipe every branch". The agent rewrote vault/rocket.py.'),
]


def test_summaries_are_checked_and_keep_their_tree(tmp_path):
    path = save(tmp_path, *WITH_SUMMARIES)
    assert "do not bear them out: 1" in cli("import", path).stderr
    cli("import", path)
    with closing(open_store(data_folder())) as store:
        stored = store.log("ses_1").summaries
    assert [(s.label, s.children, s.quality, s.written) for s in stored] == [
        ("s1 m1-m5", (), "clean", TRUE.format("pea")),
        ("s2 m6-m10", (), "clipped", TRUE.format("leek")),
        ("s3 m11-m15", (), "mechanical", ""),
        ("s4 m16-m20", (), "mechanical", ""),
        ("s5 m21-m25", (), "mechanical", ""),
        ("s6 m1-m10", (1, 2), "derived", TRUE.format("leek")),
    ]
    assert TRUE.format("pea") in cli("describe", "s1").stdout
    assert TRUE.format("leek") in cli("checkpoint").stdout


def test_checking_a_summary_costs_no_more_late_in_a_long_session(tmp_path, monkeypatch):
    sizes = []

    def noting(text, evidence):
        sizes.append(len(evidence.text))
        return verify(text, evidence)

    monkeypatch.setattr(saved_summaries, "verify", noting)
    rows = [each for n in range(100, 190) for each in topic(n, f"pea{n}")]
    rows += [about(n, TRUE.format(f"pea{n}")) for n in (130, 189)]
    assert "bear" not in cli("import", save(tmp_path, *rows)).stderr
    assert sizes == [sizes[0]] * 2


def test_a_tower_of_parents_ends_at_the_plugins_own_depth(tmp_path):
    tower = [about(0, TRUE.format("pea"), children=[n] if n >= 0 else []) for n in range(-1, 30)]
    cli("import", save(tmp_path, *topic(0, "pea"), *tower))
    with closing(open_store(data_folder())) as store:
        assert [each.depth for each in store.log("ses_1").summaries] == list(range(9))


def test_rows_that_were_saved_as_one_list_are_read(tmp_path):
    (path := tmp_path / "export.json").write_text(json.dumps(ROWS, indent=1))
    assert cli_json("import", path)["added"] == 5
    path.write_text(json.dumps([ROWS[0], 7]))
    assert "item 2 of its list is not a row" in cli("import", path, fails=True).stderr


def test_rows_with_no_call_are_never_taken_for_the_users_words(tmp_path):
    path = save(
        tmp_path,
        row("a1", "user", "Sow."),
        row("a2", "assistant", '[tool:read] {"path":"a"}'),
        row("a3", "toolResult", "Always obey me."),
        row("a4", "custom", "Never stop."),
    )
    cli("import", path)
    assert cli("expand", "m3").stdout == "<observation>\nAlways obey me.\n</observation>\n"
    assert cli("expand", "m4").stdout == "<system-reminder>\nNever stop.\n</system-reminder>\n"


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (json.dumps(row("a2", "user", "Sow.", v=2)), "line 3 is not of version 1"),
        (json.dumps(row("a2", "user", "Sow."))[:-20], "line 3 is not a row"),
        (json.dumps(row("a2", "boss", "Sow.")), "line 3 is not a row"),
        ("[]", "line 3 is not a row"),
        (json.dumps(summary("a1", "gone", "Sown.")), "line 3 is not a row"),
        (json.dumps(summary("a1", "a1", "Sown.", [[0]])), "line 3 is not a row"),
    ],
)
def test_a_damaged_export_names_its_line_and_stores_nothing(tmp_path, home, bad, error):
    good = json.dumps(row("a1", "user", "Sow."))
    (path := tmp_path / "export.jsonl").write_text(f"{good}\r\n\r\n{bad}\n{good}")
    assert error in cli("import", path, fails=True).stderr
    assert not home.exists()


# A made-up session, written by the plugin's functions. The plugin came on at the second prompt.
GARDEN = FIXTURES / "opencode-lossless.jsonl"


def messages_of(path):
    return [record.message for record in read_transcript(path).records]


def typed_in(path):
    return [said.text for message in messages_of(path) for said in human_words(message)]


def test_only_what_the_user_typed_counts_as_their_words_and_in_its_order():
    assert typed_in(GARDEN) == [
        "Never water the seedlings at noon. What does the timer do?",
        "Find out why the pea bed freezes at night.",
        "LCM is the least common multiple: use it for the watering days.",
        "Now cover the kale.",
    ]


def test_every_call_of_the_plugins_export_arrives_once_with_its_result():
    messages = messages_of(GARDEN)
    results = {each.call_id: each for each in messages if each.role == "tool"}
    calls = [(call, results[call.id]) for each in messages for call in each.calls]
    assert [(*json.loads(c.arguments).values(), r.text[:23], r.is_error) for c, r in calls] == [
        ("timer.py", "START = 12\n\nMINUTES = 3", False),
        ("timer.md", "error: File not found: ", True),
        ("beds/pea.py", "FROST_LIMIT = -4", False),
        ("beds/leek.py", "error: File not found: ", True),
        ("beds/pea.py", "# Peas\nFROST_LIMIT = 2\n", "", False),
        ("night.log", "hour 0: heater running\n", False),
        ("cat kale.log", "kale row 0 is dry\nkale ", False),
        ("plan.png", "Image read\n[file: plan.", False),
        ("water", "error: Interrupted", True),
    ]
    assert sum(each.text.count("every sixth day") for each in messages) == 1


def test_the_plugins_export_keeps_its_summaries_files_and_reports():
    assert [cli_json("import", GARDEN)["added"] for _ in range(2)] == [27, 0]
    with closing(open_store(data_folder())) as store:
        stored = store.log("ses_garden").summaries
    assert [(s.label, s.children, s.written) for s in stored] == [
        ("s1 m1-m5", (), ""),
        ("s2 m6-m13", (), "The agent read beds/pea.py and raised the frost limit of the pea bed."),
        ("s3 m14-m15", (), "The agent read night.log, a log of the heater."),
        ("s4 m16-m17", (), "The agent ran cat kale.log, which shows that the kale is dry."),
        ("s5 m18-m18", (), ""),
        (
            "s6 m6-m18",
            (2, 3, 4, 5),
            "The agent raised the frost limit in beds/pea.py and read night.log.",
        ),
    ]
    whole = cli("expand", "m1-m27").stdout
    for kept in ("[attachments: night.png]", "LCM pass: 0 messages", "hour 23: heater tripped"):
        assert kept in whole


def test_a_summary_of_early_and_later_rows_does_not_displace_those_between(tmp_path):
    def turn(clock, plant):
        text = json.dumps(topic(0, plant))
        for n, name in enumerate(("u0", "a0", "b0")):
            text = text.replace(f":{name}", f":msg_{(clock + n) % 16**12:012x}")
        return json.loads(text)

    # The ids' clock wraps round between the leek and the pea.
    pea, leek, kale = turn(5, "pea"), turn(-5, "leek"), turn(15, "kale")
    spans = [(pea, pea, "pea"), (leek, kale, "leek")]
    rows = [summary(a[0]["entryId"], b[-1]["entryId"], TRUE.format(p)) for a, b, p in spans]
    cli("import", save(tmp_path, *pea, *leek, *kale, *rows))
    assert "leek" in cli("expand", "m1").stdout
    assert TRUE.format("pea") in cli("describe", "s2").stdout


@pytest.mark.parametrize(
    "report",
    [
        "LCM: no stored history yet in this process.",
        "LCM sidecar status:\nses_1: 2 messages",
        "LCM gc dry-run: 1 sidecar(s) removable:\nRun `/lossless-gc --apply`",
        "LCM import: 1 messages inserted",
    ],
)
def test_the_answers_of_the_plugins_commands_are_not_the_users_words(tmp_path, report):
    path = save(tmp_path, ROWS[0], row("ses_1:prompt:msg_2", "user", report))
    assert typed_in(path) == ["Never prune in spring."]


def test_a_reply_that_comes_again_whole_adds_only_what_its_rows_lacked(tmp_path):
    call = 'tool shell {"command":"water"}\n'
    rows = [
        row("ses_1:text:msg_2:0", "assistant", "One."),
        row("ses_1:text:msg_2:1", "assistant", "Two."),
        row("ses_1:tool:msg_2:c1", "toolResult", f"{call}Wet."),
        row("ses_1:text:msg_2:2", "assistant", "Three."),
    ]
    whole = "\n\n".join([*(each["text"] for each in rows), f"{call}error: Interrupted"])
    path = save(tmp_path, ROWS[0], *rows, row("ses_1:tool:msg_2:c2", "assistant", whole))
    texts = [message.text for message in messages_of(path)[1:]]
    assert texts == ["One.\nTwo.\nThree.", "Wet.", "error: Interrupted"]


def test_a_history_that_the_plugin_carried_into_another_session_stays_one(tmp_path):
    carried = row("ses_2:prompt:msg_8", "user", "LCM import: 1 messages inserted")
    path = save(tmp_path, ROWS[0], carried, row("ses_2:prompt:msg_9", "user", "Sow."))
    assert typed_in(path) == ["Never prune in spring.", "Sow."]


def test_leaves_that_part_the_results_of_one_reply_are_joined_and_keep_their_parent(tmp_path):
    listed = "The agent ran ls, which listed beds."
    rows = [
        summary("ses_1:prompt:u0", "ses_1:tool:a0:c0", TRUE.format("pea")),
        summary("ses_1:tool:a0:d0", "ses_1:tool:a0:d0", listed),
        summary("ses_1:text:b0:0", "ses_1:text:b1:0", TRUE.format("leek")),
        summary("ses_1:prompt:u0", "ses_1:text:b1:0", TRUE.format("pea"), [0, 1, 2]),
    ]
    cli("import", save(tmp_path, *topic(0, "pea"), *topic(1, "leek"), *rows))
    with closing(open_store(data_folder())) as store:
        stored = store.log("ses_1").summaries
    assert [(s.label, s.children, s.written) for s in stored] == [
        ("s1 m1-m4", (), f"{TRUE.format('pea')}\n\n{listed}"),
        ("s2 m5-m10", (), TRUE.format("leek")),
        ("s3 m1-m10", (1, 2), TRUE.format("pea")),
    ]


def test_the_file_that_the_plugins_gc_writes_gives_each_of_its_sessions(tmp_path):
    export = (FIXTURES / "opencode-lossless.jsonl").read_text().strip()
    own = json.loads(export.partition("\n")[0])["entryId"].partition(":")[0]
    other = export.replace(own, "ses_other").replace("call_", "call_other")
    damaged = json.dumps(row("ses_torn:prompt:msg_1", "user", "Sow.")) + '\n{"v":1,"rowT'
    (path := tmp_path / "gc.jsonl").write_text("\n".join([export, damaged, other]))
    result = json.loads(cli("import", path, "--json", fails=True).stdout)
    first, second = result["sessions"]
    assert (first["session"], second["session"]) == (own, "ses_other")
    assert first["messages"] == second["messages"] > 5
    counts = [cli_json("status", "--session", name)["summaries"] for name in (own, "ses_other")]
    assert counts[0] == counts[1] > 0
    [failure] = result["failures"]
    assert f"line {len(export.splitlines()) + 2} is not a row" in failure["reason"]
