"""Real hosts, pointed by hand at the service and at its MCP route."""

import json
from contextlib import contextmanager

import pytest

from tests.hosts.scenarios import CODE, call, recall, turn
from tests.hosts.test_claude_code import Claude
from tests.hosts.test_codex import Codex
from unabridged.service import Service, set_up, take_down

pytestmark = pytest.mark.hosts


@contextmanager
def served(bench, home):
    """The host's driver then takes the service for its provider."""
    set_up(service := Service.here())
    try:
        (home / "config.toml").write_text('summarizer = "none"')
        bench.upstream = service.route(bench.upstream)
        yield f"{service.control_url}/mcp", f"Bearer {service.token}"
    finally:
        take_down(service)


def recalls(driver):
    plan = [call(driver.shell("cat bed1.txt")), *recall(driver, seen := {})]
    turn(driver, plan, "Read a bed.", direct=True)
    return CODE in seen["expand"]


def test_claude_code_recalls_over_http(make_bench, home):
    with served(bench := make_bench("claude"), home) as (url, token):
        server = {"type": "http", "url": url, "headers": {"Authorization": token}}
        config = bench.write("mcp.json", json.dumps({"mcpServers": {"ctx": server}}))
        claude = Claude(bench)
        claude.flags += ["mcp__ctx", "--mcp-config", str(config)]
        assert recalls(claude)


def test_codex_recalls_over_http(make_bench, home):
    with served(bench := make_bench("codex"), home) as (url, token):
        server = f'url = "{url}", http_headers.Authorization = "{token}", required = true'
        shown = 'omit_tools_from = ["deferred", "code_mode"]'
        assert recalls(Codex(bench, more=f"mcp_servers.ctx = {{{server}, {shown}}}"))
