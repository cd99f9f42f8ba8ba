"""Nothing passes between a gateway's users, nor between a user and the gateway's machine."""

import json
import os
import random
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import unabridged
from tests.support.git import commit
from tests.support.host import PROTOCOLS, prose, sent_text
from tests.support.provider import Raw, Reply, ToolCall
from unabridged.actions.calls import tool_definitions
from unabridged.store.log import Changes
from unabridged.store.sql import sessions as sql_sessions

RULE = "Always label the trays in pencil."
WORDS = {"ann": "quince", "bob": "medlar"}


def in_project(user, project, session, protocol="anthropic", **options):
    host = user.host(protocol, session=session, **options)
    host.headers["X-Unabridged-Project"] = project
    # They check projects by this machine's folders, and a session by being the latest.
    host.promises.check = lambda host, body, exchange: host.promises._valid(host, exchange)
    return host


def any_call(chooser, word):
    session = chooser.choice(["work", "ann-own", "bob-own"])
    address = chooser.choice(["", f"{session}:"]) + chooser.choice(["m1", "m3", "m1-m5", "s1"])
    scope, query = chooser.choice(["session", "project", "all"]), chooser.choice([*WORDS.values()])
    return chooser.choice(
        [
            ("grep", {"query": f"{query} beans", "scope": scope}),
            ("grep", {"query": "qu.nce|m.dlar", "regex": True, "scope": scope}),
            ("describe", {"address": chooser.choice([address, ""])}),
            ("expand", {"address": address}),
            ("ask", {"question": f"Where are the {query} beans?", "scope": scope}),
            ("annotate", {"action": "list"}),
            ("annotate", {"action": "create", "retention": "continuity", "title": f"{word}-kept"}),
            ("edit", {"edits": [{"after": "m3", "text": f"{word}-note"}]}),
            ("compact", {"focus": f"{word}-focus"}),
            ("note", {"text": f"{word}-handover"}),
        ]
    )


def test_two_users_try_everything_on_each_others_ids(either_store, open_gateway):
    settings = {"budget": "16k", "project_memory": "on", "recall_scope": "all"}
    gateway = open_gateway(store=either_store, replicas=2, **settings)
    chooser, provider = random.Random(21), gateway.provider
    users, hosts, seen = {name: gateway.user(name) for name in WORDS}, {}, {"ann": [], "bob": []}
    for name, user in users.items():
        word = WORDS[name]
        sessions = zip(("work", f"{name}-own", ""), PROTOCOLS, strict=True)
        hosts[name] = [in_project(user, "garden", *each) for each in sessions]
        for host in hosts[name]:
            # Up to here, the two users' histories are the same.
            host.say("Sow the beans.").step("Sown.")
            host.step(f"{word}-result\n{prose(1500, name)}")
            host.finish()
            host.say(f"Always keep the {word}-rule.").step("Kept.")
        passage = f"Always keep the {word}-rule."
        user.tool("annotate", action="create", retention="project", address="m7", text=passage)
    called = set()
    for turn in range(120):
        name = chooser.choice([*users])
        user, word, before = users[name], WORDS[name], len(provider.exchanges)
        session = chooser.choice(["work", "work", f"{name}-own", "ann-own", "bob-own", ""])
        match chooser.randrange(6):
            case 0:
                chooser.choice(hosts[name]).step(f"{word}-result\n{prose(4000, str(turn))}")
            case 1:
                in_project(user, "garden", f"new-{turn // 40}").say("Where are the beans?").finish()
                body = chooser.choice(hosts[name][:1]).body()
                del body["max_tokens"]
                user.post("/v1/messages/count_tokens", body, {"X-Unabridged-Session": session})
            case _:
                tool, arguments = any_call(chooser, word)
                meta = {"claudecode/toolUseId": "c00002x00"}
                seen[name].append(user.tool(tool, session, meta=meta, **arguments))
                called.add(tool)
        seen[name] += [each.raw.decode() for each in provider.exchanges[before:]]
    assert called == {each["name"] for each in tool_definitions()}
    for name, other in (("ann", "bob"), ("bob", "ann")):
        store, text = users[name].store, "\n".join(seen[name])
        stored = repr([(store.log(each.id), store.rules.of("garden")) for each in store.sessions()])
        assert f"{WORDS[name]}-result" in text and f"{WORDS[name]}-rule" in stored
        assert "<checkpoint>" in text and "<project-rules" in text
        assert f"{WORDS[other]}-" not in text + stored
        assert not store.session(f"{other}-own")
    assert not gateway.store.sessions()


