"""The real Claude Code behind `unabridged run`."""

import json
import re
import sys
import threading

import pytest

from tests.hosts import editing, scenarios
from tests.hosts.bench import PATIENCE
from tests.hosts.scenarios import CODE, RULE, SMALL, call, last_result, recall, turn
from tests.support.host import sent_text
from tests.support.provider import Reply, ToolCall
from unabridged.actions.calls import tool_definitions

pytestmark = pytest.mark.hosts

SERVER = """
import json, sys
tools = [
    {"name": f"tool{n}", "description": "Does a thing. " * 50, "inputSchema": {"type": "object"}}
    for n in range(int(sys.argv[1]))
]
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shed", "version": "1"},
    },
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": "from the shed"}]},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


class Claude:
    signs_thinking = True

    def __init__(self, bench):
        self.bench, self.flags = bench, ["--allowedTools", "Bash"]
        bench.is_turn = lambda exchange: (
            bool(exchange.body.get("tools"))
            and not re.search("count.tokens", exchange.path)
            and exchange.headers.get("x-claude-code-request-class", "main") in ("main", "subagent")
            and "CRITICAL: Respond with TEXT ONLY" not in str(exchange.body["messages"][-2:])
        )
        bench.environment |= {
            "ANTHROPIC_BASE_URL": bench.upstream,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_TMPDIR": bench.environment["TMPDIR"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # Subagents would otherwise race their parent for the steps of the plan.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def converse(self, prompt, resume=False, options=(), direct=False):
        command = ["claude", *self.flags, "-p", *["--continue"] * resume, prompt]
        return self.bench.run(command if direct else self.bench.launcher(*command, options=options))

    def compact(self, options=(), direct=False):
        self.converse("/compact", True, options, direct)

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def ctx(self, tool, **arguments):
        return ToolCall(f"mcp__ctx__{tool}", arguments)

    def subagent(self, prompt):
        return ToolCall("Agent", {"description": "Look", "prompt": prompt})

    def terminal(self, *flags, options=SMALL):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(self.bench.project): {"hasTrustDialogAccepted": True}},
        }
        self.bench.write(".claude.json", json.dumps(state))
        flags = flags or ("--permission-mode", "manual")
        command = self.bench.launcher("claude", *self.flags, *flags, options=options)
        return self.bench.terminal(command)


def own_server(bench, name, tools):
    script = bench.write("server.py", SERVER)
    server = {"command": sys.executable, "args": [str(script), str(tools)]}
    return json.dumps({"mcpServers": {name: server}})


def base_url(bench, name):
    return {"ANTHROPIC_BASE_URL": f"{bench.upstream}/{name}"}


def loaded_tools(exchange):
    return {tool["name"] for tool in exchange.body["tools"] if not tool.get("defer_loading")}


@pytest.fixture
def claude(make_bench):
    return Claude(make_bench("claude"))


@pytest.mark.main_scenario
def test_long_session(claude):
    scenarios.long_session(claude)
    scenarios.nothing_to_import(claude.bench)


def test_resumed_either_way(claude):
    scenarios.resumed_either_way(claude)


def test_a_note(claude):
    scenarios.a_note(claude)


def test_handoff(claude):
    scenarios.handoff(claude)


def test_many_tools_stay_deferred_and_the_window_stays_large(claude):
    bench = claude.bench
    claude.flags = ["--allowedTools", "mcp__shed", "--output-format", "json"]
    claude.flags += ["--mcp-config", own_server(bench, "shed", 60)]
    (direct,) = turn(claude, [Reply("Hello.")], "Hello", direct=True)
    find = call(ToolCall("ToolSearch", {"query": "select:mcp__shed__tool7"}))
    plan = [find, call(ToolCall("mcp__shed__tool7", {})), Reply("Used.")]
    first, _, last = turn(claude, plan, "Use a tool")
    added = loaded_tools(first) - loaded_tools(direct)
    assert added == {f"mcp__ctx__{tool['name']}" for tool in tool_definitions()}
    assert not any("shed" in name for name in loaded_tools(first))
    assert "from the shed" in last_result(last)
    assert first.headers["anthropic-beta"] == direct.headers["anthropic-beta"]
    assert first.headers["x-claude-code-request-class"] == "main"
    (usage,) = json.loads(claude.converse("Hello").stdout)["modelUsage"].values()
    assert usage["contextWindow"] == 1_000_000


def test_the_users_own_settings_are_kept(claude):
    bench = claude.bench
    hook = {"hooks": [{"type": "command", "command": "echo the user has a hook"}]}
    bench.write(".claude/settings.json", json.dumps({"env": base_url(bench, "user")}))
    secret = bench.write("flag/private/key.txt", "nobody reads this")
    given = {
        "env": base_url(bench, "flag") | {"TOOL": "trowel"},
        "hooks": {"UserPromptSubmit": [hook]},
        "permissions": {"allow": ["Read"], "deny": ["Read(/private/**)"]},
    }
    settings = bench.write("flag/settings.json", json.dumps(given))
    claude.flags += ["--settings", str(settings), "--mcp-config", own_server(bench, "ctx", 1)]
    plan = [
        call(claude.shell("printenv TOOL")),
        call(ToolCall("Read", {"file_path": str(secret)})),
        call(ToolCall("mcp__unabridged_ctx__grep", {"query": "trowel"})),
        call(ToolCall("ToolSearch", {"query": "select:mcp__ctx__tool0"})),
        call(ToolCall("mcp__ctx__tool0", {})),
        Reply("Done."),
    ]
    first, shell, read, grep, _, theirs = turn(claude, plan, "Look around")
    assert first.path.startswith("/flag/v1/messages")
    assert "the user has a hook" in sent_text(first)
    assert "trowel" in last_result(shell)
    assert "denied" in last_result(read)
    assert re.search(r"m\d+ tool", last_result(grep))
    assert "permission" in last_result(theirs)
    assert json.loads(settings.read_text()) == given


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), "local"), (("--setting-sources", "user"), "user"), (("--restricted",), "state")],
)
def test_requests_go_where_they_went_without_us(claude, flags, expected):
    bench = claude.bench
    for name, path in {
        "state": ".claude.json",
        "user": ".claude/settings.json",
        "project": "../garden/bed/.claude/settings.json",
        "local": "../garden/.claude/settings.local.json",
    }.items():
        bench.write(path, json.dumps({"env": base_url(bench, name)}))
    bench.project /= "bed"
    claude.flags += flags
    for direct in (True, False):
        (request,) = turn(claude, [Reply("Hello.")], "Hello", direct=direct)
        assert request.path.startswith(f"/{expected}/v1/messages")
    assert len(bench.store().sessions()) == 1


@pytest.mark.parametrize(("setting", "compacts"), [("auto", True), ("off", False)])
def test_automatic_compaction(claude, setting, compacts):
    bench = claude.bench
    bench.environment["UNABRIDGED_COMPACTION"] = setting
    bench.provider.scale = 6
    claude.flags += ["--autocompact", "120000"]
    plan = [call(claude.shell(f"cat bed{number}.txt")) for number in range(4)]
    *_, last = turn(claude, [*plan, Reply("Read.")], RULE, options=("--budget", "900k"))
    kinds = {each.headers.get("x-claude-code-compaction") for each in bench.provider.exchanges}
    assert ("auto" in kinds) == compacts
    assert RULE in sent_text(last)


def test_a_subcommand_and_a_command_without_a_terminal(claude):
    bench = claude.bench
    done = bench.run(bench.launcher("claude", "mcp", "list"))
    assert "No MCP servers" in done.stdout
    assert "unabridged" not in done.stderr
    assert "checkpoint" in claude.converse("/ctx help").stdout
    assert not any(each.protocol for each in bench.provider.exchanges)


def test_a_model_cannot_give_a_command(claude):
    line = "config recall_scope all"
    skill = call(ToolCall("Skill", {"skill": "ctx", "args": line}))
    plan = [skill, call(claude.subagent(f"/ctx {line}")), Reply("That is no task."), Reply("Done.")]
    turn(claude, plan, "Look around")
    assert [each.settings for each in claude.bench.store().sessions()] == [{}, {}]


def test_commands_status_line_and_notices(claude):
    bench = claude.bench
    line = {"type": "command", "command": "echo my own line"}
    bench.write(".claude/settings.json", json.dumps({"statusLine": line}))
    with claude.terminal() as terminal:
        terminal.wait_for("my own line  ctx ready")
        terminal.type("/ct", enter=False)
        terminal.wait_for("Show and manage what the model is sent")
        terminal.tmux("send-keys", "-l", "x und")
        terminal.wait_for("Take back the last compaction")
        terminal.tmux("send-keys", "C-u")

        reads = [call(claude.shell(f"cat bed{number}.txt")) for number in range(6)]
        bench.plan[:] = [*reads, Reply("All read.")]
        terminal.type("Read the beds")
        for text in ("All read.", "unabridged: r1", " · r"):
            terminal.wait_for(text)
        terminal.type("/ctx grep quince-7919")
        terminal.wait_for(CODE)
        terminal.type("/ctx budget __much__")
        terminal.wait_for("not '__much__'")
        bench.plan[:] = [Reply("Still here.")]
        terminal.type("Still there")
        terminal.wait_for("Still here.")
        turns = [each for each in bench.provider.exchanges if each.protocol and bench.is_turn(each)]
        assert len(turns) == len(reads) + 2
        assert "<local-command-stdout>" not in sent_text(turns[-1])

        terminal.type("/clear")
        terminal.wait_for("ctx ready")
        bench.plan[:] = [
            call(claude.shell("echo medlar-42")),
            *recall(claude, seen := {}, "medlar"),
        ]
        terminal.type("Begin again")
        terminal.wait_for("Found it.")
        assert "medlar-42" in seen["expand"]
        assert len(bench.store().sessions()) == 2


def test_the_users_own_command_wins(claude):
    claude.bench.write(".claude/commands/ctx.md", "Count the quinces")
    (request,) = turn(claude, [Reply("Three.")], "/ctx")
    assert "Count the quinces" in sent_text(request)
    assert "checkpoint" in claude.converse("/unabridged help").stdout


# An older model gets the host's notes inside user messages and results, not as system messages.
@pytest.mark.parametrize("model", ["opus", "claude-sonnet-4-5"])
def test_side_requests_log_nothing_and_words_typed_mid_turn_are_kept(claude, model):
    bench, typed = claude.bench, threading.Event()
    claude.flags += ["--model", model]
    bench.environment["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "1"
    bench.plan[:] = [
        lambda _: typed.wait(PATIENCE) and call(claude.shell("cat bed1.txt")),
        Reply("One is read."),
        Reply("Still here."),
    ]
    with claude.terminal(options=()) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Read one bed")
        terminal.wait_for("ctx ~")
        terminal.type(RULE)
        terminal.wait_for("queued")
        typed.set()
        terminal.wait_for("One is read.")
        terminal.type("/btw what is a medlar")
        terminal.wait_for("Tend the garden")
        terminal.tmux("send-keys", "Escape")
        terminal.wait_for("manual mode on")
        terminal.type("/context")
        terminal.wait_for("Free space")
        terminal.type("Still there")
        terminal.wait_for("Still here.")
    store = bench.store()
    (session,) = store.sessions()
    log = store.log(session.id)
    assert log.branch(session.tip) == list(log.messages)
    assert [each.error for each in bench.provider.exchanges if each.error] == []
    ours = [sys.executable, "-m", "unabridged"]
    assert not json.loads(bench.run([*ours, "grep", "medlar", "--json"]).stdout)["hits"]
    checkpoint = bench.run([*ours, "checkpoint"]).stdout
    assert RULE in checkpoint
    quoted = set(re.findall(r'm\d+ user[^"\n]*"+([^"]*)', checkpoint))
    assert quoted - {RULE} == {"Read one bed", "Still there"}


def test_the_providers_permission_check_is_still_asked_for(claude):
    with claude.terminal("--permission-mode", "auto") as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Hello there")
        terminal.wait_for("Nothing more to do.")
    bench = claude.bench
    (request,) = [
        each for each in bench.provider.exchanges if each.protocol and bench.is_turn(each)
    ]
    assert request.body["safeguards"]
    assert "dangerous-tool-use" in request.headers["anthropic-beta"]


def test_editing_by_tool(claude):
    editing.through_the_tool(claude)


def test_only_the_mirrors_are_opened_to_the_model(claude):
    bench, claude.flags = claude.bench, ["--permission-mode", "manual"]
    diary = bench.write("diary.txt", "medlar-42")
    (bench.project / "bed.txt").write_text(CODE)

    def use(tool, path="", **more):
        return lambda each: call(
            ToolCall(tool, {"file_path": str(path or editing.mirror_path(each)), **more})
        )

    plan = [use("Read", bench.project / "bed.txt"), use("Read", limit=1)]
    plan += [
        use("Edit", old_string=f"\t{CODE}", new_string="\tx"),
        use("Read", diary),
        Reply("Ok."),
    ]
    odd = ("--mirror-dir", str(bench.home / "App Support (old), [1]"))
    requests = turn(claude, plan, "Look around", options=("--mode", "mirror", *odd))
    assert "[[LIVE_CONTEXT version" in last_result(requests[2])
    assert "[edited by the agent" in sent_text(requests[3])
    assert "medlar-42" not in sent_text(requests[4])


def test_the_skill(claude):
    load = ToolCall("Skill", {"skill": f"unabridged:{editing.SKILL}"})
    editing.the_skill(claude, lambda _: load)


def test_aliases_and_no_commands(claude):
    assert "fit, shrink" in claude.converse("/clm config gate", options=("--aliases",)).stdout
    assert "format" in claude.converse("/lossless-migrate", options=("--aliases",)).stdout
    assert "checkpoint" not in claude.converse("/ctx help", options=("--no-commands",)).stdout
