import json
import subprocess

import pytest

from tests.hosts import aliases, editing, scenarios
from tests.hosts.scenarios import SMALL, call, turn
from tests.support.host import sent_text
from tests.support.provider import Reply, ToolCall

pytestmark = pytest.mark.hosts

MODELS = {
    "anthropic": "anthropic/claude-sonnet-5-5",
    "responses": "openai/gpt-5.5",
    "chat": "local/demo",
    "gemini": "google/gemini-2.5-pro",
    "vertex": "google-vertex/gemini-2.5-pro",
}


class Pi:
    def __init__(self, bench, protocol="anthropic"):
        self.bench, self.model = bench, MODELS[protocol]
        bench.environment |= {
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
            "PI_SKIP_VERSION_CHECK": "1",
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_API_KEY": "dummy",
        }
        url = f"{bench.upstream}/v1"
        local = {
            "baseUrl": url,
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [{"id": "demo"}],
        }
        providers = {
            "anthropic": {"baseUrl": bench.upstream},
            "openai": {"baseUrl": url},
            "local": local,
            "google": {"baseUrl": f"{bench.upstream}/v1beta", "apiKey": "dummy"},
            "google-vertex": {"baseUrl": url, "apiKey": "dummy"},
        }
        bench.write(".pi/agent/models.json", json.dumps({"providers": providers}))
        bench.write(".pi/agent/settings.json", json.dumps({"compaction": {"keepRecentTokens": 5}}))

    def command(self, *arguments, options=(), direct=False):
        command = ["pi", "--model", self.model, *arguments]
        return command if direct else self.bench.launcher(*command, options=options)

    def converse(self, prompt, resume=False, **how):
        return self.bench.run(self.command("-p", *["-c"] * resume, prompt, **how))

    def compact(self, **how):
        command = self.command("--mode", "rpc", "-c", **how)
        with self.bench.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pi:
            print('{"type": "compact"}', file=pi.stdin, flush=True)
            events = (json.loads(line) for line in pi.stdout)
            answer = next(event for event in events if event.get("command") == "compact")
        assert answer["success"], answer

    def shell(self, command):
        return ToolCall("bash", {"command": command})

    def ctx(self, tool, **arguments):
        return ToolCall(f"ctx_{tool}", arguments)


@pytest.fixture
def pi(make_bench):
    return Pi(make_bench("pi"))


@pytest.mark.main_scenario
def test_a_long_session(pi):
    scenarios.long_session(pi)
    # Our checkpoint was the summary, so no request asked for one.
    assert all(pi.bench.is_turn(each) for each in pi.bench.provider.exchanges)
    assert sent_text(pi.bench.provider.exchanges[-1]).count("<checkpoint>") == 1


@pytest.mark.parametrize("protocol", ["chat", "responses", "gemini"])
def test_a_long_session_in_the_other_protocols(make_bench, protocol):
    scenarios.long_session(Pi(make_bench("pi"), protocol))


def test_vertex_goes_direct_with_a_notice(make_bench):
    pi = Pi(make_bench("pi"), "vertex")
    errors = pi.converse("Hello").stderr
    assert "requests to google-vertex go around the proxy" in errors
    assert "no request came through the proxy" in errors
    assert "/publishers/google/" in pi.bench.provider.exchanges[0].path


@pytest.mark.parametrize("protocol", ["anthropic", "gemini"])
def test_a_session_resumes_with_and_without_the_launcher(make_bench, protocol):
    scenarios.resumed_either_way(Pi(make_bench("pi"), protocol))


def test_a_note(pi):
    scenarios.a_note(pi)


def test_handoff(pi):
    scenarios.handoff(pi)


def test_with_compaction_on_the_host_writes_its_own_summary(pi):
    turn(pi, [call(pi.shell("cat bed1.txt")), Reply("Read.")], scenarios.RULE)
    turn(pi, [Reply("Yes.")], "Anything else", resume=True)
    pi.compact(options=("--compaction", "on"))
    (request,) = turn(pi, [Reply("Fine.")], "Carry on", resume=True)
    assert "Tend the garden." in sent_text(request)
    assert scenarios.RULE in sent_text(request)


def test_commands_and_the_status_line_in_the_terminal(pi):
    bench = pi.bench
    bench.plan[:] = [*(call(pi.shell(f"cat bed{n}.txt")) for n in range(6)), Reply("All read.")]
    with bench.terminal(pi.command(options=SMALL)) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Read the beds")
        terminal.wait_for("All read.")
        terminal.wait_for(" · r")
        requests = len(bench.provider.exchanges)
        terminal.type("/ctx gr", enter=False)
        terminal.wait_for("Search what was said")
        terminal.type("ep quince-7919")
        terminal.wait_for("tool bash (in s")
        terminal.type("/ctx status")
        terminal.wait_for("the host sent")
        assert len(bench.provider.exchanges) == requests
        terminal.tmux("send-keys", "C-d")
        terminal.wait_for("fewer)")


def test_the_users_own_command_of_the_same_name_wins(pi):
    handler = '{handler: async () => console.error("mine")}'
    own = f'export default (pi) => pi.registerCommand("ctx", {handler})'
    pi.bench.write(".pi/agent/extensions/own.js", own)
    assert "mine" in pi.converse("/ctx").stderr
    assert "nothing is stored" in pi.converse("/unabridged status").stderr


def test_editing_the_mirror(pi):
    editing.through_the_mirror(pi)


def test_editing_by_tool(pi):
    editing.through_the_tool(pi)


def test_the_skill(pi):
    editing.the_skill(pi, lambda each: ToolCall("read", {"path": editing.skill_file(each)}))


def test_the_old_plugins_commands(pi):
    aliases.type_them(pi)


def test_aliases_and_no_commands(pi):
    bench = pi.bench
    with bench.terminal(pi.command(options=("--aliases",))) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("/clm config gate")
        terminal.wait_for("gate  default  fit")
        terminal.type("/lossless-migrate --apply")
        terminal.wait_for("format")
    assert not bench.provider.exchanges
    (request,) = turn(pi, [Reply("What?")], "/ctx status", options=("--no-commands",))
    assert "/ctx status" in sent_text(request)
