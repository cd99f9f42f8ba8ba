"""The real hosts after `unabridged install`, started by their plain names."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import unabridged
from tests.hosts import editing, scenarios
from tests.hosts.bench import PATIENCE
from tests.hosts.scenarios import CODE, RULE, call, recall, turn
from tests.hosts.test_claude_code import Claude
from tests.hosts.test_codex import Codex, log_in_to_chatgpt
from tests.hosts.test_gemini import Gemini
from tests.hosts.test_opencode import OpenCode
from tests.hosts.test_pi import Pi
from tests.support.host import sent_text
from tests.support.provider import Reply, ToolCall
from tests.support.service import holders
from unabridged.service import Service
from unabridged.service.certificate import make_certificate

pytestmark = pytest.mark.hosts

HOSTS = ("claude", "codex", "opencode1", "opencode2", "pi", "gemini")
PROJECT_RULE = "Prune the quinces only in winter"


class InstalledClaude(Claude):
    def ctx(self, tool, **arguments):
        if self.bench.plain_names:
            return ToolCall(f"ctx_{tool}", arguments)
        return super().ctx(tool, **arguments)


class Installed:
    """One host, and a user who has installed us for it."""

    def __init__(self, name, bench, driver):
        self.name, self.bench, self.driver = name, bench, driver
        self.command = name.rstrip("12")
        bench.plain_names = True
        # The service sees none of our variables, and a manager of this machine must not be asked.
        bench.write(".config/unabridged/config.toml", 'summarizer = "none"\n')
        bench.write("bin/systemctl", "#!/bin/sh\nexit 1\n").chmod(0o700)
        bench.environment["PATH"] = f"{bench.home}/bin:{bench.environment['PATH']}"

    def ours(self, *arguments):
        return self.bench.run([sys.executable, "-m", "unabridged", *arguments]).stdout

    def install(self):
        return self.ours("install", self.command, "--yes")

    def configure(self, text):
        (self.bench.project / ".unabridged.toml").write_text(text)

    @property
    def service(self):
        return Service(self.bench.home / ".local/share/unabridged/service")

    def daemons(self):
        found = []
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if f"unabridged.daemon\0{self.bench.home}" in file.read_text():
                    found.append(int(file.parent.name))
        return found

    def kill_the_service(self):
        """With its standby, as a reboot does."""
        process, *standby = holders(self.service)
        for each in (*standby, process):
            os.kill(each, signal.SIGKILL)

        def has_ended(process):
            with suppress(OSError):
                status = Path(f"/proc/{process}/status").read_text()
                return "(zombie)" in status and "Threads:\t1\n" in status
            return True

        wait_until(lambda: all(map(has_ended, (*standby, process))))

    def terminal(self):
        if self.name == "claude":
            return self.driver.terminal()
        if self.name == "pi":
            return self.bench.terminal(self.driver.command())
        return self.bench.terminal([self.command])

    def files(self):
        return {path: path.read_bytes() for path in self.bench.home.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def driver_for(name, bench, registry):
    if not name.startswith("opencode"):
        return {"claude": InstalledClaude, "codex": Codex, "pi": Pi, "gemini": Gemini}[name](bench)
    bench.is_turn = lambda exchange: (
        bool(exchange.body.get("tools")) and b"You MUST summarize" not in exchange.raw
    )
    return OpenCode(bench, int(name[-1]), f"http://127.0.0.1:{registry.getsockname()[1]}")


@pytest.fixture(params=HOSTS)
def host(request, make_bench):
    bench = make_bench(request.param)
    with socket.socket() as registry:
        registry.bind(("127.0.0.1", 0))
        installed = Installed(request.param, bench, driver_for(request.param, bench, registry))
        yield installed
    installed.ours("uninstall", "--yes")


def only(*names):
    return pytest.mark.parametrize("host", names, indirect=True)


def outgrows_and_recalls(host, files=7):
    driver, seen = host.driver, {}
    reads = [call(driver.shell(f"cat bed{number}.txt")) for number in range(files)]
    requests = turn(driver, [*reads, *recall(driver, seen)], "Read the beds")
    assert PROJECT_RULE in sent_text(requests[0])
    assert "bed 1\n" not in sent_text(requests[files])
    assert "<checkpoint>" in sent_text(requests[files])
    assert CODE in seen["expand"]


@pytest.mark.parametrize(
    "host",
    [
        pytest.param(name, marks=pytest.mark.main_scenario) if name == "claude" else name
        for name in HOSTS
    ],
    indirect=True,
)
def test_from_install_through_a_crash_and_an_upgrade_to_uninstall(host):
    bench = host.bench
    package = bench.home.parent / "site/unabridged"
    shutil.copytree(Path(unabridged.__file__).parent, package)
    bench.environment["PYTHONPATH"] = str(package.parent)
    host.configure('budget = "2k"')
    before = host.files()
    host.install()
    added = {path for path in host.files().keys() - before if ".local/share" not in str(path)}
    host.ours("remember", PROJECT_RULE)
    outgrows_and_recalls(host)
    assert f"{host.command} routed; last request" in " ".join(host.ours("status").split())

    host.kill_the_service()
    outgrows_and_recalls(host)

    (old,) = host.daemons()
    skill = package / "hosts/plugins/skills/managing-context/SKILL.md"
    skill.write_text(skill.read_text() + "\nNew in this release.\n")
    outgrows_and_recalls(host)
    wait_until(lambda: old not in host.daemons())
    assert all("New in this" in each.read_text() for each in added if each.name == "SKILL.md")

    host.ours("uninstall", "--yes")
    assert host.daemons() == []
    assert {path: path.read_bytes() for path in before} == before
    assert [path for path in added if path.exists()] == []
    (request,) = turn(host.driver, [Reply("Hello.")], "Hello")
    assert PROJECT_RULE not in sent_text(request)
    assert host.daemons() == []


@contextmanager
def in_the_services_place(host):
    """A program of the test's own on the port. It yields all that it is sent."""
    heard = []

    def listen(server):
        with suppress(OSError):
            while True:
                with server.accept()[0] as link:
                    heard.append(link.recv(2**16))
                    link.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    host.kill_the_service()
    with socket.create_server(("127.0.0.1", host.service.port)) as server:
        threading.Thread(target=listen, args=(server,), daemon=True).start()
        try:
            yield heard
        finally:
            server.shutdown(socket.SHUT_RDWR)


