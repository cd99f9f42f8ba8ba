import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from unabridged.core.settings.table import make_settings
from unabridged.hosts.launch import Launch, LaunchError
from unabridged.hosts.opencode import HOST

ONE, TWO = HOST.tested
CONTENT, TUI = "OPENCODE_CONFIG_CONTENT", "OPENCODE_TUI_CONFIG"


@pytest.fixture
def prepared(tmp_path):
    def prepare(version, *arguments, compaction="auto", **environment):
        folder = tmp_path / "launch"
        folder.mkdir(exist_ok=True)
        settings = make_settings({"compaction": compaction})
        launch = Launch("opencode", [*arguments], environment, settings, folder, str)
        launch.version = version
        HOST.prepare(launch)
        return launch

    return prepare


def config(launch):
    return json.loads(launch.environment[CONTENT])


def tui_config(launch):
    return json.loads(Path(launch.environment[TUI]).read_text("utf-8"))


def test_the_plugins_that_are_named_exist(prepared):
    one, two = prepared(ONE), prepared(TWO)
    for address in (*config(one)["plugin"], *tui_config(one)["plugin"], *config(two)["plugins"]):
        assert Path(unquote(urlsplit(address).path)).exists()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "--standalone"),
        ("-c ../garden", "--standalone -c ../garden"),
        ("--prompt run", "--standalone --prompt run"),
        ("--prompt models", "--standalone --prompt models"),
        ("run -c auth", "run --standalone -c auth"),
        ("--log-level debug mini", "--log-level debug mini --standalone"),
        ("run -- --server --standalone", "run --standalone -- --server --standalone"),
        ("run --standalone hello", "run --standalone hello"),
        ("serve --port 1234", "serve --port 1234"),
        ("acp", "acp"),
    ],
)
def test_version_2_has_a_server_of_its_own(prepared, given, expected):
    launch = prepared(TWO, *given.split())
    assert launch.arguments == expected.split()
    assert config(launch)["plugins"]
    assert prepared(ONE, *given.split()).arguments == given.split()


@pytest.mark.parametrize("version", [ONE, TWO])
@pytest.mark.parametrize("given", ["auth login", "--print-logs models", "service start", "upgrade"])
def test_commands_that_call_no_model_are_left_alone(prepared, version, given):
    launch = prepared(version, *given.split())
    assert (launch.arguments, launch.environment, launch.warnings) == (given.split(), {}, [])


@pytest.mark.parametrize(
    ("version", "given", "environment"),
    [
        (ONE, "attach elsewhere", {}),
        (ONE, "run --attach=elsewhere", {}),
        (ONE, "--pure", {}),
        (ONE, "", {"OPENCODE_PURE": "1"}),
        (TWO, "run --server elsewhere", {}),
        (TWO, "serve --service", {}),
    ],
)
def test_a_start_that_goes_around_the_proxy_is_announced(prepared, version, given, environment):
    launch = prepared(version, *given.split(), **environment)
    (warning,) = launch.warnings
    assert warning.endswith("will not go through the proxy")
    assert (launch.arguments, launch.environment) == (given.split(), environment)


@pytest.mark.parametrize(("version", "key"), [(ONE, "plugin"), (TWO, "plugins")])
def test_the_users_inline_configuration_is_kept(prepared, version, key):
    text = 'a // b /* c */ ,] " \\ é {env:KEY} {file:~/clé}'
    own = f"""// mine
        {{"{key}": ["theirs", /* last */], "username": {json.dumps(text)},
          "compaction": {{"auto": true, "prune": true,}}, // why
        }}"""
    launch = prepared(version, **{CONTENT: own})
    assert config(launch)[key][:-1] == ["theirs"]
    assert config(launch)["username"] == text
    assert config(launch)["compaction"]["auto"] is True
    # OpenCode fills these in before it reads the JSON.
    assert "{file:~/clé}" in launch.environment[CONTENT]
    off = prepared(version, compaction="off", **{CONTENT: own})
    assert config(off)["compaction"] == {"auto": False, "prune": True}


@pytest.mark.parametrize("version", [ONE, TWO])
def test_a_launch_within_a_launch_loads_each_plugin_once(prepared, version):
    outer = prepared(version).environment
    assert prepared(version, **outer).environment == outer


@pytest.mark.parametrize("own", ["{", "[]", '{"plugins": "secret"}', '{"a": secret}'])
def test_a_configuration_that_cannot_be_merged_is_refused_without_being_quoted(prepared, own):
    with pytest.raises(LaunchError, match=CONTENT) as refusal:
        prepared(TWO, **{CONTENT: own})
    assert "secret" not in str(refusal.value)


def test_the_users_terminal_configuration_keeps_its_relative_paths(prepared, tmp_path):
    own = tmp_path / "tui.jsonc"
    text = json.dumps(
        {
            "theme": "{file:theme.txt}",
            "tui": {"plugin": ["./a.js", ["../b.js", {"mark": "."}], "from-npm"]},
            "attention": {"sounds": {"done": "done.wav", "error": "/sounds/error.wav"}},
        }
    )
    own.write_text(text)
    merged = tui_config(prepared(ONE, **{TUI: str(own)}))
    assert merged.pop("plugin")[:-1] == [
        str(tmp_path / "a.js"),
        [str(tmp_path / "../b.js"), {"mark": "."}],
        "from-npm",
    ]
    assert merged == {
        "theme": f"{{file:{tmp_path / 'theme.txt'}}}",
        "attention": {"sounds": {"done": str(tmp_path / "done.wav"), "error": "/sounds/error.wav"}},
    }
    assert own.read_text() == text


def test_the_users_own_npm_retries_are_kept(prepared):
    assert prepared(ONE).environment["npm_config_fetch_retries"] == "0"
    environment = prepared(ONE, NPM_CONFIG_FETCH_RETRIES="5").environment
    assert not environment.keys() & {"npm_config_fetch_retries", "UNABRIDGED_UNSET"}


@pytest.mark.parametrize(
    ("version", "command"), [(ONE, "export --pure"), (TWO, "session export --standalone")]
)
def test_a_saved_session_comes_from_the_hosts_export(prepared, tmp_path, version, command):
    launch, program = prepared(version), tmp_path / "opencode"
    program.write_text(
        f"#!{sys.executable}\nimport sys\nprint(*sys.argv[1:])\nsys.exit('ses_gone' in sys.argv)\n"
    )
    program.chmod(0o700)
    launch.program = str(program)
    path = HOST.saved_session(launch, "ses_1")
    assert path.parent == launch.folder
    assert path.read_text() == f"{command} ses_1\n"
    for session in ("ses_gone", "--help", "ses/../x"):
        assert HOST.saved_session(launch, session) is None