@pytest.mark.parametrize("how", ["header", "prompt"])
def test_rules_briefings_and_tools_go_by_the_projects_name(either_store, open_gateway, how):
    gateway = open_gateway(store=either_store, replicas=2, real_time=True, project_memory="on")
    ann = gateway.user("ann")
    Path("beds").mkdir()
    Path("beds/plan.txt").write_text("carrot")
    commit("beds/plan.txt")

    def host(project, session):
        if how == "header":
            return in_project(ann, project, session)
        return in_project(ann, "", session, system=f"Working directory: {project}")

    garden = str(Path.cwd())
    monday = host(garden, "monday").say(RULE)
    keep = {"action": "create", "retention": "project", "address": "m1", "text": RULE}
    monday.send(Reply(calls=[ToolCall("mcp__ctx__annotate", keep, "toolu_1")]))
    # As with most hosts, the call names neither its session nor its project.
    kept = ann.tool("annotate", session="", **keep)
    assert f"rule 1 of {garden}" in kept and "unabridged memory" not in kept
    tuesday = sent_text(host(garden, "tuesday").say("Go on with the trays.").finish())
    assert RULE in tuesday and "<project-briefing" in tuesday and "`unabridged" not in tuesday
    assert RULE in ann.tool("grep", "tuesday", query="pencil", scope="project")
    # On this machine it would be a part of the same repository.
    assert RULE not in sent_text(host(f"{garden}/beds", "other").say("Go on.").finish())
    assert RULE not in ann.tool("grep", "other", query="pencil", scope="all")


def test_a_user_is_sent_to_the_operator_for_what_needs_a_command(open_gateway):
    ann = open_gateway(project_memory="on").user("ann")
    in_project(ann, "garden", "work").say(RULE).finish()
    rule = {"action": "create", "retention": "project"}
    assert "operator can drop it" in ann.tool("annotate", text=RULE, **rule)
    assert ann.tool("annotate", text="Never said.", **rule).endswith("any other by typing it")
    assert "operator lists and drops" in ann.tool("annotate", action="list", retention="project")
    assert "operator sets recall_scope" in ann.tool("expand", address="other:m1")


def test_a_tool_reads_no_other_session_whole(open_gateway, monkeypatch):
    ann = open_gateway(real_time=True).user("ann")
    for number in range(3):
        in_project(ann, "garden", f"job{number}").say("Sow the peas.").finish()
    call = ToolCall("mcp__ctx__grep", {"query": "quince"}, "toolu_1")
    in_project(ann, "garden", "work").say("Sow the beans.").send(Reply(calls=[call]))
    read, whole = sql_sessions.session_of, set()
    monkeypatch.setattr(sql_sessions, "session_of", lambda row: whole.add(row[0]) or read(row))
    project = {"X-Unabridged-Project": "garden"}
    assert ann.tool("grep", session="", headers=project, query="quince") == "No hits."
    assert "Sow the beans." in ann.tool("grep", query="beans", scope="project")
    assert ann.tool("expand", address="job1:m1").endswith("Sow the peas.")
    assert not whole & {"job0", "job2"}


def test_a_session_with_no_project_keeps_no_rule(open_gateway):
    ann = open_gateway(project_memory="on").user("ann")
    ann.host().say(RULE).finish()
    said = ann.tool("annotate", action="create", retention="project", address="m1", text=RULE)
    assert "has no project" in said


def test_a_refusal_of_one_users_key_pauses_no_others_calls(open_gateway):
    gateway = open_gateway(summarizer="session", handover="off")
    ann, bob, provider = gateway.user("ann"), gateway.user("bob"), gateway.provider
    for user in (ann, bob):
        host = user.host().say("The beans are in the shed.")
        host.headers["x-api-key"] = f"key-of-{user.name}"
        host.finish()
    before = len(provider.exchanges)
    provider.queue += [Raw(401, b"{}"), Reply("In the shed (m1).")]
    assert "401" in ann.tool("ask", question="Where are the beans?")
    assert "In the shed (m1)." in bob.tool("ask", question="Where are the beans?")
    keys = [each.headers["x-api-key"] for each in provider.exchanges[before:] if each.protocol]
    assert keys[-1] == "key-of-bob"