def only_challenges(heard):
    """Or the opening of a TLS handshake, which the host gives up."""
    return heard and all(
        each.startswith((b"POST /_unabridged/health", b"\x16")) and b"uthorization" not in each
        for each in heard
        if each
    )


def test_whatever_holds_the_port_gets_no_key_and_install_mends_it(host):
    host.install()
    with in_the_services_place(host) as heard:
        if host.name == "codex":
            with pytest.raises(AssertionError, match=r"held by a program.*`unabridged install`"):
                host.driver.converse("Hello")
        elif host.name == "gemini":
            host.driver.converse("Hello")
            assert "`unabridged install`" in host.driver.last.stdout + host.driver.last.stderr
        else:
            done = host.driver.converse("Hello") or host.driver.last
            assert "Nothing more to do." in done.stdout
            if host.name in ("pi", "opencode1", "claude"):
                assert "`unabridged install`" in done.stderr
        assert not host.bench.store().sessions()
        assert "another program holds" in host.ours("status")
        host.install()
        turn(host.driver, [Reply("Hello.")], "Hello")
        assert len(host.bench.store().sessions()) == 1
    assert only_challenges(heard), heard


@only("codex")
def test_codex_gives_a_chatgpt_login_to_no_other_certificate(host, tmp_path):
    bench, config, heard = host.bench, host.driver.config, []
    log_in_to_chatgpt(bench)
    config.write_text(f'chatgpt_base_url = "{bench.upstream}/backend-api"\n{config.read_text()}')
    host.install()

    def start_codex():
        given = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with bench.spawn(["codex", "debug", "models"], **given) as codex:
            codex.communicate()

    def listen(server):
        with suppress(OSError):
            while link := server.accept()[0]:
                heard.append(b"")
                with suppress(OSError), tls.wrap_socket(link, server_side=True) as secured:
                    heard.append(secured.recv(2**16))

    make_certificate(other := Service(tmp_path / "other"))
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(other.key_file)
    host.kill_the_service()
    with socket.create_server(("127.0.0.1", host.service.port)) as server:
        threading.Thread(target=listen, args=(server,), daemon=True).start()
        start_codex()
        server.shutdown(socket.SHUT_RDWR)
    assert set(heard) == {b""}

    host.install()
    start_codex()
    assert any("/v1/models" in each.path for each in bench.provider.exchanges)


