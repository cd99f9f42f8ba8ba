import json
from pathlib import Path

import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Provider
from tests.support.rig import cli, cli_json
from tests.support.shared import shared_paths


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def claude_file(path, messages, **fields):
    fields = {"sessionId": "abc", "cwd": "/srv/garden", **fields}
    return save(
        path,
        (
            {"type": message["role"], "message": message, "uuid": f"u{at + 1}", **fields}
            | {"parentUuid": f"u{at}" if at else None, "timestamp": f"2026-01-01T00:00:{at:02}Z"}
            for at, message in enumerate(messages)
        ),
    )


def talk(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]


def test_a_list_of_messages_joins_this_folder_and_can_be_recalled(tmp_path):
    file = save(tmp_path / "a.jsonl", talk("Never water the cactus.", "Noted."))
    result = cli_json("import", file)
    assert (result["project"], result["added"]) == (str(Path.cwd()), 2)
    assert cli_json("grep", "cactus")["hits"][0]["address"] == "m1"
    assert "Noted." in cli("expand", "m2").stdout
    assert "Never water the cactus." in cli("checkpoint").stdout
    assert "not named, window unknown" in cli("status").stdout
    assert cli_json("import", file) == result | {"added": 0}


def test_a_session_keeps_its_id_folder_host_and_start(tmp_path):
    cli("import", claude_file(tmp_path / "a.jsonl", talk("Sow.", "Sown.")))
    (facts,) = cli_json("sessions", "--all")["sessions"]
    assert [facts[key] for key in ("id", "project", "host", "created")] == [
        *("abc", "/srv/garden", "claude-code", 1767225600)
    ]


def test_a_subagents_file_is_a_session_of_its_own(tmp_path):
    cli("import", claude_file(tmp_path / "a.jsonl", talk("Sow.", "Sown.")))
    file = claude_file(tmp_path / "b.jsonl", talk("Dig.", "Dug."), isSidechain=True, agentId="x")
    assert cli_json("import", file)["session"] == "abc.x"
    assert cli_json("status", "--session", "abc.x")["parent"] == "abc"


def test_a_file_that_has_grown_adds_only_what_is_new(tmp_path):
    short = claude_file(tmp_path / "a.jsonl", talk("Go on.", "Done."))
    long = claude_file(tmp_path / "b.jsonl", talk("Go on.", "Done.", "Go on.", "Done."))
    assert [cli_json("import", file)["added"] for file in (short, long, short)] == [2, 2, 0]
    assert "Done." in cli("expand", "m4", "--session", "abc").stdout


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_a_file_imported_during_its_first_reply_can_be_imported_again(tmp_path, cut):
    parts = [
        {"type": "thinking", "thinking": "Rake first.", "signature": "s"},
        {"type": "text", "text": "Sowing."},
        *({"type": "tool_use", "id": name, "name": "Bash", "input": {}} for name in "ab"),
    ]
    results = [{"type": "tool_result", "tool_use_id": name, "content": "Ok."} for name in "ab"]
    file = tmp_path / "a.jsonl"
    cli("import", claude_file(file, talk("Sow.", parts[:cut])))
    assert cli_json("import", claude_file(file, talk("Sow.", parts, results)))["added"]


def test_a_session_that_holds_other_messages_refuses_the_file(tmp_path):
    cli("import", claude_file(tmp_path / "a.jsonl", talk("Sow.", "Sown.")))
    other = claude_file(tmp_path / "b.jsonl", talk("Sow.", "No.", "Why?"))
    assert "holds other messages" in cli("import", other, fails=True).stderr
    assert cli_json("status", "--session", "abc")["messages"] == 2
    assert cli_json("import", other, "--session", "second")["added"] == 3


