"""Real hosts, pointed at a gateway and at its tools as docs/gateway.md says."""

import json
from contextlib import closing

import pytest

from tests.hosts.test_claude_code import Claude
from tests.hosts.test_codex import Codex
from tests.hosts.test_gemini import Gemini
from tests.hosts.test_http_tools import recalls
from tests.hosts.test_opencode import OpenCode
from tests.hosts.test_pi import Pi
from tests.support.gateway import Gateway
from tests.support.provider import ToolCall

pytestmark = pytest.mark.hosts


def claude(bench, tools, headers):
    driver = Claude(bench)
    bench.environment["ANTHROPIC_CUSTOM_HEADERS"] = "X-Unabridged-Token: {}".format(
        *headers.values()
    )
    add = ["claude", "mcp", "add", "--scope", "user", "--transport", "http", "ctx", tools]
    bench.run([*add, "--header", bench.environment["ANTHROPIC_CUSTOM_HEADERS"]])
    bench.environment["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = "1"
    driver.flags.append("mcp__ctx")
    return driver


def codex(bench, tools, headers):
    token = 'http_headers.X-Unabridged-Token = "{}"'.format(*headers.values())
    shown = 'omit_tools_from = ["deferred", "code_mode"]'
    more = f'mcp_servers.ctx = {{url = "{tools}", {token}, required = true, {shown}}}'
    driver = Codex(bench, custom=True, more=more)
    text = driver.config.read_text().replace('/gateway", env_key', f'/v1", {token}, env_key')
    driver.config.write_text(text)
    return driver


def gemini(bench, tools, headers):
    driver = Gemini(bench)
    bench.environment["GEMINI_CLI_CUSTOM_HEADERS"] = "X-Unabridged-Token: {}".format(
        *headers.values()
    )
    driver.configure(mcpServers={"ctx": {"httpUrl": tools, "headers": headers, "trust": True}})
    return driver


def opencode1(bench, tools, headers):
    driver = OpenCode(bench, 1, "http://127.0.0.1:9")
    driver.providers = {
        "anthropic": {"options": {"baseURL": f"{bench.upstream}/v1", "headers": headers}}
    }
    driver.configure(mcp={"ctx": {"type": "remote", "url": tools, "headers": headers}})
    return driver


def opencode2(bench, tools, headers):
    driver = OpenCode(bench, 2, "http://127.0.0.1:9")
    driver.providers["anthropic"] = {
        "settings": {"baseURL": f"{bench.upstream}/v1"},
        "headers": headers,
    }
    server = {"type": "remote", "url": tools, "headers": headers, "codemode": False}
    driver.configure(mcp={"servers": {"ctx": server}})
    return driver


def pi(bench, tools, headers):
    driver = Pi(bench)
    providers = {"anthropic": {"baseUrl": bench.upstream, "headers": headers}}
    bench.write(".pi/agent/models.json", json.dumps({"providers": providers}))
    server = {"url": tools, "headers": headers, "exposure": "direct"}
    bench.write(".pi/agent/mcp.json", json.dumps({"mcpServers": {"ctx": server}}))
    driver.ctx = lambda tool, **arguments: ToolCall(f"mcp__ctx__{tool}", arguments)
    return driver


@pytest.mark.parametrize("point", [claude, codex, gemini, opencode1, opencode2, pi])
def test_a_host_recalls_through_a_gateway(make_bench, point):
    bench = make_bench(point.__name__)
    with closing(Gateway(bench.provider, replicas=2, real_time=True)) as gateway:
        ann, (for_turns, for_tools) = gateway.user("ann"), gateway.replicas
        bench.upstream = for_turns.url
        assert recalls(point(bench, f"{for_tools.url}/_unabridged/mcp", ann.headers))
        assert ann.store.sessions()[0].project == str(bench.project)
