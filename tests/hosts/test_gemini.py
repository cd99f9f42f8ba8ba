"""The real Gemini CLI, started by `unabridged run`."""

import json
import time

import pytest

from tests.hosts import scenarios
from tests.hosts.scenarios import CODE, call, recall, turn
from tests.support.host import prose, sent_text
from tests.support.provider import Reply, ToolCall

pytestmark = pytest.mark.hosts

SNAPSHOT = "<state_snapshot>\n<overall_goal>Tend the garden.</overall_goal>\n</state_snapshot>"


class Gemini:
    def __init__(self, bench):
        self.bench = bench
        bench.environment |= {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        bench.write(".gemini/.env", f"GOOGLE_GEMINI_BASE_URL={bench.upstream}\n")
        self.settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-pro"},
            "tools": {"allowed": ["run_shell_command", "invoke_agent"]},
        }
        self.configure()
        follow = bench.provider.script
        bench.provider.script = lambda exchange: (
            Reply(SNAPSHOT) if b"distilling chat history" in exchange.raw else follow(exchange)
        )
        bench.is_turn = lambda exchange: b'"functionDeclarations":[{' in exchange.raw

    def configure(self, **settings):
        self.settings |= settings
        self.bench.write(".gemini/settings.json", json.dumps(self.settings))

    def command(self, *arguments, options=(), direct=False):
        command = ["gemini", *arguments]
        return command if direct else self.bench.launcher(*command, options=options)

    def converse(self, prompt, resume=False, **how):
        self.last = self.bench.run(self.command("-p", prompt, *["--resume=latest"] * resume, **how))

    def compact(self, **how):
        """Only its terminal interface has the command."""
        before = len(self.bench.provider.exchanges)
        with self.bench.terminal(self.command("--resume=latest", **how)) as terminal:
            terminal.wait_for("✦")
            # It shows the history a moment before it has handed it to its client.
            time.sleep(3)
            terminal.type("/compress")
            terminal.wait_for("compressed from")
            terminal.type("/quit")
            is_launched = not (how.get("direct") or self.bench.plain_names)
            terminal.wait_for("unabridged: " if is_launched else "To resume this session")
        assert not any(each.error for each in self.bench.provider.exchanges[before:])

    def shell(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def ctx(self, tool, **arguments):
        return ToolCall(f"mcp_ctx_{tool}", arguments)


@pytest.fixture
def gemini(make_bench):
    return Gemini(make_bench("gemini"))


@pytest.mark.main_scenario
def test_a_long_session(gemini):
    scenarios.long_session(gemini)
    # A subagent here ends by a call, so the shared scenario does not fit it.
    bench, seen = gemini.bench, {}
    (bench.project / "shed.txt").write_text("only the helper saw this: medlar-42\n")
    *looking, _ = recall(gemini, seen, "medlar-42")
    plan = [
        call(ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": "Look in the shed"})),
        call(gemini.shell("cat shed.txt")),
        *looking,
        call(ToolCall("complete_task", {"result": {"response": "Seen."}})),
        Reply("The helper is done."),
    ]
    requests = turn(gemini, plan, "Send a helper", resume=True, options=scenarios.SMALL)
    assert "only the helper saw this" in scenarios.last_result(requests[-2])
    helper, parent = sorted(bench.store().sessions(), key=lambda session: not session.parent)
    assert helper.parent == parent.id
    scenarios.nothing_to_import(bench)
    assert not [*(bench.home / ".gemini").rglob("*unabridged*")]


def test_resumed_with_and_without_the_launcher(gemini):
    scenarios.resumed_either_way(gemini)


def test_a_handoff(gemini):
    scenarios.handoff(gemini)


def test_on_vertex(gemini):
    bench = gemini.bench
    gemini.configure(security={"auth": {"selectedType": "vertex-ai"}})
    bench.environment |= {"GOOGLE_API_KEY": "dummy", "GOOGLE_VERTEX_BASE_URL": bench.upstream}
    (request,) = turn(gemini, [Reply("Hello.")], "Hello")
    assert "/publishers/google/models/" in request.path
    assert [session.tip for session in bench.store().sessions()] == [2]


def test_commands_with_only_a_key_and_the_model_left_to_the_cli(gemini):
    """The CLI then asks another model which one to use, and sends it part of the history."""
    gemini.configure(security={}, model={})
    choice = Reply('{"complexity_reasoning": "Easy.", "complexity_score": 1}')
    follow = gemini.bench.provider.script
    gemini.bench.provider.script = lambda e: follow(e) if gemini.bench.is_turn(e) else choice
    turn(gemini, [call(gemini.shell("cat bed1.txt")), Reply("Read.")], "Read one bed")
    turn(gemini, [Reply("Yes.")], "Anything else", resume=True)
    (session,) = gemini.bench.store().sessions()
    assert len(gemini.bench.store().log(session.id).messages) == 6
    assert turn(gemini, [], "ctx: grep quince-7919", resume=True) == []
    assert CODE in gemini.last.stdout + gemini.last.stderr


def test_results_that_the_cli_masks_stay_whole_in_the_log(gemini):
    bench, seen = gemini.bench, {}
    for number in range(12):
        text = f"{prose(6500, f'field {number}')}\nfield code: sloe-{number}x\n{prose(300)}"
        (bench.project / f"field{number}.txt").write_text(text)
    reads = [call(gemini.shell(f"cat field{number}.txt")) for number in range(12)]
    requests = turn(gemini, [*reads, *recall(gemini, seen, "sloe-0x")], "Read every field")
    assert "sloe-0x" not in sent_text(requests[12])
    assert "field code: sloe-0x" in seen["grep"]
    (session,) = bench.store().sessions()
    log = bench.store().log(session.id)
    assert len(log.branch(session.tip)) == len(log.messages)
    assert len(log.bodies[3]) > 1