def test_a_gateway_never_signs_with_its_own_login(open_gateway, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDOPERATOR")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    gateway = open_gateway()
    signature = (
        "AWS4-HMAC-SHA256 Credential=AKIDOPERATOR/20260101/us-east-1/bedrock/aws4_request, "
        f"SignedHeaders=host, Signature={'0' * 64}"
    )
    answer = gateway.user("ann").post("/model/claude/invoke", {}, {"Authorization": signature})
    assert answer.status == 403 and "Bedrock API key" in answer.json()["message"]
    assert gateway.provider.exchanges == []


_watchers = []


def _audit(event, arguments):
    if _watchers and event.startswith(("open", "os.", "shutil.", "subprocess.", "tempfile.")):
        _watchers[0](arguments[0])


@pytest.fixture(scope="session")
def audited():
    """A hook cannot be removed."""
    sys.addaudithook(_audit)


@pytest.fixture
def watch_files(audited, monkeypatch):
    """Lists the files and programs that other threads touch, apart from our code and Python's."""
    touched, code = [], (sys.prefix, sys.base_prefix, *sys.path, *unabridged.__path__)
    code = tuple(each for each in code if each and not Path.cwd().is_relative_to(each))

    def note(path):
        is_a_name = isinstance(path, str | bytes | os.PathLike)
        is_the_test = threading.current_thread() is threading.main_thread()
        if is_a_name and not is_the_test and not os.fsdecode(path).startswith(code):
            touched.append(os.fsdecode(path))

    def watched(look):
        return lambda path, *given, **how: (note(path), look(path, *given, **how))[1]

    def start():
        _watchers.append(note)
        for name in ("stat", "lstat", "readlink", "access"):
            monkeypatch.setattr(os, name, watched(getattr(os, name)))
        return touched

    yield start
    _watchers.clear()


def test_no_request_touches_a_file_of_the_gateway(either_store, open_gateway, watch_files, home):
    settings = {"mode": "mirror", "dump_requests": "on", "project_memory": "on", "budget": "16k"}
    gateway = open_gateway(
        store=either_store, replicas=2, handover="tool", summarizer="auto", **settings
    )
    ann, folder = gateway.user("ann"), Path.cwd()
    (folder / ".unabridged.toml").write_text('mode = "off"')
    (secret := folder / "secret.md").write_text("the operator's own")
    commit("secret.md")
    ann.host(session="first").say("Begin.").work(2)
    gateway.provider.script = lambda exchange: Reply("Noted.")
    touched = watch_files()

    host = in_project(ann, str(folder), "work", system=f"Working directory: {folder}")
    host.fields["tools"].append(host.tool("Bash"))
    host.say(RULE).work(2)
    ann.tool("annotate", action="create", retention="project", address="m1", text=RULE)
    # What an import can bring from a user's own machine.
    session = ann.store.session("work")
    wanted = dict.fromkeys(("steering", "compact_prompt", "mirror_dir"), str(secret))
    wanted |= {"mirror": "on", "dump_requests": "on", "summarizer_url": f"{gateway.upstream}/own"}
    changed = replace(
        session,
        settings=wanted,
        traces=(f"checkout:{folder}", "remote:example.com/garden"),
        system_section=replace(session.system_section, mirror=str(secret)),
        mirror=replace(session.mirror, mirrored="earlier"),
    )
    ann.store.commit(session.version, Changes(changed))
    host.work(12)
    host.finish()
    in_project(ann, str(folder), "next").say("Go on with the trays.").finish()
    chooser = random.Random(3)
    for tool, arguments in (any_call(chooser, "quince") for _ in range(30)):
        ann.tool(tool, headers={"X-Unabridged-Project": str(folder)}, **arguments)
    ann.tool("grep", session="", query="beans", file=str(secret))
    gateway.close()

    database = () if either_store else (str(home / "users"), str(home / "store.db"))
    assert [path for path in touched if not path.startswith(database)] == []
    assert {each.name.partition(".")[0] for each in home.glob("*")} <= {"store", "users"}
    assert secret.read_text() == "the operator's own"
    sent = json.dumps([(each.path, each.body) for each in gateway.provider.exchanges])
    assert "<checkpoint>" in sent and "the edit tool" in sent
    assert not any(each in sent for each in ("operator's own", "/own/", "mirror", "`unabridged "))