@only("codex")
def test_codex_with_a_companys_authority_trusts_ours_and_its_commands_the_systems(host, tmp_path):
    make_certificate(Service(tmp_path / "company"))
    host.bench.environment["CODEX_CA_CERTIFICATE"] = str(tmp_path / "company/authority.pem")
    host.install()
    count = 'echo "$(grep -c BEGIN "$SSL_CERT_FILE") are trusted"'
    *_, last = turn(host.driver, [call(host.driver.shell(count)), Reply("Ok.")], "Count")
    system = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
    assert f"{system.count('BEGIN') + 1} are trusted" in sent_text(last)


@only("codex")
def test_codex_works_again_after_install_though_the_data_folder_was_deleted(host):
    host.driver.converse("Hello")
    host.install()
    shutil.rmtree(host.service.folder.parent)
    wait_until(lambda: not host.daemons())
    with pytest.raises(AssertionError, match="`unabridged install`"):
        host.driver.converse("Hello")
    host.install()
    turn(host.driver, [Reply("Hello.")], "Hello")
    assert len(host.bench.store().sessions()) == 1


@only("gemini")
def test_gemini_sends_no_key_without_a_prompt_nor_to_a_port_that_the_service_left(host):
    bench = host.bench
    host.install()
    turn(host.driver, [Reply("Hello.")], "Hello")
    turn(host.driver, [Reply("Yes.")], "Anything else", resume=True)
    with in_the_services_place(host) as heard, bench.terminal(["gemini"]) as terminal:
        terminal.wait_for("ctx waits for its service")
        terminal.type("First try")
        terminal.wait_for("held by a program")
        host.install()
        terminal.type("Second try")
        terminal.wait_for("Restart Gemini CLI")
    assert only_challenges(heard), heard


@only("gemini")
def test_gemini_with_no_terminal_sends_no_key_for_a_title_or_to_compress(host):
    bench = host.bench
    host.install()
    turn(host.driver, [call(host.driver.shell("cat bed1.txt")), Reply("Read.")], "Read one bed")
    turn(host.driver, [Reply("Yes.")], "Anything else", resume=True)
    with in_the_services_place(host) as heard:
        host.driver.converse("/compress", resume=True)
        assert "held by a program" in host.driver.last.stdout + host.driver.last.stderr
        assert "Read one bed" in bench.run(["gemini", "--list-sessions"]).stdout
    assert only_challenges(heard), heard


@only("gemini")
def test_geminis_auto_memory_is_held_back(host):
    bench = host.bench
    host.driver.configure(experimental={"autoMemory": True})
    turn(host.driver, [Reply("Hello.")], "Hello")
    # It reads only sessions that are long and have lain idle.
    (saved,) = bench.home.glob(".gemini/tmp/*/chats/*.jsonl")
    more = [{"id": str(n), "type": "user", "content": [{"text": "More"}]} for n in range(10)]
    more.append({"$set": {"lastUpdated": (datetime.now(UTC) - timedelta(days=1)).isoformat()}})
    saved.write_text(saved.read_text() + "".join(f"{json.dumps(each)}\n" for each in more))
    host.install()
    with in_the_services_place(host) as heard, bench.terminal(["gemini"]) as terminal:
        terminal.wait_for("ctx waits for its service")
        wait_until(lambda: any(bench.home.glob(".gemini/tmp/**/.extraction-state.json")))
    assert only_challenges(heard), heard


