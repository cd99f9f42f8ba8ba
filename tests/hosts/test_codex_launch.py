"""What the launcher gives Codex, with its app server's answers scripted."""

import os
import sys
import tomllib

import pytest

from unabridged.core.settings.table import Settings
from unabridged.hosts import codex, codex_settings
from unabridged.hosts.launch import Launch, LaunchError
from unabridged.proxy.upstreams import Upstreams

API_KEY = {"account": {"type": "apiKey"}}
CHATGPT = {"account": {"type": "chatgpt"}}
WORKSPACE = {"backendOrigin": "https://chat.invalid", "accountRoutingOverride": "NO_CONSTRAINT"}


def route(url):
    Upstreams().add("", url)
    return f"<{url}>"


@pytest.fixture
def launch(tmp_path):
    environment = {"CODEX_HOME": str(tmp_path)}
    return Launch(
        "codex",
        [],
        environment,
        Settings(),
        tmp_path,
        route,
        {
            "UNABRIDGED_CONTROL": "http://127.0.0.1:1/_unabridged",
            "UNABRIDGED_TOKEN_FILE": os.devnull,
        },
    )


@pytest.fixture
def prepare(launch, monkeypatch):
    """Gives the configuration that our flags spell. Layers are named, the strongest first."""

    def prepare(*arguments, account=API_KEY, **layers):
        found = [{"name": {"type": kind}, "config": each} for kind, each in layers.items()]
        answers = {"config/read": {"layers": found}, "account/read": account}
        monkeypatch.setattr(
            codex_settings, "_ask", lambda _, flags, method, **given: answers[method]
        )
        launch.arguments = list(arguments)
        codex.HOST.prepare(launch)
        added = [each for each in launch.arguments if each not in arguments]
        return tomllib.loads("\n".join(each.removeprefix("--config=") for each in added))

    return prepare


@pytest.mark.parametrize(
    ("account", "url"),
    [
        (API_KEY, "<https://api.openai.com>/v1"),
        (CHATGPT | {"workspaceRouting": WORKSPACE}, "<https://chat.invalid>/backend-api/codex"),
        (CHATGPT | {"workspaceRouting": WORKSPACE | {"accountRoutingOverride": "us"}}, None),
        (CHATGPT, None),
        ({"account": None}, None),
        ({}, None),
    ],
)
def test_the_login_decides_the_upstream_or_the_user_is_told(prepare, launch, account, url):
    assert prepare(account=account).get("openai_base_url") == url
    assert ("bypass the proxy" in str(launch.warnings)) == (url is None)


@pytest.mark.parametrize(
    ("arguments", "upstream"),
    [(["-m", "x", "exec"], "api.openai.com"), ([], "chat.invalid"), (["-p", "e"], "chat.invalid")],
)
def test_only_exec_takes_its_key_from_the_environment(prepare, launch, arguments, upstream):
    launch.environment["CODEX_API_KEY"] = "dummy"
    ours = prepare(*arguments, account=CHATGPT | {"workspaceRouting": WORKSPACE})
    assert upstream in ours["openai_base_url"]
    assert "dummy" not in str(launch.arguments)


@pytest.mark.parametrize(
    ("arguments", "flags", "winner"),
    [
        ([], {}, "user"),
        (["-pwork"], {}, "work"),
        (["exec", "--profile=work"], {}, "work"),
        (["exec", "--", "-pwork"], {}, "user"),
        (["-p", "work"], {"openai_base_url": "http://flag"}, "flag"),
        (["exec", "--ignore-user-config"], {}, "system"),
    ],
)
def test_the_url_is_that_of_the_strongest_layer(prepare, tmp_path, arguments, flags, winner):
    (tmp_path / "work.config.toml").write_text('openai_base_url = "http://work"')
    files = {kind: {"openai_base_url": f"http://{kind}"} for kind in ("user", "system")}
    ours = prepare(*arguments, sessionFlags=flags, **files)
    assert ours["openai_base_url"] == f"<http://{winner}>"


def test_custom_providers_keep_their_ids_and_their_secrets_stay_in_the_file(prepare, launch):
    providers = {
        "a.b": {"base_url": "http://one/v1/", "experimental_bearer_token": "secret"},
        "other": {"base_url": "http://two"},
    }
    ours = prepare(user={"model_provider": "a.b", "model_providers": providers})
    assert ours["model_providers"] == {
        "a.b": {"base_url": "<http://one>/v1"},
        "other": {"base_url": "<http://two>"},
    }
    assert ours.keys() == {"model_providers", "hooks", "mcp_servers", "developer_instructions"}
    assert "secret" not in str(launch.arguments)


