"""The launcher, with ordinary programs in the host's place."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.host import sent_text
from tests.support.provider import Provider, Reply, serving
from tests.support.rig import cli, cli_json

RUN = [sys.executable, "-m", "unabridged", "run"]

ASK = """
import json, os, sys, urllib.request
def post(url, body, headers={}):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return error.code
def ask(text, session="mine"):
    tools = [{"type": "function", "function": {"name": "read"}}]
    body = {"model": "m", "tools": tools, "messages": [{"role": "user", "content": text}]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    post(url, body, {"X-Unabridged-Session": session})
def control(route, token=open(os.environ["UNABRIDGED_TOKEN_FILE"]).read(), **body):
    url = f"{os.environ['UNABRIDGED_CONTROL']}/{route}"
    return post(url, body, {"Authorization": f"Bearer {token}"})
"""


@pytest.fixture
def provider(monkeypatch):
    with serving(provider := Provider()) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        yield provider


def run(script, *options):
    command = [*RUN, *options, "--", sys.executable, "-c", ASK + script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_any_command_gets_base_urls_and_its_exit_code_is_passed_on(provider, home):
    done = run("ask('hello'); print('out'); sys.exit(7)")
    assert (done.returncode, done.stdout) == (7, "out\n")
    assert provider.exchanges[0].path == "/v1/chat/completions"
    (line,) = done.stderr.splitlines()
    assert line.startswith("unabridged: 1 request, ")
    assert line.endswith("session mine is stored.")
    assert not list((home / "launches").iterdir())


def test_a_user_who_exempts_everything_from_their_network_proxy_stays_exempt(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://corporate.test")
    monkeypatch.setenv("no_proxy", "*")
    assert run("print(urllib.request.proxy_bypass('inner.test'))").stdout == "True\n"


def test_a_star_among_other_exemptions_does_not_stand_in_for_the_loopback(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://corporate.test")
    monkeypatch.setenv("no_proxy", "inner.test,*")
    assert run("print(urllib.request.proxy_bypass('127.0.0.1'))").stdout == "True\n"


def test_a_command_on_bedrock_is_told_first_that_nothing_can_be_signed(provider, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", os.environ["ANTHROPIC_BASE_URL"])
    done = run("""
print("started", file=sys.stderr)
post(os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] + "/model/m/converse", {})
""")
    assert done.stderr.index("aws sso login") < done.stderr.index("started")
    assert "Converse" in done.stderr


def test_the_last_line_counts_the_sessions_of_a_launch_and_names_the_latest(provider):
    (line,) = run("ask('one', 'a'); ask('two', 'b'); ask('three', 'a')").stderr.splitlines()
    assert line.startswith("unabridged: 3 requests in 2 sessions, ")
    assert line.endswith("each is stored, the latest as a.")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_another_user_who_knows_the_base_url_cannot_use_it(provider):
    script = """
import encodings.idna
ask("mine")
os.seteuid(54321)
ask("theirs")
print(post(os.environ["OPENAI_BASE_URL"] + "/embeddings", {}))
"""
    assert run(script).stdout == "403\n"
    assert [each.body["messages"][0]["content"] for each in provider.exchanges] == ["mine"]
    assert not cli_json("grep", "theirs", "--scope", "all")["hits"]


def test_a_handover_in_flight_is_finished_after_the_host_has_gone(provider, home):
    asked, gone = home / "asked", threading.Event()

    def answer(exchange):
        if "Reply with a handover" not in sent_text(exchange):
            return Reply("Done.")
        asked.touch()
        gone.wait(60)
        return Reply("## Findings\n- The soil in each bed is too wet for the seed.")

    provider.script = answer
    script = f"""
import time
messages = []
for n in range(12):
    messages += [{{"role": "user", "content": f"bed {{n}}?"}}]
    messages += [{{"role": "assistant", "content": "The soil is too wet for the seed. " * 100}}]
tools = [{{"type": "function", "function": {{"name": "read"}}}}]
body = {{"model": "m", "tools": tools, "messages": [*messages, messages[0]]}}
post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {{"X-Unabridged-Session": "mine"}})
for _ in range(600):
    if not os.path.exists({str(asked)!r}):
        time.sleep(0.05)
"""
    command = [*RUN, "--budget", "16k", "--handover", "request", "--", sys.executable, "-c"]
    with subprocess.Popen([*command, ASK + script], stderr=subprocess.PIPE, text=True) as launcher:
        assert "finish its handover" in launcher.stderr.readline()
        gone.set()
        assert launcher.wait(60) == 0
    assert "too wet" in cli("expand", "s1", "--session", "mine").output


def test_it_says_so_when_no_request_arrived(provider):
    assert "no request came through the proxy" in run("").stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signals_reach_the_host(provider, number):
    # Under nohup or in the background, the signal would start out ignored.
    script = f"from signal import *; signal({number:d}, SIG_DFL); print(flush=True); pause()"
    command = [*RUN, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as launcher:
        launcher.stdout.readline()
        launcher.send_signal(number)
        assert launcher.wait() == 128 + number


def test_several_can_run_at_once(provider):
    launchers = [
        subprocess.Popen([*RUN, "--", sys.executable, "-c", f"{ASK}ask('hi', 's{n}')"])
        for n in range(3)
    ]
    assert [launcher.wait() for launcher in launchers] == [0, 0, 0]
    assert len(cli_json("sessions")["sessions"]) == 3


def test_a_missing_host_gets_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = subprocess.run([*RUN, "--", "pi"], capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "npm install -g" in line) == (127, True)


def test_an_unknown_version_gets_one_line_and_starts(monkeypatch, tmp_path):
    (tmp_path / "pi").write_text("#!/bin/sh\necho 0.74.2\n")
    (tmp_path / "pi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run([*RUN, "--", "pi"], capture_output=True, text=True, check=False)
    assert done.stderr.startswith("unabridged: Pi 0.74.2 is untested (tested: 1.10.0)")
    assert done.stdout == "0.74.2\n"


def test_control_routes_need_the_token_and_never_take_the_latest_session(provider):
    script = """