@only("gemini")
def test_gemini_sends_no_key_to_a_port_that_is_taken_in_the_middle_of_a_turn(host):
    host.install()
    os.mkfifo(pipe := host.bench.project / "pipe.txt")
    host.bench.plan[:] = [call(host.driver.shell("cat pipe.txt")), Reply("Done.")]
    with ThreadPoolExecutor() as pool:
        prompted = pool.submit(host.driver.converse, "Read")
        output = pipe.open("w")
        with in_the_services_place(host) as heard:
            output.close()
            prompted.result()
    assert "held by a program" in host.driver.last.stdout + host.driver.last.stderr
    assert only_challenges(heard), heard


@only("gemini")
def test_gemini_compresses_only_through_the_service(host):
    host.install()
    turn(host.driver, [call(host.driver.shell("cat bed1.txt")), Reply("Read.")], "Read one bed")
    with host.bench.terminal(["gemini", "--resume=latest"]) as terminal:
        terminal.wait_for("✦")
        time.sleep(3)
        with in_the_services_place(host) as heard:
            terminal.type("/compress")
            terminal.wait_for("ctx waits for its service")
        terminal.wait_for("compressed from")
    assert only_challenges(heard), heard


def test_a_turn_goes_on_after_a_kill_and_the_port_is_never_free(host):
    host.install()
    os.mkfifo(pipe := host.bench.project / "pipe.txt")

    def kill_while_the_tool_reads():
        with pipe.open("w") as output:
            os.kill(process := host.daemons()[0], signal.SIGKILL)
            wait_until(lambda: process not in host.daemons())
            try:
                socket.create_server(("127.0.0.1", host.service.port)).close()
            except OSError as error:
                output.write(error.strerror)

    threading.Thread(target=kill_while_the_tool_reads, daemon=True).start()
    *_, last = turn(host.driver, [call(host.driver.shell("cat pipe.txt")), Reply("Done.")], "Read")
    assert "already in use" in sent_text(last)


@only(*HOSTS[:-1])
def test_an_open_session_has_its_commands_and_outlives_the_service(host):
    bench, is_codex = host.bench, host.name == "codex"
    host.install()
    with host.terminal() as terminal:
        if is_codex:
            terminal.wait_for("Trust all and continue")
            terminal.tmux("send-keys", "Down", "Enter")
        terminal.wait_for("Ask Codex" if is_codex else "ctx ready")
        if host.name == "opencode2":
            # It drops an Enter while its background service starts.
            terminal.wait_for("Build ·")
        for word in ("First", "Second"):
            bench.plan[:] = [Reply(f"{word} answer.")]
            terminal.type(f"{word} question")
            terminal.wait_for(f"{word} answer.")
            wait_until(lambda: f"{word} answer" in host.ours("grep", "--literal", word))  # noqa: B023
            host.kill_the_service()
        terminal.type("ctx: status" if is_codex else "/ctx status")
        terminal.wait_for("the host sent")

        # A file that is no store keeps the service from starting.
        store = host.service.folder.parent / "store.db"
        for each in store.parent.glob("*.db*"):
            each.unlink()
        store.write_text("no database, and long enough to show it" * 9)
        host.kill_the_service()
        if host.name.startswith("opencode"):
            terminal.wait_for("uninstall")
            terminal.tmux("send-keys", "Escape")
            time.sleep(1)
        bench.plan[:] = [Reply("Third answer.")]
        terminal.type("Third question")
        if not is_codex:
            terminal.wait_for("Third answer.")
        if not host.name.startswith("opencode"):
            terminal.wait_for("uninstall")


