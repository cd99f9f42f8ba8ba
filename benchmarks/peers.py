"""Long sessions through unabridged and cliffcompaction: modelled cost, and names lost.

python -m benchmarks.peers FOLDER --cliff PATH

Both run as real proxies in front of a recorder, and get the same Chat Completions requests.
"""

import argparse
import http.client
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks import names
from benchmarks.sessions import session_files
from benchmarks.stand_in import stand_in
from unabridged.actions.report.cost import CACHE_READ, CACHE_WRITE
from unabridged.core.budget.tokens import message_tokens
from unabridged.core.model.messages import Message
from unabridged.engine.tokenizer import count_tokens
from unabridged.transcripts import read_transcript
from unabridged.transcripts.repair import sendable
from unabridged.wire import FORMATS
from unabridged.wire.request import split

BUDGET = 48_000
LONG = 900_000
# A handover as long as is asked for at most, at the usual price of output against input.
HANDOVER_OUTPUT, OUTPUT_PRICE = 1000, 5


@dataclass
class Score:
    steps: int = 0
    lacking: int = 0
    over_budget: int = 0
    cost: float = 0
    direct_cost: float = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return f"{self.cost / self.direct_cost:>6.3f} {self.lacking:>7} {self.over_budget:>5}"


class Meter:
    """Prices each request against the one before: the messages that they open with are cached."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, set[str]]] = {}
        self._previous: list[Message] = []
        self.cost = 0.0

    def send(self, messages: list[Message]) -> int:
        total, cached, unbroken = 0, 0, True
        for at, message in enumerate(messages):
            total += self._measure(message)[0]
            unbroken &= at < len(self._previous) and (
                self._previous[at].body_hash == message.body_hash
            )
            cached = total if unbroken else cached
        self.cost += cached * CACHE_READ + (total - cached) * CACHE_WRITE
        self._previous = messages
        return total

    def names(self, messages: list[Message]) -> set[str]:
        return set().union(*(self._measure(message)[1] for message in messages))

    def _measure(self, message: Message) -> tuple[int, set[str]]:
        if message.body_hash not in self._known:
            measured = message_tokens(message, count_tokens), names.shown([message])
            self._known[message.body_hash] = measured
        return self._known[message.body_hash]


class Recorder(BaseHTTPRequestHandler):
    received = b""
    reply = b""
    own_cost = 0.0

    def do_POST(self) -> None:
        request, reply = self.rfile.read(int(self.headers["Content-Length"])), Recorder.reply
        if self.path.startswith("/summarizer/"):
            asked = json.loads(request)
            source = "\n".join(str(message["content"]) for message in asked["messages"])
            Recorder.own_cost += count_tokens(f"{source} {asked.get('tools', '')}")
            reply = _said(stand_in(source.rpartition("<record>")[2]))
        elif b"Reply with a handover" in request[-8000:]:
            *repeated, question = split(FORMATS["chat"], request).messages
            cached = sum(message_tokens(message, count_tokens) for message in repeated)
            Recorder.own_cost += cached * CACHE_READ + count_tokens(question.text) * CACHE_WRITE
            Recorder.own_cost += HANDOVER_OUTPUT * OUTPUT_PRICE
            reply = _said(stand_in(" ".join(message.text for message in repeated)))
        else:
            Recorder.received = request
        body = b'{"choices": [{"message": %b}]}' % reply
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _said(text: str) -> bytes:
    return json.dumps({"role": "assistant", "content": text}).encode()


def chat_item(message: Message) -> bytes:
    item: dict[str, object] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        item["tool_call_id"] = message.call_id
    if thinking := "".join(block.text for block in message.thinking):
        item["reasoning_content"] = thinking
    if message.calls:
        item["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.calls
        ]
    return json.dumps(item).encode()


def score(messages: list[Message], port: int) -> Score:
    result, proxied, direct = Score(), Meter(), Meter()
    items: list[bytes] = []
    history: list[Message] = []
    seen: set[str] = set()
    forwarded = None
    Recorder.own_cost = 0
    for message in messages:
        if message.role == "assistant":
            body = b'{"model": "benchmark", "messages": [%b]}' % b",".join(items)
            Recorder.reply = chat_item(message)
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", "/v1/chat/completions", body, headers)
                if (status := connection.getresponse().status) != 200:
                    raise SystemExit(f"a proxy answered {status}")
            forwarded = split(FORMATS["chat"], Recorder.received, forwarded)
            direct.send(list(history))
            result.steps += 1
            result.over_budget += proxied.send(forwarded.messages) > BUDGET
            result.lacking += bool(names.lacking(message, seen, proxied.names(forwarded.messages)))
        items.append(chat_item(message))
        history.append(FORMATS["chat"].read(json.loads(items[-1]))[0].message)
        seen |= direct.names(history[-1:])
    result.cost, result.direct_cost = proxied.cost + Recorder.own_cost, direct.cost
    return result


@contextmanager
def running(command: list[str]) -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen([*command, "--port", str(port)], env={"HOME": home}, **quiet) as proxy,
    ):
        try:
            while not _listens(port):
                if proxy.poll() is not None:
                    raise SystemExit(f"{command[0]} did not start")
                time.sleep(0.1)
            yield port
        finally:
            proxy.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cliff", help="the `cliff` command of cliffcompaction 0.1.0")
    arguments = parser.parse_args()
    recorder = ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=recorder.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{recorder.server_port}"
    ours = [
        sys.executable,
        "-m",
        "unabridged",
        "serve",
        f"--budget={BUDGET}",
        f"--upstream={upstream}",
        "--pointers=off",
    ]
    proxies = {
        "no model": [*ours, "--summarizer=none"],
        "with handovers": ours,
        "with summaries": [*ours, f"--summarizer-url={upstream}/summarizer"],
    }
    if arguments.cliff:
        upstreams = [f"--{name}-upstream={upstream}" for name in ("openai", "anthropic")]
        proxies["cliff"] = [arguments.cliff, "serve", f"--threshold={BUDGET}", *upstreams]
    totals = dict.fromkeys(proxies, Score())
    print(f"{'':<38}", *(f"{name:>20}" for name in proxies))
    print(f"{'session':<32} steps", *(f"{'cost lacking  over':>20}" for _ in proxies))
    for path in session_files(arguments.folder, LONG):
        messages = [record.message for record in sendable(read_transcript(path)).records]
        scores = []
        for name, command in proxies.items():
            with running(command) as port:
                scores.append(score(messages, port))
            totals[name] += scores[-1]
        print(f"{path.name:<32} {scores[0].steps:>5}", *scores, flush=True)
    print(f"{'all':<32} {totals['no model'].steps:>5}", *totals.values())


if __name__ == "__main__":
    main()
