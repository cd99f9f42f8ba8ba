"""The real Codex CLI behind the launcher."""

import base64
import json
import subprocess
import sys
import threading

import pytest

from tests.hosts import editing, scenarios
from tests.hosts.scenarios import CODE, RULE, SMALL, call, recall, turn
from tests.support.host import sent_text
from tests.support.provider import Raw, Reply, ToolCall
from unabridged.core.settings.table import Settings
from unabridged.hosts.codex import HOST
from unabridged.hosts.launch import Launch
from unabridged.store.events import EpochEvent, ErrorEvent

pytestmark = pytest.mark.hosts

QUIET = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
"""


def metadata(exchange):
    return json.loads(exchange.headers.get("x-codex-turn-metadata", "{}"))


def is_turn(exchange):
    said = metadata(exchange)
    return said.get("request_kind") == "turn" and said.get("thread_source") != "thread_title"


def log_in_to_chatgpt(bench):
    """With a login that is made up."""
    claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}, "email": "a@b.invalid"}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().strip('=')}.x"
    tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), token)
    login = {"tokens": tokens | {"account_id": "mine"}, "last_refresh": "2999-01-01T00:00:00Z"}
    bench.write(".codex/auth.json", json.dumps(login))


class Codex:
    """The built-in provider compacts into an encrypted item, a custom one into readable text."""

    def __init__(self, bench, custom=False, model="", more=""):
        self.bench, self.model = bench, model
        bench.is_turn = is_turn
        provider = f'openai_base_url = "{bench.upstream}/v1"'
        if custom:
            provider = (
                'model_provider = "my.gateway"\nmodel_providers."my.gateway" = '
                f'{{name = "Mine", base_url = "{bench.upstream}/gateway", env_key = "MY_KEY"}}'
            )
            bench.environment["MY_KEY"] = "dummy"
        else:
            bench.write(".codex/auth.json", '{"OPENAI_API_KEY": "dummy"}')
        self.config = bench.write(
            ".codex/config.toml",
            f"{QUIET}{provider}\n{f'model = {model!r}' if model else ''}\n{more}\n"
            f'[projects."{bench.project}"]\ntrust_level = "trusted"\n',
        )

    def command(self, *arguments, options=(), direct=False):
        command = ["codex", *arguments]
        return command if direct else self.bench.launcher(*command, options=options)

    def converse(self, prompt, resume=False, arguments=(), **how):
        which = ("resume", self.thread) if resume else ()
        done = self.bench.run(self.command("exec", "--json", *which, *arguments, prompt, **how))
        self.thread = json.loads(done.stdout.splitlines()[0])["thread_id"]
        return done

    def compact(self, **how):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.bench.spawn(self.command("app-server", **how), **pipes) as server:
            events = map(json.loads, server.stdout)
            for method, parameters in (
                ("initialize", {"clientInfo": {"name": "codex_test", "version": "1"}}),
                ("thread/resume", {"threadId": self.thread}),
                ("thread/compact/start", {"threadId": self.thread}),
            ):
                request = {"id": method, "method": method, "params": parameters}
                print(json.dumps(request), file=server.stdin, flush=True)
                assert "result" in next(each for each in events if each.get("id") == method)
            end = next(each for each in events if each.get("method") == "turn/completed")
            assert end["params"]["turn"]["status"] == "completed"
            server.communicate()

    def shell(self, command):
        if self.model:
            return ToolCall("exec_command", {"cmd": command, "login": False})
        arguments = json.dumps({"cmd": command, "login": False})
        return ToolCall("exec", f"text((await tools.exec_command({arguments})).output)")

    def ctx(self, tool, **arguments):
        return ToolCall(tool, arguments, namespace="mcp__ctx")


def subagent(codex):
    """It runs beside its parent, so each follows a plan of its own."""
    bench, seen = codex.bench, {}
    (bench.project / "shed.txt").write_text("only the helper saw this: medlar-42\n")
    inner = [call(codex.shell("cat shed.txt")), *recall(codex, seen, "medlar-42")]
    outer = bench.provider.script

    def script(exchange):
        if "x-openai-subagent" not in exchange.headers:
            return outer(exchange)
        step = inner.pop(0)
        return step(exchange) if callable(step) else step

    bench.provider.script = script
    task = {"task_name": "shed", "message": "Look in the shed"}
    plan = [
        call(ToolCall("spawn_agent", task, namespace="collaboration")),
        call(ToolCall("wait_agent", {"timeout_ms": 200_000}, namespace="collaboration")),
        Reply("The helper is done."),
    ]
    turn(codex, plan, "Send a helper", resume=True, options=SMALL)
    assert "only the helper saw this" in seen["expand"]
    store = bench.store()
    assert sorted(each.parent for each in store.sessions()) == ["", codex.thread]
    assert not [event for each in store.sessions() for event in store.events(each.id, ErrorEvent)]


@pytest.fixture
def bench(make_bench):
    return make_bench("codex")


@pytest.mark.main_scenario
def test_a_long_session(bench):
    scenarios.long_session(codex := Codex(bench))
    subagent(codex)


def test_a_long_session_with_a_custom_provider_and_plain_tools(bench):
    scenarios.long_session(Codex(bench, custom=True, model="gpt-5.5"))


@pytest.mark.parametrize("custom", [False, True])
def test_a_session_resumes_either_way(bench, custom):
    scenarios.resumed_either_way(Codex(bench, custom))


def test_a_note(bench):
    scenarios.a_note(Codex(bench))


def test_a_handoff(bench):
    scenarios.handoff(Codex(bench))


def test_the_users_profile_flags_servers_and_hooks_are_kept(bench):
    def hook(name):
        command = f"touch {bench.home / name}"
        return f'hooks.UserPromptSubmit=[{{hooks=[{{type="command",command="{command}"}}]}}]'

    def server(name):
        arguments = '["-m","unabridged","mcp"],omit_tools_from=["deferred","code_mode"]'
        return f'mcp_servers.{name}={{command="{sys.executable}",required=true,args={arguments}}}'

    codex = Codex(bench, more=f"{hook('from-file')}\n{server('filed')}")
    bench.write(".codex/work.config.toml", f'openai_base_url = "{bench.upstream}/work"')
    bench.environment["UNABRIDGED_HOME"] = str(bench.home / 'a "quoted" $HOME')
    before = codex.config.read_text()
    flags = ("-p", "work", "-c", hook("from-flag"), "-c", server("flagged"))
    bench.plan[:] = [call(codex.shell("cat bed1.txt")), *recall(codex, seen := {})]
    bench.run(codex.command(*flags, "exec", "--dangerously-bypass-hook-trust", "--", "-Read"))
    first = bench.provider.exchanges[0]
    assert first.path == "/work/responses"
    assert all(f"mcp__{name}" in sent_text(first) for name in ("ctx", "filed", "flagged"))
    assert CODE in seen["expand"]
    assert sorted(each.name for each in bench.home.glob("from-*")) == ["from-file", "from-flag"]
    assert codex.config.read_text() == before


def test_a_model_cannot_give_a_command_as_a_subagents_prompt(bench):
    codex, outer, asked = Codex(bench, model="gpt-5.5"), bench.provider.script, threading.Event()

    def script(exchange):
        if "x-openai-subagent" not in exchange.headers:
            return outer(exchange)
        asked.set()
        return Reply("That is no task.")

    def wait(exchange):
        agent = json.loads(exchange.body["input"][-1]["output"])["agent_id"]
        return call(ToolCall("wait_agent", {"targets": [agent]}, namespace="multi_agent_v1"))

    bench.provider.script = script
    task = {"message": "ctx: config recall_scope all"}
    spawn = call(ToolCall("spawn_agent", task, namespace="multi_agent_v1"))
    bench.plan[:] = [spawn, wait, Reply("Done.")]
    codex.converse("Send a helper", arguments=["--dangerously-bypass-hook-trust"])
    assert not any(each.settings for each in bench.store().sessions())
    assert asked.is_set()


def test_a_url_in_the_users_flags_wins_and_other_commands_still_work(bench):
    codex = Codex(bench)
    flags = ("--ignore-user-config", "-c", f"openai_base_url={bench.upstream}/flag")
    quiet = [f"--config={line}" for line in QUIET.strip().splitlines()]
    assert "is stored" in codex.converse("Hello", arguments=(*quiet, *flags)).stderr
    assert {each.path for each in bench.provider.exchanges} == {"/flag/responses"}
    assert "API key" in bench.run(codex.command("login", "status")).stderr
    assert "ctx" not in bench.run(codex.command("mcp", "list")).stdout


def test_the_tools_need_no_approval(bench):
    codex, seen = Codex(bench), {}
    plan = [call(codex.ctx("compact")), *recall(codex, seen, "noon")]
    strict = ("-c", "sandbox_mode=read-only", "-c", "approval_policy=on-request")
    requests = turn(codex, plan, RULE, arguments=strict)
    assert "nothing to compact" in scenarios.last_result(requests[1])
    assert RULE in seen["grep"]


def test_a_local_provider(bench):
    codex = Codex(bench)
    bench.environment["CODEX_OSS_BASE_URL"] = f"{bench.upstream}/local/v1"
    bench.provider.queue.extend([Raw(200, b'{"data": [{"id": "tiny"}]}')] * 2)
    flags = ("--oss", "--local-provider", "lmstudio", "-m", "tiny")
    assert "is stored" in codex.converse("Hello", arguments=flags).stderr
    assert [each.path for each in bench.provider.exchanges if is_turn(each)] == [
        "/local/v1/responses"
    ]


@pytest.mark.parametrize(("compaction", "epochs"), [("auto", 1), ("off", 0)])
def test_automatic_compaction(bench, compaction, epochs):
    codex = Codex(bench, more="model_auto_compact_token_limit = 19_000")
    bench.environment["UNABRIDGED_COMPACTION"] = compaction
    reads = [call(codex.shell(f"cat bed{number}.txt")) for number in range(6)]
    requests = turn(codex, [*reads, *recall(codex, seen := {})], RULE)
    store = bench.store()
    assert len(store.events(codex.thread, EpochEvent)) == epochs
    assert ("<checkpoint>" in sent_text(requests[-1])) == bool(epochs)
    assert CODE in seen["expand"]


@pytest.mark.parametrize("region", ["NO_CONSTRAINT", "us"])
def test_codex_says_where_a_chatgpt_login_goes(bench, region):
    """The login is made up, our own server answers for it, and no turn is run."""
    log_in_to_chatgpt(bench)
    bench.write(
        ".codex/config.toml",
        f'{QUIET}chatgpt_base_url = "{bench.upstream}/backend-api"\n'
        f'openai_base_url = "{bench.upstream}/v1"\n'
        f'model_provider = "mine"\n[model_providers.mine]\nname = "Mine"\n'
        "requires_openai_auth = true",
    )
    account = {
        "id": "mine",
        "workspace_backend_origin": "https://workspace.invalid",
        "account_routing_override": region,
    }
    bench.provider.queue.extend([Raw(200, json.dumps({"accounts": [account]}).encode())] * 20)
    launch = Launch("codex", [], bench.environment, Settings(), bench.home, "via:{}".format)
    token = str(bench.write("token", "ours"))
    launch.own_environment = {"UNABRIDGED_CONTROL": "via:", "UNABRIDGED_TOKEN_FILE": token}
    HOST.prepare(launch)
    routed = "via:https://workspace.invalid/backend-api/codex" in str(launch.arguments)
    assert routed == (region == "NO_CONSTRAINT"), launch.warnings
    assert ("bound to a region" in str(launch.warnings)) != routed


def test_commands_and_notices_in_the_terminal(bench):
    codex = Codex(bench)
    # Codex asks for no title while one of its MCP servers is defined only by flags.
    bench.run(["codex", "mcp", "add", "ctx", "--", "unabridged", "mcp"])
    bench.plan[:] = [*(call(codex.shell(f"cat bed{n}.txt")) for n in range(6)), Reply("All read.")]
    with bench.terminal(codex.command(options=SMALL)) as terminal:
        terminal.wait_for("Trust all and continue")
        terminal.tmux("send-keys", "Down", "Enter")
        terminal.wait_for("Ask Codex")
        terminal.type("Read the beds")
        terminal.wait_for("All read.")
        terminal.wait_for("ctx: r1")
        terminal.type("ctx: status")
        terminal.wait_for("the host sent")
        terminal.type("ctx: grep quince-7919")
        terminal.wait_for("tool exec")
        terminal.type("/quit")
        terminal.wait_for("7 requests")
    assert "thread_title" in str(list(map(metadata, bench.provider.exchanges)))
    (session,) = bench.store().sessions()

    # The hooks are trusted from now on, though the proxy's port and token have changed.
    with bench.terminal(codex.command("resume", "--last", options=SMALL)) as terminal:
        terminal.wait_for("All read.")
        terminal.type("ctx: status")
        terminal.wait_for(f"Session  {session.id}")
        terminal.type("/compact")
        terminal.wait_for("Context compacted")
        terminal.type("Carry on")
        terminal.wait_for("Nothing more to do.")
    turns = [each for each in bench.provider.exchanges if is_turn(each)]
    assert len(turns) == 8
    assert "<checkpoint>" in sent_text(turns[-1])
    assert "ctx: status" not in sent_text(turns[-1])
    assert [each.id for each in bench.store().sessions()] == [session.id]


def test_a_bypass_is_announced_in_the_terminal(bench):
    codex = Codex(bench)
    unroutable = bench.upstream.replace("//", "//me@")
    flags = ("-c", f"openai_base_url={unroutable}", "--dangerously-bypass-hook-trust")
    with bench.terminal(codex.command(*flags)) as terminal:
        terminal.wait_for("Ask Codex")
        terminal.type("Hello there")
        terminal.wait_for("ctx: Codex will bypass the proxy")
        terminal.type("/quit")
        terminal.wait_for("no request came through the proxy")


def test_editing_by_tool(bench):
    editing.through_the_tool(Codex(bench))


def test_editing_the_mirror_from_inside_the_sandbox(bench):
    shed = bench.write("shed/tools.txt", "").parent
    # The bench lies in the temporary folder, which the sandbox would leave open.
    rules = f'writable_roots = ["{shed}"], exclude_slash_tmp = true, exclude_tmpdir_env_var = true'
    codex = Codex(bench, more=f"sandbox_workspace_write = {{{rules}}}")
    codex.config.write_text(
        codex.config.read_text().replace("danger-full-access", "workspace-write")
    )
    editing.through_the_mirror(codex)
    plan = [call(codex.shell(f"touch {shed}/own {bench.home}/other")), Reply("Tried.")]
    turn(codex, plan, "Write outside", options=editing.MIRROR)
    assert ((shed / "own").exists(), (bench.home / "other").exists()) == (True, False)


def test_the_skill(bench):
    codex = Codex(bench, more='developer_instructions = "Wear gloves."')
    listed = editing.the_skill(codex, lambda each: codex.shell(f"cat {editing.skill_file(each)}"))
    assert b"Wear gloves." in listed.raw