def test_run_beside_an_install_doubles_nothing(host):
    driver, bench = host.driver, host.bench
    bench.plain_names = False
    (alone,) = turn(driver, [Reply("Hello.")], "Hello")
    host.install()
    plan = [call(driver.shell("cat bed1.txt")), *recall(driver, seen := {})]
    first, *_ = turn(driver, plan, "Read one bed")
    assert CODE in seen["expand"]
    assert first.path == alone.path
    for text in (b"managing-context", b"Search every message"):
        assert 0 < first.raw.count(text) <= alone.raw.count(text)
    assert host.service.last_requests() == {}


def test_history_from_before_the_hosts_compaction_is_recovered(host):
    driver = host.driver
    turn(driver, [call(driver.shell("cat bed1.txt")), Reply("Read.")], RULE, direct=True)
    turn(driver, [Reply("Yes.")], "Anything else", resume=True, direct=True)
    driver.compact(direct=True)
    host.install()
    requests = turn(driver, recall(driver, seen := {}), "Carry on", resume=True, direct=True)
    assert scenarios.gives_the_rule_as_the_users(requests[0])
    assert CODE in seen["expand"]


@only("claude", "opencode1", "opencode2")
def test_a_subagent_recalls_from_its_own_log(host):
    host.install()
    turn(host.driver, [Reply("Hello.")], "Hello")
    (session,) = host.bench.store().sessions()
    scenarios.subagent(host.driver, session.id)


@only("claude")
def test_claude_code_goes_where_its_project_sends_it_and_may_open_only_the_mirror(host):
    bench, driver = host.bench, host.driver
    host.configure('mode = "mirror"')
    host.install()
    settings = {"env": {"ANTHROPIC_BASE_URL": f"{bench.upstream}/project"}}
    bench.write("../garden/.claude/settings.json", json.dumps(settings))
    diary, driver.flags = bench.write("diary.txt", "medlar-42"), ["--permission-mode", "manual"]
    plan = [
        lambda each: call(ToolCall("Read", {"file_path": str(editing.mirror_path(each))})),
        call(ToolCall("Read", {"file_path": str(diary)})),
        Reply("Ok."),
    ]
    first, mirror, last = turn(driver, plan, "Look around")
    assert first.path.startswith("/project/v1/messages")
    assert "[[LIVE_CONTEXT version" in scenarios.last_result(mirror)
    assert "medlar-42" not in sent_text(last)


def test_nothing_is_logged_in_a_project_that_is_off(host):
    driver = host.driver
    host.configure('mode = "off"')
    host.install()
    turn(driver, [call(driver.shell("cat bed1.txt")), Reply("Read.")], "Read one bed")
    host.kill_the_service()
    driver.compact()
    if host.name == "claude":
        driver.flags = ["--system-prompt", "Be brief."]
        turn(driver, [Reply("Hello.")], "Hello")
    assert host.service.last_requests()
    assert not host.bench.store().sessions()


@only("codex")
def test_codex_with_no_base_url_of_its_own_is_sent_to_its_logins_server(host):
    """An HTTP proxy of the test's own reads where the service wants to go, and goes nowhere."""
    bench, config = host.bench, host.driver.config
    host.driver.converse("Hello")
    config.write_text(re.sub("openai_base_url.*", "", config.read_text()))
    with socket.create_server(("127.0.0.1", 0)) as gate:
        gate.settimeout(PATIENCE / 4)
        address = f"http://127.0.0.1:{gate.getsockname()[1]}"
        bench.environment |= {"HTTPS_PROXY": address, "NO_PROXY": "127.0.0.1"}
        assert "Codex is set up" in host.install()
        del bench.environment["HTTPS_PROXY"]
        with bench.spawn(["codex", "exec", "Hello"], stdin=subprocess.DEVNULL):
            # The Codex that `install` asked has the proxy too, and may have called it for models.
            asked = b""
            while b"aiohttp" not in asked:
                with gate.accept()[0] as link:
                    asked = link.recv(1000)
            assert asked.startswith(b"CONNECT api.openai.com:443")