def test_the_host_resumes_an_imported_session_without_duplicates(start, tmp_path):
    rig = start()
    saved = [{"role": "user", "content": "<command-name>/sow</command-name>"}, *talk("Go.", "Ok.")]
    cli("import", claude_file(tmp_path / "a.jsonl", saved))
    host = rig.host(session="abc")
    blocks = [{"type": "text", "text": message["content"]} for message in saved[:2]]
    host.history = [{"role": "user", "content": blocks}, saved[2]]
    host.say("Now water.").finish()
    log = rig.store.log("abc")
    assert log.live_branch() == list(log.messages) == [1, 2, 3, 4]


def test_an_imported_session_has_the_users_settings_and_can_be_compacted(start, tmp_path):
    saved = talk(*(prose(30 if at % 2 == 0 else 1500, f"text-{at}") for at in range(10)))
    cli("config", "budget", "40k")
    cli("import", claude_file(tmp_path / "a.jsonl", saved, cwd=str(Path.cwd())))
    facts = cli_json("status")
    assert (facts["mode"], facts["budget"], facts["window"]) == ("auto", 40_000, None)
    assert "# Checkpoint" in cli("compact", "--dry-run", "--keep-recent", "1k").stdout
    cli("compact", "--keep-recent", "1k")
    host = start().host(session="abc")
    host.history, host.promises.typed = saved, [each["content"] for each in saved[::2]]
    assert "<checkpoint>" in sent_text(host.say("Now water.").finish())
    assert cli_json("status")["mode"] == "auto"


@pytest.mark.parametrize(("saved_id", "sent_id"), [("call_1|fc_1", "call_1"), ("read:0", "read:0")])
def test_calls_keep_the_ids_that_the_host_sends(start, tmp_path, saved_id, sent_id):
    call = {"type": "toolCall", "id": saved_id, "name": "read", "arguments": {"path": "a"}}
    messages = [
        {"role": "user", "content": "Read."},
        {"role": "assistant", "content": [call]},
        {"role": "toolResult", "toolCallId": saved_id, "content": "one"},
    ]
    records = [{"type": "session", "id": "abc", "cwd": "/srv/garden"}]
    cli(
        "import",
        save(tmp_path / "a", records + [{"type": "message", "message": m} for m in messages]),
    )
    host = start().host("responses", session="abc").say("Read.")
    sent = {"call_id": sent_id, "name": "read", "arguments": '{"path":"a"}'}
    host.history.append({"type": "function_call", **sent})
    host.history.append({"type": "function_call_output", "call_id": sent_id, "output": "one"})
    host.finish()
    assert list(host.rig.store.log("abc").messages) == [1, 2, 3, 4]


def test_a_prompt_does_not_decide_the_folder(tmp_path):
    system = {"role": "system", "content": "Working directory: $"}
    file = save(tmp_path / "a.jsonl", [system, *talk("Sow.", "Sown.")])
    assert cli_json("import", file)["project"] == str(Path.cwd())


@pytest.mark.shared
@pytest.mark.parametrize("request_number", ["008", "012"])
@pytest.mark.parametrize(
    ("saved", "captured"),
    [
        ("claude-code", "claude-code-anthropic"),
        ("codex", "codex-responses"),
        ("pi", "pi-anthropic"),
    ],
)
def test_a_real_host_resumes_its_imported_session(start, shared, saved, captured, request_number):
    name = cli_json("import", shared / f"transcripts/current/{saved}.jsonl")["session"]
    rig = start(Provider(foreign_signatures=True))
    capture = json.loads((shared / f"captures/{captured}/{request_number}.json").read_text())
    own = ("host", "content-length", "accept-encoding")
    headers = {key: text for key, text in capture["headers"].items() if key.lower() not in own}
    answer = rig.post(capture["path"], capture["body"], headers)
    assert (answer.status, answer.headers.get("x-unabridged-warning")) == (200, None)
    assert [session.id for session in rig.store.sessions()] == [name]
    keys = [row.key for row in rig.store.log(name).messages.values() if row.key]
    assert len(keys) == len(set(keys))


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/current/*"), ids=lambda path: path.name)
def test_real_sessions_import_once(path):
    first = cli_json("import", path)
    assert first["added"] > 20
    assert cli_json("import", path)["added"] == 0
