import json
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from base64 import b64encode

import pytest

from tests.hosts import aliases, editing, scenarios
from tests.hosts.bench import PATIENCE
from tests.hosts.scenarios import CODE, SMALL, call, recall, turn
from tests.support.host import sent_text
from tests.support.provider import Raw, Reply, ToolCall
from unabridged.store.events import EpochEvent

pytestmark = pytest.mark.hosts

CONFIG = ".config/opencode/opencode.json"
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
MODELS = {
    "anthropic": "anthropic/claude-sonnet-5-5",
    "responses": "openai/gpt-5.5",
    "chat": "local/demo-model",
}


class OpenCode:
    """A user with one provider from the environment, one built in, and one of their own."""

    def __init__(self, bench, version, registry):
        self.bench, self.version = bench, version
        bench.environment |= {
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_API_KEY": "dummy",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_SERVER_PASSWORD": "dummy",
            "ANTHROPIC_BASE_URL": f"{bench.upstream}/claude/v1",
            "npm_config_registry": registry,
        }
        self.providers = {}
        self.add_provider("openai")
        self.add_provider("local", "openai-compatible")
        if version == 2:
            self.add_provider("anthropic", path="claude")
        self.configure()

    def add_provider(self, name, package="", path=""):
        settings = {"baseURL": f"{self.bench.upstream}/{path or name}/v1", "apiKey": "dummy"}
        provider = self.providers[name] = {self.pick("options", "settings"): settings}
        if package:
            provider["models"] = {"demo-model": {"limit": {"context": 128000, "output": 8000}}}
            provider |= self.pick(
                {"npm": f"@ai-sdk/{package}"}, {"package": f"@opencode/ai/providers/{package}"}
            )

    def pick(self, one, two):
        return one if self.version == 1 else two

    def configure(self, model=MODELS["anthropic"], **more):
        self.model = model
        config = {"$schema": "https://opencode.ai/config.json", "model": model, "share": "disabled"}
        config |= {self.pick("provider", "providers"): self.providers} | more
        return self.bench.write(CONFIG, json.dumps(config))

    def command(self, *arguments, options=(), direct=False):
        if not direct:
            return self.bench.launcher("opencode", *arguments, options=options)
        alone = ["--standalone"] if self.version == 2 and arguments[0] == "run" else []
        return ["opencode", *arguments, *alone]

    def converse(self, prompt, resume=False, **how):
        # Word by word, since OpenCode puts quotes around an argument that has spaces.
        self.last = self.bench.run(self.command("run", *["-c"] * resume, *prompt.split(), **how))

    def compact(self, **how):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]

        def ask(path, body=None):
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}{path}",
                None if body is None else json.dumps(body).encode(),
                {
                    "Authorization": f"Basic {b64encode(b'opencode:dummy').decode()}",
                    "Content-Type": "application/json",
                },
            )
            with urllib.request.urlopen(request, timeout=PATIENCE) as response:
                return json.loads(response.read() or "null")

        exchanges = self.bench.provider.exchanges
        session, before = exchanges[-1].headers["x-opencode-session-id"], len(exchanges)
        command = self.command("serve", "--port", str(port), **how)
        with self.bench.spawn(command, stdout=subprocess.PIPE) as server:
            next(line for line in server.stdout if "listening" in line)
            if self.version == 1:
                provider, model = self.model.split("/")
                ask(f"/session/{session}/summarize", {"providerID": provider, "modelID": model})
            else:
                ask(f"/api/session/{session}/compact", {})
                ask(f"/api/experimental/session/{session}/wait", {})
        self.summary_requests = len(exchanges) - before

    def add_plugin(self, name):
        """A plugin of the user's that puts its name in a header."""
        mark = f'{{ headers["x-{name}"] = "yes" }}'
        self.bench.write(f"{name}/package.json", '{"type": "module", "main": "index.js"}')
        hooks = self.pick(
            f'server: async () => ({{"chat.headers": async (_, {{headers}}) => {mark} }})',
            f'async setup(c) {{ await c.session.hook("model.request", ({{headers}}) => {mark}) }}',
        )
        path = self.bench.write(f"{name}/index.js", f'export default {{id: "{name}", {hooks}}}')
        return {self.pick("plugin", "plugins"): [str(self.pick(path, path.parent))]}

    def shell(self, command):
        return ToolCall(self.pick("bash", "shell"), {"command": command})

    def ctx(self, tool, **arguments):
        return ToolCall(f"ctx_{tool}", arguments)

    def subagent(self, prompt):
        tool, key = self.pick(("task", "subagent_type"), ("subagent", "agent"))
        return ToolCall(tool, {"description": "Look", "prompt": prompt, key: "explore"})


