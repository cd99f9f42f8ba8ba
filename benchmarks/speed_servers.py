"""The processes under test, and the upstream behind them. Linux only.

As a program, this is the bare pass-through proxy, or `unabridged` with a clock that can jump.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

_NOTES = b'{"choices":[{"message":{"content":"RULES\\n- none\\nSTATE\\n- busy\\nOPEN\\n- none"}}]}'
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\n%b\r\n\r\n"


class Upstream:
    """Reads a request without parsing it, and sends the reply that it was given."""

    def __init__(self) -> None:
        self.events: Callable[[int], list[bytes]] = lambda tokens: []
        self.whole: Callable[[int], bytes] = lambda tokens: b"{}"
        self.pause = 0.0
        self.sent: list[tuple[float, bytes]] = []
        self.own_seconds = 0.0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        body = bytearray()
        with connection, connection.makefile("rb") as reader, contextlib.suppress(OSError):
            while head := b"".join(iter(lambda: reader.readline().rstrip(b"\r\n"), b"")):
                length = re.search(rb"(?i)content-length: (\d+)", head)
                size = int(length[1]) if length else 0
                if size > len(body):
                    body = bytearray(size * 2)
                reader.readinto(memoryview(body)[:size])
                self._answer(connection, head, body, size)

    def _answer(self, connection: socket.socket, asked: bytes, body: bytearray, size: int) -> None:
        began = time.perf_counter()
        streamed = re.search(rb'"stream": ?true', body[:200] + body[max(0, size - 400) : size])
        if not streamed and b":streamGenerateContent" not in asked:
            # ctxkeeper asks for its replies whole, and for its notes with no tools.
            is_turn = body.rfind(b'"tools"', 0, size) >= 0
            reply = self.whole(size // 4) if is_turn else _NOTES
            head = _HEAD % (b"application/json", b"Content-Length: %d" % len(reply))
            self.own_seconds += time.perf_counter() - began
            connection.sendall(head + reply)
            return
        events = self.events(size // 4)
        chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in [*events, b""]]
        head = _HEAD % (b"text/event-stream", b"Transfer-Encoding: chunked")
        self.own_seconds += time.perf_counter() - began
        if not self.pause:
            connection.sendall(b"".join([head, *chunks]))
            return
        connection.sendall(head)
        for chunk in chunks:
            time.sleep(self.pause)
            self.sent.append((time.perf_counter(), chunk))
            connection.sendall(chunk)


@dataclass
class Server:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        # The id that clock_getcpuclockid(3) would give. /proc counts only in steps of 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2)

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def skip_an_hour(self) -> None:
        os.kill(self.pid, signal.SIGUSR1)


@contextlib.contextmanager
def running(command: list[str], environment: dict[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = Path(environment["HOME"], f"{port}.log")
    with (
        log.open("w") as out,
        subprocess.Popen(
            [*command, "--port", str(port)], env=environment, stdout=out, stderr=out
        ) as process,
    ):
        try:
            while not _listens(port):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Server(process.pid, port)
        finally:
            process.terminate()
    if "Traceback" in (output := log.read_text()):
        raise SystemExit(f"{' '.join(command)} reported a fault:\n{output[-3000:]}")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _pass_through(upstream: str, port: int) -> None:
    import aiohttp
    from aiohttp import web

    async def application() -> web.Application:
        client = aiohttp.ClientSession(upstream, auto_decompress=False)

        async def forward(request: web.Request) -> web.StreamResponse:
            headers = {name: value for name, value in request.headers.items() if name != "Host"}
            # request.read() copies a large body more often.
            body = b"".join([chunk async for chunk in request.content.iter_any()])
            async with client.post(request.raw_path, data=body, headers=headers) as answer:
                response = web.StreamResponse(headers={"Content-Type": answer.content_type})
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            return response

        app = web.Application()
        app.router.add_post("/{path:.*}", forward)
        return app

    web.run_app(application(), host="127.0.0.1", port=port, access_log=None, shutdown_timeout=0)


def _unabridged(arguments: list[str]) -> None:
    """SIGUSR1 moves the clock on by an hour, so that a session can go idle at once."""
    real_time, skips = time.time, []
    time.time = lambda: real_time() + 3600 * len(skips)
    signal.signal(signal.SIGUSR1, lambda *_: skips.append(1))
    from unabridged.cli import main

    main(arguments)


if __name__ == "__main__":
    if sys.argv[1] == "floor":
        _pass_through(sys.argv[2], int(sys.argv[-1]))
    else:
        _unabridged(sys.argv[1:])
