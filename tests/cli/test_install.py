"""install and uninstall in a temporary HOME, with no host. Those are in tests/hosts."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from tests.support.rig import cli, cli_json
from unabridged.cli import main
from unabridged.config.installation import installation_file
from unabridged.core.settings.table import Settings
from unabridged.hosts import claude_code, codex
from unabridged.hosts.install import changes, formats, installer
from unabridged.hosts.launch import PLUGINS, hook_command
from unabridged.service import Service, certificate, is_running, process, take_down
from unabridged.wire.logins import BY_LOGIN, for_login
from unabridged.wire.network import Target

ALL = ("claude", "codex", "opencode", "pi")
KEY = "sk-proj-" + "a1B2" * 8
CODEX = f"""# mine
model_provider = "own"  # at work
model_providers.own = {{ base_url = "https://own.invalid/v1", experimental_bearer_token = "{KEY}" }}
"""
ENSURE = process.ensure


@pytest.fixture(autouse=True)
def machine(user, tmp_path, monkeypatch):
    """No host and no service manager is on the PATH. One test starts the service's process."""
    for name in [*os.environ]:
        if name.startswith(("XDG_", "ANTHROPIC_", "CLAUDE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(process, "ensure", lambda service: None)
    monkeypatch.setattr(codex, "_SYSTEM", tmp_path / "etc")
    user.mkdir()
    yield
    take_down(Service.here())


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(mode)
    return path


def tree(folder):
    return {
        path: (path.lstat().st_mode, path.read_bytes() if path.is_file() else None)
        for path in folder.rglob("*")
    }


def upstream(config, provider="own"):
    settings = tomllib.loads(config.read_text())
    url = settings.get("openai_base_url") or settings["model_providers"][provider]["base_url"]
    return Service.here().upstream_of(url)


@pytest.fixture
def config(user):
    return write(user / ".codex/config.toml", CODEX, 0o640)


def test_uninstall_leaves_the_home_as_it_was_and_no_process(user, config, monkeypatch):
    monkeypatch.setattr(process, "ensure", ENSURE)
    monkeypatch.delenv("UNABRIDGED_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(user.parent / "data"))
    write(user.parent / "bin/systemctl", "#!/bin/sh\n", 0o700)
    write(user / ".config/opencode/tui.jsonc", '\ufeff{\r\n  "theme": "x", // mine\r\n}')
    before = tree(user)
    said = cli("install", *ALL, "--yes").stdout
    assert is_running(service := Service.here())
    assert "at login" in said and "Remote Control" in said and "import --all" in said
    assert stat.S_IMODE(config.stat().st_mode) == 0o640
    assert str(user.parent / "data") in cli("uninstall", "--yes").stdout
    assert tree(user) == before
    assert not is_running(service)


def test_the_changes_are_shown_without_the_users_secrets(user, config):
    before = tree(user.parent)
    said = cli("install", "codex", "pi", "--dry-run").stdout
    assert "Add ~/.pi/agent/extensions/unabridged\n" in said
    assert "Change ~/.codex/config.toml" in said and "+[mcp_servers.ctx]" in said
    assert "own.invalid" in said and "a1B2" not in said
    assert tree(user.parent) == before


def test_a_dry_run_starts_no_host(user):
    write(user / ".codex/state.sqlite", "")
    for name in ("codex", "opencode"):
        write(user.parent / "bin" / name, f"#!/bin/sh\n: > '{user}/started'\n", 0o700)
    assert "+openai_base_url" in cli("install", "--dry-run").stdout
    assert not (user / "started").exists()


@pytest.mark.parametrize(
    ("login", "env", "leads_to"),
    [
        ("", "GEMINI_API_KEY=k", "https://generativelanguage.googleapis.com"),
        ("vertex-ai", "export GOOGLE_CLOUD_LOCATION=us-east5", "https://us-east5-aiplatform."),
        ("gemini-api-key", 'GOOGLE_GEMINI_BASE_URL="https://own.invalid"', "https://own.invalid"),
        ("oauth-personal", "GEMINI_API_KEY=k", None),
    ],
)
def test_gemini_is_routed_by_its_login_and_a_google_account_is_left_alone(
    user, login, env, leads_to
):
    auth = {"selectedType": login} if login else {}
    write(user / ".gemini/settings.json", json.dumps({"security": {"auth": auth}}))
    file = write(user / ".gemini/.env", f"# mine\n{env}\n")
    before = tree(user / ".gemini")
    cli("install", "gemini", "--yes")
    name = f"GOOGLE_{'VERTEX' if login == 'vertex-ai' else 'GEMINI'}_BASE_URL"
    found = Service.here().upstream_of(formats.parse(file, file.read_text()).get(name, ""))
    assert found.startswith(leads_to) if leads_to else not found
    cli("uninstall", "--yes")
    assert tree(user / ".gemini") == before


@pytest.mark.parametrize(
    "line", ["\ufeff{}={}\r\n", 'export {}="{}"  # work\n', "{}: {}\n", "{} = `{}`\n"]
)
def test_geminis_own_base_url_is_followed_and_given_back_in_its_place(user, line):
    line = line.format("GOOGLE_GEMINI_BASE_URL", "https://own.invalid")
    write(user / ".env", "OTHER=1\n")
    file = write(user / ".gemini/.env", text := f"{line}export GEMINI_API_KEY=k\n")
    cli("install", "gemini", "--yes")
    (url,) = re.findall(r"https?://[\w.:/]+", file.read_text())
    assert Service.here().upstream_of(url) == "https://own.invalid"
    file.write_bytes(file.read_bytes() + b"LATER=1\n")
    cli("uninstall", "--yes")
    assert file.read_bytes().decode() == text + "LATER=1\n"


def test_geminis_requests_are_refused_once_the_package_is_gone(user):
    write(user / ".gemini/.env", "GEMINI_API_KEY=k\n")
    cli("install", "gemini", "--yes")
    (group,) = json.loads((user / ".gemini/settings.json").read_text())["hooks"]["BeforeModel"]
    command = group["hooks"][0]["command"].replace(sys.executable, str(user / "gone"))
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 2
    assert "`unabridged uninstall`" in done.stderr


@pytest.mark.parametrize("sandbox", ["docker", {"enabled": True}, {"enabled": False}])
def test_gemini_in_its_sandbox_is_given_no_url_that_it_cannot_reach(user, sandbox):
    write(user / ".gemini/settings.json", json.dumps({"tools": {"sandbox": sandbox}}))
    file = write(user / ".gemini/.env", "GEMINI_API_KEY=k\n")
    cli("install", "gemini", "--yes")
    assert ("BASE_URL" in file.read_text()) == (sandbox == {"enabled": False})


def test_nothing_changes_without_a_yes(user, config):
    before = tree(user.parent)
    done = CliRunner().invoke(main, ["install", "codex"], input="y\n")
    assert done.exit_code == 1 and "pass --yes" in done.stderr
    assert tree(user.parent) == before


def test_with_no_name_it_takes_the_hosts_that_it_finds(user):
    assert "no host was found" in cli("install", "--yes", fails=True).stderr
    write(user.parent / "bin/pi", "", 0o700)
    (user / ".claude").mkdir()
    cli("install", "--yes")
    states = {each["host"]: each["routed"] for each in cli_json("status")["hosts"]}
    assert states == {
        "claude": True,
        "codex": False,
        "opencode": False,
        "pi": True,
        "gemini": False,
    }
    assert "pi routed; no request yet" in " ".join(cli("status").stdout.split())


def test_twice_is_the_same_as_once_also_after_the_package_moved(user, config, monkeypatch):
    cli("install", *ALL, "--yes")
    once = tree(user)
    assert "need no change" in cli("install", *ALL).stdout
    assert tree(user) == once
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", "/elsewhere/python")
        cli("install", "--yes")
    assert config.read_text().count("/elsewhere/python") == 3
    assert sys.executable not in config.read_text()
    cli("uninstall", "--yes")
    assert config.read_text() == CODEX


def test_an_upstream_that_the_user_changes_is_followed_and_given_back(config):
    cli("install", "codex", "--yes")
    assert upstream(config) == "https://own.invalid/v1"
    config.write_text(re.sub(r"https?://127[^\"]*", "https://new.invalid/v1", config.read_text()))
    said = cli("diagnose", fails=True).stdout
    assert "codex not routed: its files have changed" in " ".join(said.split())
    cli("install", "codex", "--yes")
    assert upstream(config) == "https://new.invalid/v1"
    cli("uninstall", "--yes")
    assert config.read_text() == CODEX.replace("own.invalid", "new.invalid")


def test_later_edits_of_the_users_stay(user, config):
    cli("install", "codex", "opencode", "--yes")
    later = '\n# trusted\n[projects."/garden"]\ntrust_level = "trusted"\n'
    config.write_text(config.read_text() + later)
    skill = write(user / ".codex/skills/mine/SKILL.md", "mine")
    assert "need no change" in cli("install", "codex").stdout
    cli("uninstall", "codex", "--yes")
    assert config.read_text() == CODEX + later
    assert [*(user / ".codex/skills").rglob("*")] == [skill.parent, skill]
    assert Service.here().is_set_up


def test_our_url_goes_from_a_provider_that_the_user_renamed(config):
    cli("install", "codex", "--yes")
    config.write_text(config.read_text().replace("providers.own", "providers.work"))
    cli("uninstall", "--yes")
    assert config.read_text() == CODEX.replace("providers.own", "providers.work")


def test_uninstall_needs_no_record(user, config):
    cli("install", "codex", "pi", "--yes")
    installation_file().unlink()
    assert "Removed from codex, pi;" in cli("uninstall", "--yes").stdout
    assert config.read_text() == CODEX
    assert [path for path in user.rglob("*") if path.is_file()] == [config]


def test_the_upstream_is_still_known_when_the_data_folder_was_deleted(config):
    cli("install", "codex", "--yes")
    shutil.rmtree(Service.here().folder)
    cli("install", "--yes")
    assert upstream(config) == "https://own.invalid/v1"


def test_the_service_of_an_earlier_data_folder_is_taken_down(user, config, monkeypatch):
    monkeypatch.delenv("UNABRIDGED_HOME")
    cli("install", "codex", "--yes")
    earlier = Service.here()
    monkeypatch.setenv("XDG_DATA_HOME", str(user / "data"))
    cli("install", "--yes")
    assert upstream(config) == "https://own.invalid/v1"
    assert not earlier.folder.exists()
    (user / "link").symlink_to(user / "data")
    monkeypatch.setenv("XDG_DATA_HOME", str(user / "link"))
    cli("install", "--yes")
    assert Service.here().is_set_up


def test_codexs_hook_checks_the_service_though_an_ended_launch_left_its_variables(tmp_path):
    ended = {"UNABRIDGED_CONTROL": "ended", "UNABRIDGED_TOKEN_FILE": str(tmp_path / "gone")}
    hook = hook_command(f"--service={tmp_path}", "prompt")
    done = subprocess.run(hook, env=ended, input=b'{"prompt": "Hello"}', capture_output=True)
    assert "not set up" in json.loads(done.stdout)["reason"]


def test_a_lost_record_is_made_again_from_the_files(config):
    cli("install", "codex", "--yes")
    installation_file().write_text("{")
    assert "delete it" in cli("uninstall", "--yes", fails=True).stderr
    installation_file().unlink()
    cli("install", "codex", "--yes")
    cli("uninstall", "--yes")
    assert config.read_text() == CODEX


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_stays_a_link(user, link):
    target = write(user / "dotfiles/codex.toml", CODEX)
    (user / ".codex").mkdir()
    link(target, user / ".codex/config.toml")
    before = tree(user)
    cli("install", "codex", "--yes")
    assert upstream(target) == "https://own.invalid/v1"
    cli("uninstall", "--yes")
    assert tree(user) == before


def test_the_hosts_own_variables_say_where_its_files_are(user, monkeypatch):
    names = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "PI_CODING_AGENT_DIR")
    with monkeypatch.context() as variables:
        for name in names:
            variables.setenv(name, str(user / name))
        cli("install", *ALL, "--yes")
    assert {each.name for each in user.iterdir()} == {*names}
    cli("uninstall", "--yes")
    assert tree(user) == {}


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        ("model = \n", 0o644, "line 1"),
        ("model_providers = 3\n", 0o644, "wrong kind"),
        ("hooks.Stop = 1\n", 0o644, "'Stop' is not a list"),
        (f'openai_base_url = "http://127.0.0.1:20001/{"a" * 32}/v1"', 0o644, "another install"),
        (CODEX, 0o444, "read-only"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_it_before_any_change(user, text, mode, cause):
    write(user / ".codex/config.toml", text, mode)
    before = tree(user.parent)
    said = cli("install", *ALL, "--yes", fails=True).stderr
    assert cause in said and "config.toml" in said
    assert tree(user.parent) == before


def test_a_failure_half_way_changes_nothing(user, config, monkeypatch):
    whole_file = changes.whole_file

    def with_a_full_disk(path):
        if path.name == "tui.json":
            raise OSError(28, "No space left on device")
        return whole_file(path)

    before = tree(user)
    monkeypatch.setattr(changes, "whole_file", with_a_full_disk)
    assert "No space left" in cli("install", *ALL, "--yes", fails=True).stderr
    assert tree(user) == before
    assert not Service.here().is_set_up
    assert "Nothing is installed" in cli("uninstall").stdout


def test_a_file_written_while_the_user_was_asked_is_not_overwritten(config):
    plan = installer.plan_install(["codex"], Settings())
    config.write_text("# newer\n")
    with pytest.raises(Exception, match="has just written it"):
        installer.carry_out(plan)
    assert config.read_text() == "# newer\n"


def test_the_copy_that_opencode_2_makes_of_our_entry_goes_too(user):
    cli("install", "opencode", "--yes")
    (ours,) = json.loads((user / ".config/opencode/tui.json").read_text())["plugin"]
    copy = write(user / ".config/opencode/cli.json", json.dumps({"plugins": ["mine", ours]}))
    cli("uninstall", "--yes")
    assert copy.read_text() == '{"plugins": ["mine"]}'


def test_hooks_join_the_users_own_file_of_them(user, config):
    hooks = write(user / ".codex/hooks.json", '{"hooks": {"Stop": [{"hooks": []}]}}')
    cli("install", "codex", "--yes")
    assert "[[hooks" not in config.read_text()
    assert json.loads(hooks.read_text())["hooks"]["Stop"][0] == {"hooks": []}


def test_compaction_is_switched_off_in_the_hosts_files_and_given_back(user, home, tmp_path):
    write(home / "config.toml", 'compaction = "off"')
    write(tmp_path / "bin/opencode", "#!/bin/sh\necho 2.2.5", 0o700)
    codexs = write(user / ".codex/config.toml", f"model_context_window = 9000\n{CODEX}")
    opencodes = write(user / ".config/opencode/opencode.jsonc", '{"compaction": {"auto": true}}')
    before = tree(user)
    cli("install", "codex", "opencode", "--yes")
    assert tomllib.loads(codexs.read_text())["model_auto_compact_token_limit"] > 10**7
    assert json.loads(opencodes.read_text()) == {"compaction": {"auto": False}}
    cli("uninstall", "--yes")
    assert tree(user) == before


def test_each_codex_login_goes_to_its_own_server(user):
    cli("install", "codex", "--yes")
    target = Target(BY_LOGIN, upstream(user / ".codex/config.toml") + "/responses")
    assert for_login(target, {}).url == "https://api.openai.com/v1/responses"
    chatgpt = for_login(target, {"chatgpt-account-id": "mine"})
    assert chatgpt == Target(
        "https://chatgpt.com", "https://chatgpt.com/backend-api/codex/responses"
    )


def test_codex_is_left_alone_where_its_key_could_go_astray(user, tmp_path, monkeypatch):
    system = write(tmp_path / "etc/config.toml", 'openai_base_url = "https://firm.invalid/v1"')
    assert "Codex is not routed" in cli("install", "codex", "--yes").stdout
    system.unlink()
    monkeypatch.setenv("http_proxy", "")
    monkeypatch.setenv("HTTP_PROXY", "http://firm.invalid:3128")
    assert "NO_PROXY" in cli("install", "codex", "--yes").stdout
    monkeypatch.delenv("HTTP_PROXY")
    monkeypatch.setenv("HTTPS_PROXY", "http://firm.invalid:3128")
    assert "NO_PROXY" in cli("install", "codex", "--yes").stdout
    assert not (user / ".codex/config.toml").exists()


def test_codex_is_routed_with_tls_or_not_at_all(user, config, monkeypatch):
    env_file = write(user / ".codex/.env", "SSL_CERT_DIR=/mine\r\nOTHER=1")
    before = tree(user / ".codex")
    cli("install", "codex", "--yes")
    assert "https://127.0.0.1:" in config.read_text()
    assert env_file.read_text().endswith(f"\nSSL_CERT_FILE={Service.here().trusted_file}\n")
    cli("uninstall", "--yes")
    assert tree(user / ".codex") == before

    env_file.write_text("SSL_CERT_FILE=/mine.pem\n")
    assert "`unabridged run`" in cli("install", "codex", "--yes").stdout
    env_file.unlink()
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setattr(certificate, "_SYSTEM_FILES", ())
    assert "`unabridged run`" in cli("install", "codex", "--yes").stdout
    assert config.read_text() == CODEX


def test_claude_codes_plugin_spells_out_every_variable_that_we_use():
    class Asked(dict):
        def get(self, name, default=None):
            read.add(name)
            return default

    read, plugin = set(), (PLUGINS / "claude/hooks/ctx.js").read_text()
    answer = claude_code.variables_for_plugin(
        {"environment": Asked()}, Settings(compaction="off"), str, None
    )
    assert {*re.findall(r'env.get\("(\w+)"', plugin)} >= read | {"ENABLE_TOOL_SEARCH"}
    assert {*re.findall(r'env.set\("(\w+)"', plugin)} >= answer["variables"].keys()


@pytest.mark.parametrize("host", ["opencode", "codex"])
def test_a_host_that_cannot_run_is_named_and_nothing_is_changed(user, tmp_path, host):
    write(tmp_path / "bin" / host, "#!/no/such/interpreter\n", 0o755)
    write(user / ".codex/state.sqlite", "")
    before = tree(user)
    refusal = cli("install", host, "--yes", fails=True)
    assert f"cannot run {tmp_path / 'bin' / host}" in refusal.stderr
    assert tree(user) == before