@pytest.fixture(params=[1, 2], ids=["opencode1", "opencode2"])
def driver(request, make_bench):
    bench = make_bench(f"opencode{request.param}")
    # OpenCode 2 asks for its summary with the tools of a turn.
    bench.is_turn = lambda exchange: (
        bool(exchange.body.get("tools")) and b"You MUST summarize" not in exchange.raw
    )
    # Bound but not listening: npm's registry as it is to a user who is offline.
    with socket.socket() as registry:
        registry.bind(("127.0.0.1", 0))
        yield OpenCode(bench, request.param, f"http://127.0.0.1:{registry.getsockname()[1]}")


@pytest.mark.main_scenario
def test_a_long_session(driver):
    scenarios.long_session(driver)
    assert driver.summary_requests == driver.pick(1, 0)


def test_a_session_is_resumed_with_or_without_the_launcher(driver):
    scenarios.resumed_either_way(driver)


def test_a_note(driver):
    scenarios.a_note(driver)


def test_handoff(driver):
    scenarios.handoff(driver)


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_the_other_protocols(driver, protocol):
    bench, seen = driver.bench, {}
    if driver.version == 2:
        driver.providers["openai"]["settings"]["transport"] = "websocket"
    driver.configure(MODELS[protocol])
    reads = [call(driver.shell(f"cat bed{number}.txt")) for number in range(7)]
    requests = turn(driver, [*reads, *recall(driver, seen)], "Read the beds", options=SMALL)
    assert "<checkpoint>" in sent_text(requests[-1])
    assert CODE in seen["expand"]
    path = {"chat": "/local/v1/chat/completions", "responses": "/openai/v1/responses"}[protocol]
    assert {(each.method, each.path) for each in bench.provider.exchanges} == {("POST", path)}
    assert f"{len(requests)} requests" in driver.last.stderr


@pytest.mark.parametrize("scenario", [scenarios.long_session, scenarios.resumed_either_way])
def test_gemini_with_an_api_key(driver, scenario):
    driver.add_provider("google")
    driver.configure("google/gemini-2.5-pro")
    scenario(driver)
    assert {each.protocol for each in driver.bench.provider.exchanges} == {"gemini"}


def test_the_users_own_configuration_is_kept(driver):
    bench = driver.bench
    server = {"type": "local", "command": [sys.executable, "-m", "unabridged", "mcp"]}
    mcp = driver.pick({"mine": server}, {"servers": {"mine": server | {"codemode": False}}})
    denied = driver.pick(
        {"permission": {"ctx_compact": "deny"}},
        {"permissions": [{"action": "ctx_compact", "resource": "*", "effect": "deny"}]},
    )
    file = driver.configure(mcp=mcp, **denied, **driver.add_plugin("filed"))
    written = file.read_text()
    inline = json.dumps(driver.add_plugin("inline") | {"model": MODELS["chat"]})
    bench.environment["OPENCODE_CONFIG_CONTENT"] = f"// mine\n{inline[:-1]},}}"
    # OpenCode 2 does not wait for MCP servers.
    wait = call(driver.shell("sleep 5; echo retries=$npm_config_fetch_retries."))
    _, request = turn(driver, [wait, Reply("Done.")], "Hello")
    tools = {tool["function"]["name"]: tool["function"] for tool in request.body["tools"]}
    assert {"mine_grep", "ctx_grep", "ctx_describe", "ctx_expand"} <= tools.keys()
    assert "ctx_compact" not in tools
    assert tools["ctx_expand"]["parameters"]["required"] == ["address"]
    assert {"x-filed", "x-inline"} <= request.headers.keys()
    assert "retries=." in scenarios.last_result(request)
    assert file.read_text() == written
    assert "2 requests" in driver.last.stderr


