"""One proxy, many projects and callers: whose settings, store and tools each request gets."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.git import git
from tests.support.host import sent_text
from tests.support.service import post, project, prompt
from unabridged.actions.calls import tool_definitions
from unabridged.config import load_config
from unabridged.service import Service, choose_port
from unabridged.store import open_store


def used(rig, session, name="budget"):
    return rig.store.session(session).last_turn.settings.get(name)


def warnings(rig):
    return [notice.text for notice in rig.engine.notices.after(rig.scope, 0)]


def control(home):
    """The URL of the control routes, and the header that they need."""
    [launch] = (home / "launches").iterdir()
    token = (launch / "token").read_text()
    return (launch / "url").read_text(), {"Authorization": f"Bearer {token}"}


def test_two_projects_are_cut_to_their_own_budgets_at_once(start, tmp_path):
    rig = start()
    small = rig.host(session="small").say("Go.")
    small.headers["X-Unabridged-Project"] = quote(
        str(project(tmp_path / "küçük 1%", "budget=12000"))
    )
    roomy = project(tmp_path / "roomy", 'budget = "100k"')
    large = rig.host(session="large", system=f"Working directory: {roomy}").say("Go.")
    last = [(small.work(1)[0], large.work(1)[0]) for _ in range(10)][-1]
    assert last[0].tokens < 12_000 < last[1].tokens
    assert rig.store.session("small").project == str(tmp_path / "küçük 1%")


def test_a_project_that_is_off_leaves_nothing_of_its_subagents_either(start, tmp_path):
    rig, off = start(), project(tmp_path / "off", 'mode = "off"')
    (off / "src").mkdir()
    prompt(rig.url, "private", x_claude_code_request_class="auxiliary")
    prompt(rig.url, "private", stated=off / "src")
    prompt(rig.url, "private", stated=tmp_path)
    prompt(rig.url, "private", x_claude_code_agent_id="helper")
    prompt(rig.url, "other", stated=tmp_path)
    assert [session.id for session in rig.store.sessions()] == ["other"]


def test_a_session_keeps_its_project_across_a_restart(start, tmp_path):
    rig = start()
    prompt(rig.url, "work", stated=project(tmp_path / "first", 'budget = "30k"'))
    rig.restart()
    prompt(rig.url, "work", x_claude_code_agent_id="helper")
    assert used(rig, "work.helper") == "30k"


@pytest.mark.parametrize("named", ["relative", "/no/such/folder", "/" + "x" * 5000, "/a\0b"])
def test_a_folder_that_is_not_here_has_the_settings_of_the_proxys_own(start, tmp_path, named):
    project(tmp_path / "project", 'budget = "30k"')
    rig = start()
    assert prompt(rig.url, "work", named=named) == 200
    assert (used(rig, "work"), warnings(rig)) == ("30k", [])


@pytest.mark.parametrize("name", ["home/config.toml", "project/.unabridged.toml"])
def test_a_changed_file_counts_at_once_and_a_bad_one_is_reported_once(start, tmp_path, name):
    rig, budgets = start(), []
    for text in ('budget = "30k"', 'budget = "40k"', "budget = 50k", None, 'budget = "60k"'):
        if text:
            (tmp_path / name).write_text(text)
        prompt(rig.url, session := f"work{len(budgets)}")
        budgets.append(used(rig, session))
    assert budgets == ["30k", "40k", "40k", "40k", "60k"]
    [warning] = warnings(rig)
    assert name in warning
    assert "last good values" in warning


def test_a_bad_file_of_the_users_is_reported_once_for_all_projects(start, tmp_path, home):
    rig = start()
    (home / "config.toml").write_text("budget = 50k")
    for name in ("one", "two"):
        prompt(rig.url, name, named=project(tmp_path / name))
    assert len(warnings(rig)) == 1


@pytest.mark.parametrize("name", ["home/config.toml", "off/.unabridged.toml"])
@pytest.mark.parametrize("text", [b'budget = 64k\nmode = "off"', b"mode = off", b"\xff\xfe\0"])
def test_a_file_that_was_never_read_good_switches_logging_off(start, tmp_path, name, text):
    rig, folder = start(), tmp_path / "off"
    folder.mkdir()
    (tmp_path / name).write_bytes(text)
    assert prompt(rig.url, "work", named=folder) == 200
    assert not rig.store.sessions()
    assert "the mode is off" in warnings(rig)[0]


def test_off_reaches_worktrees_deleted_folders_and_files_that_name_no_mode(start, tmp_path):
    rig, off = start(), project(tmp_path / "off", 'mode = "off"')
    git("init", off)
    git("-C", off, "commit", "--no-gpg-sign", "--allow-empty", "--message", "Start")
    git("-C", off, "worktree", "add", tmp_path / "tree")
    folders = {
        "worktree": tmp_path / "tree",
        "in-worktree": project(tmp_path / "tree/src", 'budget = "30k"'),
        "vendored": project(off / "vendored", 'budget = "30k"'),
        "deleted": off / "gone",
        "chosen": project(off / "chosen", 'mode = "record"'),
    }
    for session, folder in folders.items():
        prompt(rig.url, session, stated=folder)
        assert load_config({}, folder).settings().mode == (
            "record" if session == "chosen" else "off"
        )
    assert [session.id for session in rig.store.sessions()] == ["chosen"]


@pytest.mark.parametrize(
    "line", ['steering = "../key.txt"', 'steering = "key.txt"', "dump_requests = true"]
)
def test_a_project_met_later_keeps_the_limits_of_a_project(start, tmp_path, home, line):
    rig, clone = start(), project(tmp_path / "clone", line)
    for folder in (tmp_path, clone):
        (folder / "key.txt").write_text("Not for the provider.")
    prompt(rig.url, "work", named=clone)
    assert b"Not for the provider" not in rig.provider.exchanges[-1].raw
    assert not (home / "requests").exists()
    assert "a project cannot set" in warnings(rig)[0]
    assert rig.store.session("work")


def test_only_the_first_of_two_proxies_manages_a_request(start):
    first, second = start(), start()
    first.upstreams.add("", second.url)
    assert prompt(first.url, "work") == 200
    first.settle()
    second.settle()
    assert (first.engine.totals.requests, second.engine.totals.requests) == (1, 0)
    assert second.provider.exchanges[0].path == "/v1/messages"
    assert sent_text(second.provider.exchanges[0]).endswith("Hello.")


def test_a_launch_goes_straight_to_what_the_services_url_stands_for(start, home):
    rig = start()
    choose_port(stopped := Service.here())
    url, authorized = control(home)
    _, routed = post(f"{url}/route", {"url": stopped.route(rig.upstream)}, authorized)
    assert prompt(routed["url"], "work") == 200


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="it needs to change user")
def test_under_serve_another_user_is_served_but_cannot_reach_a_session(start, home):
    rig = start(process=True)
    prompt(rig.url, "work", text="The owner's words.")
    code = "import os; from tests.support.service import prompt; import encodings.idna; "
    code += f"os.setuid(65534); assert prompt({rig.url!r}, 'work', text='Theirs.') == 200"
    subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("/tests/")[0], check=True)
    rig.settle()
    assert len(rig.store.log("work").messages) == 2
    [theirs] = (home / "users").iterdir()
    with closing(open_store(theirs)) as store:
        assert len(store.log("work").messages) == 2


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_has_the_tools_over_http(start, home, mode):
    rig = start()
    prompt(rig.url, "pear", text="Plant pears.")
    url, authorized = control(home)

    async def talk():
        async with (
            httpx2.AsyncClient(headers=authorized, trust_env=False) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            found = await client.call_tool("grep", {"query": "pears"}, meta={"threadId": "pear"})
            lost = await client.call_tool("grep", {"query": "pears"})
            return (await client.list_tools()).tools, found, lost

    tools, found, lost = asyncio.run(talk())
    assert [tool.name for tool in tools] == [tool["name"] for tool in tool_definitions()]
    assert "Plant pears." in found.content[0].text
    assert lost.is_error
    assert post(f"{url}/mcp", {"id": 1, "method": "tools/list"})[0] == 401
    assert post(f"{url}/mcp", "text", authorized)[0] == 400
    assert post(f"{url}/mcp", {"id": 1, "method": "tools/call"}, authorized)[1]["error"]
