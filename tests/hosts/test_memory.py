"""A rule that is given in one real host, and read in the others."""

import socket
import subprocess

import pytest

from tests.hosts.scenarios import turn
from tests.hosts.test_claude_code import Claude
from tests.hosts.test_codex import Codex
from tests.hosts.test_opencode import OpenCode
from tests.hosts.test_pi import Pi
from tests.support.host import sent_text
from tests.support.provider import Reply

pytestmark = pytest.mark.hosts

RULE = "Open every PR as a draft."


def first_request(driver, prompt="Continue the work."):
    (request,) = turn(driver, [Reply("Done.")], prompt)
    return sent_text(request)


def test_a_rule_given_in_claude_code_reaches_each_host_in_a_worktree_only(make_bench):
    claude = Claude(first := make_bench("claude"))
    shared = {"UNABRIDGED_HOME": str(first.home / "store")}
    first.environment |= shared
    worktree = first.project.parent / "beans"
    author = "-c", "user.name=Gardener", "-c", "user.email=gardener@example.invalid"
    for command in (("commit", "--allow-empty", "-m", "Start"), ("worktree", "add", worktree)):
        subprocess.run(
            ["git", *author, *command], cwd=first.project, env=first.environment, check=True
        )
    assert RULE in claude.converse(f"/ctx remember {RULE}").stdout
    assert RULE in first_request(claude, "Thin the carrots.")

    # Bound but not listening: npm's registry as it is to a user who is offline.
    with socket.socket() as registry:
        registry.bind(("127.0.0.1", 0))
        offline = f"http://127.0.0.1:{registry.getsockname()[1]}"
        drivers = {
            "codex": Codex,
            "pi": Pi,
            "opencode1": lambda bench: OpenCode(bench, 1, offline),
            "opencode2": lambda bench: OpenCode(bench, 2, offline),
        }
        for earlier, (install, make) in enumerate(drivers.items(), 1):
            bench = make_bench(install)
            bench.environment |= shared
            assert "<project-" not in first_request(make(bench)), install

            bench.project = worktree
            sent = first_request(make(bench))
            assert f'"{RULE}"' in sent, install
            assert f"Earlier sessions stored: {earlier}." in sent, install
            # Claude Code worked on another branch.
            assert ("The latest session on branch beans" in sent) == (earlier > 1), install
            assert "carrots" not in sent, install
            side = (each for each in bench.provider.exchanges if not bench.is_turn(each))
            assert not any(b"<project-" in each.raw for each in side), install
