import json
import socket
import subprocess
import urllib.request
from base64 import b64encode

import pytest

from tests.hosts import scenarios
from tests.hosts.bench import PATIENCE
from tests.support.provider import ToolCall

pytestmark = pytest.mark.hosts

CONFIG = ".config/opencode/opencode.json"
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

    def shell(self, command):
        return ToolCall(self.pick("bash", "shell"), {"command": command})

    def ctx(self, tool, **arguments):
        return ToolCall(f"ctx_{tool}", arguments)

    def subagent(self, prompt):
        tool, key = self.pick(("task", "subagent_type"), ("subagent", "agent"))
        return ToolCall(tool, {"description": "Look", "prompt": prompt, key: "general"})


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


def test_handoff(driver):
    scenarios.handoff(driver)