@pytest.mark.parametrize("login", ["google-account", "vertex", "aws"])
def test_what_cannot_be_proxied_goes_direct_with_a_notice(driver, login):
    bench, reason = driver.bench, "the proxy does not take"
    package = {"google-account": "google", "vertex": "google-vertex", "aws": "amazon-bedrock"}
    driver.add_provider("other", package[login])
    settings = driver.providers["other"][driver.pick("options", "settings")]
    if login == "google-account":
        settings |= {"apiKey": "", "headers": {"Authorization": "Bearer dummy"}}
    elif login == "vertex":
        settings["baseURL"] += "/publishers/google"
        settings["project"] = "garden"
    else:
        reason = "they are signed"
        del settings["apiKey"]
        bench.environment |= {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    driver.configure("other/demo-model")
    bench.provider.queue.extend([Raw(400, b'{"error": {"message": "no"}}')] * 4)
    with bench.spawn(driver.command("run", "Hello"), **PIPES) as host:
        _, errors = host.communicate(timeout=PATIENCE)
    assert errors.count(f"are not managed or stored: {reason}") == 1, errors
    assert "no request came through the proxy" in errors
    assert bench.provider.exchanges[0].path.startswith("/other/v1/")


@pytest.mark.parametrize("setting", ["auto", "on", "off"])
def test_the_hosts_automatic_compaction(driver, setting):
    bench = driver.bench
    bench.environment["UNABRIDGED_COMPACTION"] = setting
    driver.configure(MODELS["chat"])

    def fill_the_window(exchange):
        exchange.tokens = 125_000
        return call(driver.shell("cat bed2.txt"))

    plan = [call(driver.shell("cat bed1.txt")), fill_the_window, Reply("Read.")]
    requests = turn(driver, plan, "Read two beds")
    (session,) = bench.store().sessions()
    assert len(bench.store().events(session.id, EpochEvent)) == (setting != "off")
    # One more is for the title.
    summaries = len(bench.provider.exchanges) - len(requests) - 1
    assert bool(summaries) == (setting in driver.pick(("auto", "on"), ("on",)))
    assert "Read two beds" in sent_text(requests[-1])


def test_two_launches_at_once(driver):
    bench, both = driver.bench, threading.Barrier(2, timeout=PATIENCE / 2)
    arrived = threading.Event()

    def meet(exchange):
        arrived.set()
        both.wait()
        return Reply("Met.")

    bench.plan[:] = [meet, meet]
    with bench.spawn(driver.command("run", "First"), **PIPES) as first:
        assert arrived.wait(PATIENCE)
        driver.converse("Second")
        _, errors = first.communicate(timeout=PATIENCE)
    assert "1 request," in errors
    assert "1 request," in driver.last.stderr
    assert len(bench.store().sessions()) == 2


def close_dialog(terminal):
    terminal.tmux("send-keys", "Escape")
    wait_until_gone(terminal, "  esc")


def wait_until_gone(terminal, text):
    deadline = time.monotonic() + PATIENCE / 2
    while text in (screen := terminal.screen()):
        assert time.monotonic() < deadline, screen
        time.sleep(0.2)
    return screen


def test_commands_and_status_line_in_the_terminal(driver):
    bench = driver.bench
    bench.plan[:] = [call(driver.shell("seq -f 'row %g.' 40")), Reply("Counted.")]
    with bench.terminal(driver.command(options=SMALL)) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Count the rows")
        terminal.wait_for("the system prompt and tools take")
        terminal.wait_for("Counted.")
        assert re.search(r"ctx ~?[\d.]+k / \d+k", wait_until_gone(terminal, "esc interrupt"))
        requests = len(bench.provider.exchanges)

        terminal.type("/ctx status")
        terminal.wait_for("profile balanced")
        close_dialog(terminal)

        terminal.type("/ctxexpan", enter=False)
        terminal.wait_for("Read a message in full")
        terminal.tmux("send-keys", "Tab")
        wait_until_gone(terminal, "Read a message in full")
        terminal.type("m3")
        terminal.wait_for("row 20.")
        terminal.tmux("send-keys", "NPage")
        terminal.wait_for("row 29.")
        assert "ctx expand m3" in terminal.screen()
        close_dialog(terminal)

        terminal.type("/ctx grep `ls` $HOME <b>")
        assert "  ctx grep `ls` $HOME <b>" in terminal.wait_for("  esc")
        close_dialog(terminal)

        terminal.type("/ctx budget lots")
        terminal.wait_for("64k")
        assert len(bench.provider.exchanges) == requests


def test_the_users_own_ctx_command_and_terminal_plugin_are_kept(driver):
    bench = driver.bench
    bench.write(".config/opencode/commands/ctx.md", "My own command about $ARGUMENTS")
    bench.write(
        "mine/tui.js",
        'export default {id: "mine", tui: async (api) => '
        'api.ui.toast({message: "My plugin", duration: 1e6})}',
    )
    own = bench.write("mine/tui.json", '{"plugin": ["./tui.js"]}')
    bench.environment["OPENCODE_TUI_CONFIG"] = str(own)
    bench.plan[:] = [Reply("Yours ran.")]
    with bench.terminal(driver.command()) as terminal:
        terminal.wait_for("ctx ready")
        terminal.wait_for(driver.pick("My plugin", ""))
        terminal.type("/unabr", enter=False)
        terminal.wait_for("/unabridged grep")
        terminal.tmux("send-keys", "C-u")
        # Keys that arrive together with it are cleared too.
        terminal.wait_for("Ask anything")
        terminal.type("/ctx beds")
        terminal.wait_for("Yours ran.")
        assert any(b"My own command about beds" in each.raw for each in bench.provider.exchanges)
        terminal.type("/unabridged status")
        terminal.wait_for("profile balanced")


def test_editing_the_mirror(driver):
    editing.through_the_mirror(driver)


def test_editing_by_tool(driver):
    editing.through_the_tool(driver)


def test_only_the_mirrors_are_opened_to_the_model(driver):
    driver.configure(
        **driver.pick(
            {"permission": {"external_directory": "deny"}},
            {"permissions": [{"action": "external_directory", "resource": "*", "effect": "deny"}]},
        )
    )
    diary = driver.bench.write("diary.txt", "medlar-42")

    def read(path):
        return call(ToolCall("read", {driver.pick("filePath", "path"): str(path)}))

    plan = [lambda each: read(editing.mirror_path(each)), read(diary), Reply("Done.")]
    _, mirror, other = turn(driver, plan, "Look around", options=editing.MIRROR)
    assert "[[LIVE_CONTEXT version" in scenarios.last_result(mirror)
    assert "medlar-42" not in sent_text(other)


def test_the_skill(driver):
    own = driver.bench.write("own/prune/SKILL.md", "---\nname: prune\ndescription: Cut back\n---")
    folders = [str(own.parents[1])]
    driver.configure(skills=driver.pick({"paths": folders}, folders))
    load = ToolCall("skill", {driver.pick("name", "id"): editing.SKILL})
    assert b"Cut back" in editing.the_skill(driver, lambda _: load).raw


def test_the_old_plugins_commands(driver):
    aliases.type_them(driver, close_dialog)


def test_one_session_can_switch_off_opencode_1s_compaction(driver):
    if driver.version == 2:
        pytest.skip("it reads the setting only at its start")
    bench = driver.bench
    driver.providers["local"]["models"]["demo-model"]["limit"] = {"context": 14000, "output": 1000}
    driver.configure(MODELS["chat"])

    def has_compacted():
        return bool(bench.store().events(bench.store().sessions()[0].id, EpochEvent))

    options = ("--aliases", "--mode", "record")
    with bench.terminal(driver.command(options=options)) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Hello.")
        terminal.wait_for("Nothing more to do.")
        for setting, plan in (("off", aliases.reading(driver)), ("auto", [Reply("Still here.")])):
            terminal.type(f"/clm config compaction {setting}")
            terminal.wait_for("Saved in")
            close_dialog(terminal)
            bench.plan[:] = plan
            terminal.type(f"Go on, {setting}.")
            terminal.wait_for(plan[-1].text)
            assert has_compacted() == (setting == "auto")


def test_aliases_and_no_commands(driver):
    bench = driver.bench
    with bench.terminal(driver.command(options=("--aliases",))) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("/clm config gate")
        terminal.wait_for("gate  default  fit")
        close_dialog(terminal)
        terminal.type("/lossless-migrate --apply")
        terminal.wait_for("format")
    assert not bench.provider.exchanges
    bench.plan[:] = [Reply("It came to me.")]
    with bench.terminal(driver.command(options=("--no-commands",))) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("/ctx status")
        terminal.wait_for("It came to me.")
