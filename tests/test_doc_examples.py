"""The examples in the docs, run against a live session."""

import json
import re
import shlex
from pathlib import Path

import pytest

from examples.synthetic_session import session
from tests.support.provider import Reply
from tests.support.rig import cli
from unabridged.cli import main
from unabridged.config import load_config, user_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need a host, a provider or a terminal. Their own tests start them; here they are parsed.
ONLY_PARSED = ("run", "serve", "mcp", "ask", "install", "uninstall")
FILES = {
    "opencode.json": '{"plugin": [["opencode-clm", {"gate": "shrink"}]]}',
    "settings.json": '{"smartCompact": {"profile": "light"}}',
    "FILE": '[{"role": "user", "content": "Sow."}, {"role": "assistant", "content": "Sown."}]',
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("unabridged "):
            line = re.sub(r"\[(--[^]]*)]", r"\1", line).replace("~/.pi/agent/", "")
            words = shlex.split(line, comments=True)[1:]
            yield [{"ID": "work", "OUT": "out.html"}.get(word, word) for word in words]


@pages_with("sh")
def test_the_commands_run(user, start, page):
    host = None
    for name, text in FILES.items():
        Path(name).write_text(text)
    for name, *arguments in commands(page):
        if name in ONLY_PARSED:
            assert main.get_command(None, name).make_context(name, arguments).params
            continue
        if not host:
            host = start(budget="64k").host().say("Keep the schema.")
            for _ in range(21):
                host.step("It listens on port 8443.")
        assert cli(name, *arguments).stdout.strip()


@pages_with("console")
def test_commands_that_are_shown_with_their_output_are_understood(page):
    for line in re.findall(r"^\$ unabridged (.*)", "".join(blocks(page, "console")), re.M):
        name, *arguments = shlex.split(line, comments=True)
        assert main.get_command(None, name).make_context(name, arguments)


def test_the_readme_shows_a_real_checkpoint(user):
    Path("demo.jsonl").write_text("\n".join(map(json.dumps, session())))
    printed = cli("checkpoint", "demo.jsonl", "--checkpoint-tokens", "450").stdout
    (shown,) = re.findall(r"^## Goal\n.*?(?=^```)", PAGES[0].read_text("utf-8"), re.M | re.S)
    assert [part for part in shown.split("…\n") if part not in printed] == []


@pages_with("toml")
def test_the_config_files_load(page):
    user_file().parent.mkdir()
    for text in blocks(page, "toml"):
        user_file().write_text(text)
        assert load_config({}, Path.cwd()).values()


def test_the_python_examples_run(start, monkeypatch):
    rig = start()
    rig.provider.queue.append(Reply("Sow in March."))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.upstream)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    exec(blocks(ROOT / "docs/own-agent.md", "python")[0], names := {})
    assert names["messages"][-1]["content"][0].text == "Sow in March."

    imports = "from tests.support.host import sent_text\n"
    exec(imports + blocks(ROOT / "docs/contributing.md", "python")[0], names)
    names["test_a_rule_outlives_its_turn"](start, "chat")
