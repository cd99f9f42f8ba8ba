"""A model's tools stay in their own project, by each way in."""

import subprocess
import time
from pathlib import Path

import pytest

from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli, cli_json
from tests.test_mcp_server import talk
from unabridged import Context

MINE = {"threadId": "mine"}
ABROAD = ("expand", {"address": "other:m1"})


def converse(rig, session, folder, text, **headers):
    host = rig.host(session=session, system=f"Working directory: {folder}")
    host.headers |= headers
    return host.say(text)


def two_projects(rig):
    subprocess.run(["git", "init", "-q"], check=True)
    for session, folder, text in (
        ("other", Path.cwd().with_name("orchard"), "Pick the quinces."),
        ("older", Path.cwd() / "beds", "Pick the beans."),
        ("mine", Path.cwd(), "Pick the peas."),
    ):
        converse(rig, session, folder, text).finish()
    return rig


def control(rig, home, route, **body):
    token = next(home.glob("launches/*/token")).read_text()
    answer = rig.post(f"/_unabridged/{route}", body, {"Authorization": f"Bearer {token}"}).json()
    return answer.get("text") or answer["error"]


@pytest.fixture(params=["mcp", "plugin", "python"])
def use(request, home):
    """The answers that the model of the session `mine` gets to its calls."""

    def use(rig, *calls):
        if request.param == "mcp":
            return talk(*((*call, MINE) for call in calls))[1]
        if request.param == "plugin":
            return [
                control(rig, home, "tool", session="mine", name=name, arguments=arguments)
                for name, arguments in calls
            ]
        with Context("anthropic", session="mine") as context:
            return [context.call_tool(f"ctx_{name}", arguments) for name, arguments in calls]

    return use


def test_another_project_answers_as_if_it_did_not_exist(start, use):
    calls = [
        *(("grep", {"query": "Pick", "scope": scope}) for scope in ("all", "project")),
        *(("expand", {"address": f"{name}:m1"}) for name in ("o", "oth", "other")),
        ("expand", {"address": "other:m1-m5"}),
        ("describe", {"address": "other:m99"}),
        ("ask", {"question": "What is picked?", "address": "other:m1"}),
        ("annotate", {"action": "create", "address": "other:m1"}),
        ("edit", {"edits": [{"at": "other:m2"}]}),
    ]
    rig = two_projects(start())
    answers = use(rig, *calls)
    assert all("Pick the beans." in answer for answer in answers[:3])
    assert "only this project's sessions" in answers[0]
    cli("forget", "--session", "other", "--apply")
    assert use(rig, *calls) == answers


def test_no_argument_chooses_the_session(start, use):
    rig = two_projects(start())
    edit = {"edits": [{"after": "m1", "text": "Fell the trees."}], "session": "other"}
    assert "not session" in use(rig, ("edit", edit))[0]
    assert not any(rig.store.counts(name)["proposals"] for name in ("mine", "other"))


def test_the_user_reaches_every_project(start, home):
    rig = two_projects(start())
    assert len(cli_json("grep", "Pick", "--scope", "all", "--session", "mine")["hits"]) == 3
    assert len(cli_json("grep", "Pick", "--scope", "project", "--session", "mine")["hits"]) == 2
    assert "quinces" in control(rig, home, "command", session="mine", line="expand other:m1")


@pytest.mark.parametrize("source", ["flag", "variable", "file", "session"])
def test_the_user_can_open_all_projects(start, use, home, monkeypatch, source):
    if source == "file":
        cli("config", "recall_scope", "all")
    with monkeypatch.context() as only_the_proxy:
        if source == "variable":
            only_the_proxy.setenv("UNABRIDGED_RECALL_SCOPE", "all")
        rig = two_projects(start(**({"recall_scope": "all"} if source == "flag" else {})))
    if source == "session":
        cli("config", "--session", "mine", "recall_scope", "all")
    answers = use(rig, ABROAD, ("grep", {"query": "Pick", "scope": "all"}))
    assert all("quinces" in answer for answer in answers)


def test_a_flag_closes_what_the_users_file_opens(start, use):
    cli("config", "recall_scope", "all")
    assert "no session is named" in use(two_projects(start(recall_scope="project")), ABROAD)[0]


def test_a_subagent_has_its_parents_project_whatever_folder_it_names(start, home):
    rig = two_projects(start())
    subagent = {"x-claude-code-agent-id": "helper"}
    host = converse(rig, "mine", Path.cwd().with_name("orchard"), "Pick the leeks.", **subagent)
    rig.post("/v1/messages", host.body(), host.headers)
    grep = {"name": "grep", "arguments": {"query": "Pick", "scope": "all"}}
    crops = ("peas", "beans", "leeks", "quinces")
    for session, expected in (
        ("mine", crops[:3]),
        ("mine.helper", crops[:3]),
        ("other", crops[3:]),
    ):
        answer = control(rig, home, "tool", session=session, **grep)
        assert tuple(crop for crop in crops if crop in answer) == expected


def test_only_a_random_id_matches_a_call_made_in_another_project(start):
    rig = start()
    rig.provider.now = time.time()
    random_id, query = "toolu_01A9fK2mQx7Lw3Zr8Tb5Vc1N", {"query": "quinces"}
    calls = [ToolCall("mcp__ctx__grep", query, each) for each in ("call_0", random_id)]
    orchard = Path.cwd().with_name("orchard")
    converse(rig, "other", orchard, "Pick the quinces.").send(Reply(calls=calls))
    _, answers = talk(
        ("grep", query, None),
        ("grep", query | {"session": "other"}, None),
        ("grep", query, {"claudecode/toolUseId": "call_0"}),
        ("grep", query, {"claudecode/toolUseId": random_id}),
    )
    assert all("has not gone through" in answer for answer in answers[:3])
    assert answers[3].startswith("m1 user")
    assert answers[3].endswith("\n    Pick the quinces.")
