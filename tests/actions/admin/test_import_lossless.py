import json

import pytest

from tests.support.rig import cli, cli_json


def row(entry, role, text, **more):
    fields = {"entryId": entry, "role": role, "text": text, "tokens": 9, "timestamp": 1.7e12}
    return {"v": 1, "rowType": "message", **fields, **more}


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
    {"v": 1, "rowType": "summary", "ordinal": 0, "kind": "leaf", "text": "Unchecked."},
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
    ],
)
def test_a_damaged_export_names_its_line_and_stores_nothing(tmp_path, home, bad, error):
    good = json.dumps(row("a1", "user", "Sow."))
    (path := tmp_path / "export.jsonl").write_text(f"{good}\r\n\r\n{bad}\n{good}")
    assert error in cli("import", path, fails=True).stderr
    assert not home.exists()