ask("sow the parsnips")
lines = ["grep --role user parsnips", "budget 30k", "", "nonsense", "undo now"]
print(json.dumps([
    control("status", token="wrong", session="mine"),
    oct(os.stat(os.environ["UNABRIDGED_TOKEN_FILE"]).st_mode & 0o777),
    control("status", session="mine")["line"],
    control("command", line="status"),
    *(control("command", session="mine", line=line) for line in lines),
]))
"""
    refused, mode, line, unnamed, *answers = json.loads(run(script).stdout)
    assert (refused, mode) == (401, "0o600")
    assert line.startswith("ctx ")
    assert line.endswith(" / 128k")
    assert "nothing is stored for this conversation" in unnamed["error"]
    assert answers[0]["text"].startswith("m1 user")
    assert answers[0]["text"].endswith("\n    sow the parsnips")
    assert "is 30k tokens" in answers[1]["text"]
    assert answers[2]["text"].startswith("Session  mine")
    assert "There is no command 'nonsense'" in answers[3]["text"]
    assert answers[4] == {"error": "undo does not take 'now'"}


def test_the_prompt_hook_takes_commands_from_the_user_and_not_from_a_subagents_prompt(provider):
    script = """
from unabridged.hosts.hooks import prompt
ask("hello")
prompt(None, {"session_id": "mine", "prompt": "ctx: budget 30k"})
print(prompt(None, {"session_id": "mine", "agent_id": "a", "prompt": "ctx: budget 40k"}))
"""
    assert run(script).stdout == "{}\n"
    assert cli_json("config", "budget", "--session", "mine")["settings"][0]["value"] == "30k"


def test_a_handoff_gives_only_the_first_new_conversation_the_old_log(provider):
    run("ask('Never water at noon.', 'old')")
    run("ask('Never water at noon.', 'new'); ask('Hello.', 'cleared')", "--from", "old")
    assert 'm1 user: "Never water at noon."' in sent_text(provider.exchanges[1])
    assert "<checkpoint>" not in sent_text(provider.exchanges[2])
    assert "<project-briefing" in sent_text(provider.exchanges[2])
    assert cli("expand", "new:m2", "--raw").stdout == "ok"
    assert cli_json("status", "--session", "old")["messages"] == 2


def test_a_handoff_from_nothing_is_refused_before_the_host_starts(provider):
    for source in ("nobody", "missing.jsonl"):
        done = run("print('started')", "--from", source)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)


def test_a_handoff_masks_the_old_sessions_secrets(provider):
    key = "sk-proj-" + "a1B2" * 8
    run(f"ask('Deploy with {key} today.', 'old')")
    run("ask('Go on.', 'new')", "--from", "old")
    assert "Deploy with [secret] today." in sent_text(provider.exchanges[1])
    assert b"a1B2" not in provider.exchanges[1].raw


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_nothing_is_said_after_what_calls_no_model(monkeypatch, tmp_path, argument):
    (tmp_path / "pi").write_text("#!/bin/sh\necho 1.10.0\n")
    (tmp_path / "pi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert subprocess.run([*RUN, "pi", argument], capture_output=True, check=True).stderr == b""


def test_the_mirror_folder_is_private_and_made_only_when_some_model_needs_it(provider, home):
    run("")
    assert not (home / "mirrors").exists()
    (home / "config.toml").write_text('[models."qwen*"]\nmirror = true')
    run("")
    folders = (home / "mirrors", *(home / "mirrors").iterdir())
    assert [each.stat().st_mode & 0o777 for each in folders] == [0o700, 0o700]


def test_the_trace_goes_to_a_private_file_and_not_to_the_host(provider, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = run("ask('hello'); print(control('status', session='mine')['notices'])", "--verbose")
    (trace,) = tmp_path.glob("unabridged-*.log")
    assert done.stderr.splitlines()[:-1] == [f"unabridged: the trace is in {trace}"]
    assert (done.stdout, trace.stat().st_mode & 0o777) == ("[]\n", 0o600)
    assert "mine" in trace.read_text()


@pytest.mark.parametrize("flag", ["--verbose", "--no-verbose"])
def test_a_command_traces_on_stderr(flag):
    Path("saved.jsonl").write_text(
        '{"role": "user", "content": "Hello."}\n{"role": "assistant", "content": "Yes."}\n'
    )
    done = cli("replay", "saved.jsonl", "--json", flag)
    assert json.loads(done.stdout)
    assert bool(re.match(r"\d\d:\d\d:\d\d\.\d{3} ", done.stderr)) == (flag == "--verbose")
