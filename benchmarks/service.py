"""The service's memory, idle and after many sessions, and what it costs to start. Linux only."""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median
from urllib.parse import urlsplit

from benchmarks.speed_servers import Server, Upstream
from benchmarks.speed_session import steps
from unabridged.service import Service, set_up, take_down

SETTINGS = 'budget = "48k"\nwindow = "200k"\nsummarizer = "none"\n'
TOOLS = [{"name": "Read", "description": "Reads a file. " * 2000, "input_schema": {}}]
PROJECTS = 20


def converse(url: str, name: str, folder: Path, history: list[dict], turns: int) -> None:
    """The last few turns of a conversation, each of which resends all before it."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    headers = {"content-type": "application/json", "x-claude-code-session-id": name}
    system = f"Working directory: {folder}\nSession {name}.\n" + "Be careful and brief. " * 700
    for left in reversed(range(turns)):
        messages = history[: len(history) - 2 * left]
        body = {"model": "m", "max_tokens": 4096, "system": system, "tools": TOOLS}
        body |= {"messages": messages}
        connection.request("POST", f"{address.path}/v1/messages", json.dumps(body), headers)
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            response.read()
    connection.close()


def history_of(name: str, results: list[str]) -> list[dict]:
    history: list[dict] = [{"role": "user", "content": f"Review these modules for {name}."}]
    for number, result in enumerate(results):
        call = f"toolu_{name}_{number}"
        use = {
            "type": "tool_use",
            "id": call,
            "name": "Read",
            "input": {"file_path": f"{number}.py"},
        }
        answer = {"type": "tool_result", "tool_use_id": call, "content": result}
        history += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
    return history


def reply(tokens: int) -> bytes:
    usage = {"input_tokens": tokens, "output_tokens": 2}
    message = {"type": "message", "role": "assistant", "stop_reason": "end_turn", "usage": usage}
    return json.dumps(message | {"content": [{"type": "text", "text": "Done."}]}).encode()


def timed(command: list[str]) -> str:
    walls, cpus = [], []
    for _ in range(5):
        began, cpu = time.perf_counter(), sum(getrusage(RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        walls.append(time.perf_counter() - began)
        cpus.append(sum(getrusage(RUSAGE_CHILDREN)[:2]) - cpu)
    return f"{1000 * median(walls):.0f} ms (CPU {1000 * median(cpus):.0f})"


def measure(home: Path, sessions: int, rest: float) -> None:
    (home / "config.toml").write_text(SETTINGS)
    folders = [home / f"project{number}" for number in range(PROJECTS)]
    for folder in folders:
        folder.mkdir()
        (folder / ".unabridged.toml").write_text('profile = "balanced"\n')
    upstream, service, began = Upstream(), Service.here(), time.perf_counter()
    upstream.whole = reply
    try:
        set_up(service)
        print(f"the service's start: {1000 * (time.perf_counter() - began):.0f} ms")
        found = subprocess.check_output(["pgrep", "-f", f"unabridged.daemon {service.folder}"])
        server = Server(int(found), service.port)
        url, results = (
            service.route(f"http://127.0.0.1:{upstream.port}"),
            (s.follows for s in steps()),
        )
        print(f"just started: {server.megabytes():.0f} MB")
        converse(url, "first", folders[0], history_of("first", []), 1)
        time.sleep(rest)
        print(f"idle after one prompt: {server.megabytes():.0f} MB")
        for number in range(sessions):
            # Every tenth session outgrows its budget.
            length = 10 if number % 10 else 100
            history = history_of(name := f"s{number}", list(islice(results, length)))
            converse(url, name, folders[number % PROJECTS], history, 3)
        print(f"just after {sessions} sessions: {server.megabytes():.0f} MB")
        time.sleep(rest)
        print(f"{rest:.0f} s later: {server.megabytes():.0f} MB")
        print(f"at most: {server.megabytes('VmHWM'):.0f} MB")
        print("python -c pass:", timed([sys.executable, "-c", "pass"]))
        print("the check before a prompt:", timed(service.command()))
        print("run -- true:", timed([sys.executable, "-m", "unabridged", "run", "--", "true"]))
    finally:
        take_down(service)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=500)
    parser.add_argument(
        "--rest", type=float, default=10, help="seconds of quiet that count as idle"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["UNABRIDGED_HOME"] = home
        measure(Path(home), given.sessions, given.rest)


if __name__ == "__main__":
    main()