@pytest.mark.parametrize(
    "provider",
    [{}, {"base_url": "http://me:secret@one"}, {"base_url": "http://one", "aws": {"region": "x"}}],
)
def test_a_provider_that_cannot_be_routed_is_left_alone(prepare, launch, provider):
    ours = prepare(user={"model_provider": "mine", "model_providers": {"mine": provider}})
    assert ours["model_providers"] == {}
    (warning,) = launch.warnings
    assert "bypass the proxy" in warning
    assert "secret" not in warning


@pytest.mark.parametrize(
    ("arguments", "config", "environment", "url"),
    [
        (["--oss", "--local-provider", "ollama"], {}, {}, "<http://localhost:11434>/v1"),
        (["--oss"], {"oss_provider": "lmstudio"}, {}, "<http://localhost:1234>/v1"),
        ([], {"model_provider": "ollama"}, {"CODEX_OSS_PORT": "7"}, "<http://localhost:7>/v1"),
        (["--oss"], {}, {"CODEX_OSS_BASE_URL": "http://box/v1"}, "<http://box>/v1"),
        (["--oss"], {}, {}, None),
    ],
)
def test_local_providers(prepare, launch, arguments, config, environment, url):
    launch.environment |= environment
    assert prepare(*arguments, user=config)["model_providers"] == {}
    assert launch.environment.get("CODEX_OSS_BASE_URL") == url
    assert bool(launch.warnings) == (url is None)


def test_our_flags_stand_last_and_repeat_the_users(prepare, launch):
    awkward = "\"a\" 'b' \\ $(c)\n\x7f\N{SEEDLING}"
    hook = {"hooks": [{"type": "command", "command": awkward}]}
    given = {"hooks": {"Stop": [hook]}, "mcp_servers": {awkward: {"args": [1, True, 0.5]}}}
    ours = prepare("exec", "-c", "x=1", "--", "prompt", sessionFlags=given)
    assert launch.arguments[:3] == ["exec", "-c", "x=1"]
    assert launch.arguments[-2:] == ["--", "prompt"]
    assert ours["hooks"]["Stop"][:-1] == [hook]
    assert ours["mcp_servers"][awkward] == {"args": [1, True, 0.5]}
    assert ours["mcp_servers"]["ctx"]["url"] == "http://127.0.0.1:1/_unabridged/mcp"


@pytest.mark.parametrize(("theirs", "ours"), [("mine", "unabridged_ctx"), ("unabridged", "ctx")])
def test_the_users_own_server_keeps_its_name(prepare, theirs, ours):
    assert [*prepare(user={"mcp_servers": {"ctx": {"command": theirs}}})["mcp_servers"]] == [ours]


@pytest.mark.parametrize(
    "arguments", [["login"], ["-c", "x=1", "mcp", "list"], ["exec", "--help"], ["--cloud"]]
)
def test_other_commands_are_left_alone(prepare, arguments):
    assert prepare(*arguments) == {}


@pytest.mark.parametrize("arguments", [["-m", "login"], ["exec", "login"], ["login fails"]])
def test_a_value_or_a_prompt_is_no_command(prepare, arguments):
    assert "openai_base_url" in prepare(*arguments)


def test_a_host_that_does_not_answer_is_not_guessed_at(launch):
    launch.program = sys.executable
    with pytest.raises(LaunchError, match="cannot read its configuration"):
        codex.HOST.prepare(launch)


def test_a_saved_session_is_found_by_its_thread(launch, tmp_path):
    file = tmp_path / "sessions/2026/01/02/rollout-2026-01-02T03-04-05-abc-123.jsonl"
    file.parent.mkdir(parents=True)
    file.touch()
    assert codex.HOST.saved_session(launch, "abc-123") == file
    assert codex.HOST.saved_session(launch, "*") is None


def test_the_mirrors_and_the_skill_join_what_the_user_has(prepare, launch, tmp_path):
    theirs = {"sandbox_workspace_write": {"writable_roots": ["/a"]}, "developer_instructions": "Hi"}
    assert "sandbox_workspace_write" not in prepare(user=theirs)
    launch.mirrors = tmp_path
    ours = prepare(user=theirs)
    assert ours["sandbox_workspace_write"] == {"writable_roots": ["/a", str(tmp_path)]}
    assert ours["developer_instructions"].startswith("Hi\n")
    assert "managing-context: Free room" in ours["developer_instructions"]
    launch.settings = Settings(skill=False, commands=False)
    ours = prepare(user=theirs)
    assert ("developer_instructions" in ours, [*ours["hooks"]]) == (False, ["Stop"])
