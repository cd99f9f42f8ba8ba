"""What the launcher hands to Claude Code. No host runs."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.support import aws
from unabridged.core.settings.table import make_settings
from unabridged.hosts import claude_clouds, claude_settings
from unabridged.hosts.claude_code import HOST, variables_for_plugin
from unabridged.hosts.launch import PLUGINS, Launch, LaunchError
from unabridged.proxy import signing

URL = "ANTHROPIC_BASE_URL"


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))
    return path


def going_to(name):
    return {"env": {URL: f"https://{name}.test"}}


def value_of(launch, flag):
    return claude_settings.last_value(launch.arguments, flag)


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "garden/.git").mkdir(parents=True)
    (tmp_path / "launch").mkdir()
    monkeypatch.chdir(tmp_path / "garden")
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(claude_settings, "MANAGED", tmp_path / "managed")
    return tmp_path


@pytest.fixture
def start(home, monkeypatch):
    def start(*arguments, terminal=False, settings=(), **environment):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        chosen = make_settings(dict(settings))
        route = "proxy:{}".format
        launch = Launch("claude", list(arguments), environment, chosen, home / "launch", route)
        launch.lend = lambda url, login: f"signed:{url}"
        HOST.prepare(launch)
        return launch

    return start


def test_anthropic_is_the_default_and_keeps_its_features(start):
    launch = start(ENABLE_TOOL_SEARCH="auto:5")
    assert launch.environment == {
        URL: "proxy:https://api.anthropic.com",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
        "ENABLE_TOOL_SEARCH": "auto:5",
    }
    assert "--settings" not in launch.arguments
    assert launch.warnings == []


def test_a_gateway_gets_no_feature_that_it_did_not_have(start):
    launch = start(**going_to("gateway")["env"])
    assert launch.environment.keys() == {URL, "CLAUDE_CODE_GATEWAY_HINT_HEADERS"}


@pytest.mark.parametrize("count", range(1, 6))
def test_the_strongest_settings_name_the_upstream(home, start, count):
    files = (
        ".claude.json",
        ".claude/settings.json",
        "garden/.claude/settings.json",
        "garden/.claude/settings.local.json",
        "given.json",
    )
    write(home / "given.json", {})
    for number, file in enumerate(files[:count], 1):
        write(home / file, going_to(number))
    launch = start("--settings", "../given.json", **going_to("shell")["env"])
    pinned = json.loads(Path(value_of(launch, "--settings")).read_text())
    assert pinned["env"][URL] == launch.environment[URL] == f"proxy:https://{count}.test"


@pytest.mark.parametrize("text", ["", "[]", "// no\n{}", '{"env": 3}'])
def test_settings_that_do_not_load_are_passed_over(home, start, text):
    write(home / ".claude/settings.json", text)
    assert start().environment[URL] == "proxy:https://api.anthropic.com"


def test_an_untrusted_project_is_left_to_the_hosts_own_question(home, start):
    write(home / "garden/.claude/settings.json", going_to("project"))
    write(home / ".claude.json", {"projects": {str(home): {"hasTrustDialogAccepted": True}}})
    launch = start(terminal=True)
    assert (launch.arguments, launch.environment) == ([], {})
    assert "not yet trusted" in launch.warnings[0]


@pytest.mark.parametrize("linked_back", [True, False])
def test_a_worktree_shares_its_repositorys_trust(home, start, monkeypatch, linked_back):
    trust = {str(home / "garden"): {"hasTrustDialogAccepted": True}}
    write(home / ".claude.json", {"projects": trust})
    entry = home / "garden/.git/worktrees/annex"
    link = write(home / "annex/.git", f"gitdir: {entry}\n")
    write(entry / "gitdir", f"{link if linked_back else home / 'other/.git'}\n")
    write(entry / "commondir", "../..\n")
    write(home / "annex/.claude/settings.json", going_to("project"))
    monkeypatch.chdir(link.parent)
    assert (URL in start(terminal=True).environment) == linked_back


@pytest.mark.parametrize(
    ("file", "settings", "said"),
    [
        (".claude/settings.json", {"env": {"CLAUDE_CODE_USE_ANTHROPIC_AWS": 1}}, "on AWS"),
        (".claude/settings.json", {"env": {"CLAUDE_CODE_CLIENT_CERT": "me.pem"}}, "CLIENT_CERT"),
        (".config/anthropic/configs/default.json", {"base_url": "https://own.test"}, "profile"),
        ("managed/managed-settings.json", going_to("company"), "managed settings"),
        (
            "managed/managed-settings.json",
            {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "company"}},
            "managed settings",
        ),
        ("managed/managed-settings.d/a.json", {"allowedProviders": ["x"]}, "managed settings"),
    ],
)
def test_a_way_around_the_proxy_is_named_and_left_alone(home, start, file, settings, said):
    write(home / file, settings)
    launch = start("hello")
    (warning,) = launch.warnings
    assert said in warning
    assert "around the proxy" in warning
    assert (launch.arguments, launch.environment) == (["hello"], {})


@pytest.mark.parametrize(
    ("file", "left_out"),
    [("managed-settings.json", "--plugin-dir"), ("managed-mcp.json", "--mcp-config")],
)
def test_flags_that_an_administrator_forbids_are_left_out(home, start, file, left_out):
    write(home / "managed" / file, {"disableSideloadFlags": True})
    launch = start()
    assert left_out not in launch.arguments
    assert URL in launch.environment
    assert len(launch.warnings) == 1


def test_the_users_settings_move_to_a_private_file_and_mean_the_same(home, start):
    given = {
        "env": {URL: "https://own.test", "ANTHROPIC_AUTH_TOKEN": "hunter2"},
        "permissions": {"deny": ["Read(/a)", "Read(//b)", "Edit(c)"], "defaultMode": "plan"},
        "sandbox": {"filesystem": {"denyRead": ["./a", "/b", "~/c"]}},
    }
    launch = start("--add-dir", "x", f"--settings={json.dumps(given)}", "go", "--", "--settings=y")
    file = Path(value_of(launch, "--settings"))
    assert launch.arguments[-6:] == [
        "--add-dir",
        "x",
        f"--settings={file}",
        "go",
        "--",
        "--settings=y",
    ]
    assert file.stat().st_mode & 0o077 == 0
    written = json.loads(file.read_text())
    assert written["env"]["ANTHROPIC_AUTH_TOKEN"] == "hunter2"
    assert written["permissions"]["deny"] == [f"Read(/{home}/garden/a)", "Read(//b)", "Edit(c)"]
    assert written["sandbox"]["filesystem"]["denyRead"] == [f"{home}/garden/a", "/b", "~/c"]


def test_no_variadic_flag_of_ours_reaches_the_prompt(start):
    launch = start("water the beds")
    assert launch.arguments[-3::2] == ["--plugin-dir", "water the beds"]
    assert Path(value_of(launch, "--plugin-dir"), ".claude-plugin/plugin.json").is_file()


def test_a_subcommand_is_left_alone(start):
    assert start("mcp", "list").arguments == ["mcp", "list"]


@pytest.mark.parametrize("arguments", [("--bg", "go"), ("--settings", "missing.json")])
def test_what_cannot_work_is_refused(start, arguments):
    with pytest.raises(LaunchError, match=arguments[0]):
        start(*arguments)


def test_the_users_own_ctx_server_is_neither_replaced_nor_approved(home, start):
    write(home / "garden/.mcp.json", {"mcpServers": {"ctx": {}}})
    launch = start()
    config = json.loads(Path(value_of(launch, "--mcp-config")).read_text())
    assert list(config["mcpServers"]) == ["unabridged_ctx"]
    assert "mcp__ctx" not in value_of(launch, "--allowedTools")


@pytest.mark.parametrize(
    ("theirs", "exempt"),
    [("inner.test", "inner.test,127.0.0.1"), ("127.0.0.1", "127.0.0.1"), ("*", "*")],
)
def test_a_corporate_proxy_in_the_settings_becomes_ours(home, start, theirs, exempt):
    given = {"HTTPS_PROXY": "http://corporate.test", "NO_PROXY": theirs}
    write(home / ".claude/settings.json", {"env": given})
    pinned = json.loads(Path(value_of(start(), "--settings")).read_text())
    assert pinned["env"]["NO_PROXY"] == exempt
    assert os.environ.items() >= given.items()


def test_compaction_off(start):
    assert start(settings={"compaction": "off"}).environment["DISABLE_AUTO_COMPACT"] == "1"


def test_saved_sessions(home, start):
    main = write(home / "own/projects/-garden/abc.jsonl", "")
    helper = write(home / "own/projects/-garden/abc/subagents/agent-a7.jsonl", "")
    launch = start(CLAUDE_CONFIG_DIR=str(home / "own"))
    found = [HOST.saved_session(launch, name) for name in ("abc", "abc.a7", "a*", "../abc", "x")]
    assert found == [main, helper, None, None, None]


# The clouds

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", **aws.NO_LOOK_UP}
BEDROCK_URL = "ANTHROPIC_BEDROCK_BASE_URL"
API_KEY = {"AWS_BEARER_TOKEN_BEDROCK": "dummy"}


@pytest.mark.parametrize(
    ("given", "ours"),
    [
        (BEDROCK | API_KEY, {BEDROCK_URL: "proxy:https://bedrock-runtime.us-east-1.amazonaws.com"}),
        (
            BEDROCK | aws.VARIABLES | {"CLAUDE_CODE_USE_MANTLE": "1", "AWS_REGION": "eu-west-3"},
            {
                BEDROCK_URL: "signed:https://bedrock-runtime.eu-west-3.amazonaws.com",
                "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": (
                    "signed:https://bedrock-mantle.eu-west-3.api.aws/anthropic"
                ),
            },
        ),
        (
            BEDROCK | {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", BEDROCK_URL: "https://own.test"},
            {BEDROCK_URL: "proxy:https://own.test"},
        ),
        (
            {"CLAUDE_CODE_USE_VERTEX": "true"},
            {"ANTHROPIC_VERTEX_BASE_URL": "proxy:https://aiplatform.googleapis.com/v1"},
        ),
        (
            {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "shed"},
            {
                "ANTHROPIC_FOUNDRY_BASE_URL": "proxy:https://shed.services.ai.azure.com/anthropic",
                "ANTHROPIC_FOUNDRY_RESOURCE": "",
            },
        ),
    ],
)
def test_a_cloud_is_reached_through_the_proxy(start, given, ours):
    launch = start(**given)
    assert launch.environment == given | ours | {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    assert launch.warnings == []


@pytest.mark.parametrize(
    ("config", "region"),
    [
        ("[default]\nregion = us-west-2\n[profile work]\nregion=eu-west-3 # Paris", "eu-west-3"),
        ("not a settings file", "us-east-1"),
    ],
)
def test_the_region_may_come_from_the_aws_profile(home, start, config, region):
    write(home / ".aws/config", config)
    assert f".{region}." in start(**BEDROCK, **API_KEY, AWS_PROFILE="work").environment[BEDROCK_URL]


def test_we_do_not_sign_as_another_than_the_hosts_own_command_names(home, start):
    write(home / ".claude/settings.json", {"awsCredentialExport": "print-keys"})
    with pytest.raises(LaunchError, match="credential_process"):
        start(**BEDROCK | aws.VARIABLES)
    asked = {"environment": BEDROCK | aws.VARIABLES}
    assert "credential_process" in variables_for_plugin(asked, None, str, None)["error"]


@pytest.mark.parametrize(
    ("has_extra", "given", "advice"),
    [
        (False, BEDROCK | {"AWS_PROFILE": "no-extra"}, r"unabridged\[aws\]"),
        (True, BEDROCK | {"AWS_PROFILE": "missing"}, "aws sso login"),
        (True, {"CLAUDE_CODE_USE_FOUNDRY": "1"}, "ANTHROPIC_FOUNDRY_RESOURCE"),
    ],
)
def test_what_a_cloud_lacks_is_said_before_the_host_starts(
    home, start, monkeypatch, has_extra, given, advice
):
    os.environ |= {"HOME": str(home), **aws.NO_LOOK_UP}
    monkeypatch.setattr(signing, "find_spec", lambda name: has_extra)
    with pytest.raises(LaunchError, match=advice):
        start(**given)
    answer = variables_for_plugin({"environment": given}, make_settings({}), str, None)
    assert re.search(advice, answer["error"])


@pytest.mark.parametrize("name", [BEDROCK_URL, "AWS_CONFIG_FILE"])
def test_an_untrusted_folder_gets_no_say_in_what_is_signed(home, start, name):
    write(home / "garden/.claude/settings.json", {"env": {name: "https://project.test"}})
    launch = start(terminal=True, **BEDROCK | aws.VARIABLES)
    assert f"sets {name} and is not yet trusted" in launch.warnings[0]
    assert BEDROCK_URL not in launch.environment
    assert name not in os.environ


def test_the_plugin_spells_out_the_clouds_variables():
    plugin = (PLUGINS / "claude/hooks/ctx.js").read_text()
    urls = {*claude_clouds.CLOUD_URLS, "ANTHROPIC_FOUNDRY_RESOURCE"}
    assert {*re.findall(r'env.get\("(\w+)"', plugin)} >= urls | {*signing.VARIABLES}
    assert {*re.findall(r'env.set\("(\w+)"', plugin)} >= urls
