"""200 sessions at once: two replicas on PostgreSQL against one proxy on SQLite. Linux only.

tests/with_postgres.sh .venv/bin/python -m benchmarks.gateway
"""

import argparse
import asyncio
import contextlib
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from statistics import mean, median, quantiles

import aiohttp
from aiohttp import web

from benchmarks.speed_hosts import ClaudeCode
from benchmarks.speed_servers import Server, running
from benchmarks.speed_session import OPENING, STEPS_IN_A_TURN, Step, steps
from tests.support import postgres
from unabridged.store import open_store
from unabridged.store.records import Token, token_hash

TOKEN = "benchmark"
TURNS_OF_A_SESSION = 8
FIRST, STAYS, MOVED, UNSEEN = KINDS = ("first request", "stays", "moved back", "moved, never seen")
FAILED = "failed"
STEPS = list(islice(steps(), 40 * STEPS_IN_A_TURN))


class Agent:
    """It joins with 2 to 13 steps behind it, so that many sessions outgrow the budget."""

    def __init__(self, number: int) -> None:
        self.host, self.chooser = ClaudeCode(f"s{number}"), random.Random(number)
        self.host.headers["X-Unabridged-Token"] = TOKEN
        self.host.history = [self.host.user(f"{OPENING} Ticket {number}.")]
        self.visited: list[int] = []
        self._numbers = count(number * 10_000 + self.chooser.randrange(len(STEPS)))
        for _ in range(self.chooser.randrange(2, 14)):
            self.host.add(self.next_step())

    def next_step(self) -> Step:
        """Its text is its own, since the store keeps equal texts once."""
        step = STEPS[(number := next(self._numbers)) % len(STEPS)]
        return replace(step, number=number, follows=f"{step.follows}\n({number})")

    def choose(self, ports: list[int]) -> tuple[int, str]:
        port, before = self.chooser.choice(ports), self.visited
        self.visited = [*before, port]
        if not before or before[-1] == port:
            return port, STAYS if before else FIRST
        return port, MOVED if port in before else UNSEEN


@dataclass
class Load:
    client: aiohttp.ClientSession
    upstream: int = 0
    replying: dict[str, tuple[Agent, Step]] = field(default_factory=dict)

    async def answer(self, request: web.BaseRequest) -> web.Response:
        size = sum([len(chunk) async for chunk in request.content.iter_any()])
        if not (name := request.headers.get(ClaudeCode.session_header)) or not size:
            return web.Response(status=404)
        agent, step = self.replying[name]
        events = b"".join(agent.host.events(step, size // 4))
        return web.Response(body=events, content_type="text/event-stream")

    async def turn(self, agent: Agent, ports: list[int]) -> tuple[str, float]:
        host, step, (port, kind) = agent.host, agent.next_step(), agent.choose(ports)
        self.replying[name := host.headers[host.session_header]] = agent, step
        url, body, began = f"http://127.0.0.1:{port}{host.path}", host.body(), time.perf_counter()
        async with self.client.post(url, data=body, headers=host.headers) as answer:
            await answer.read()
        seconds = time.perf_counter() - began
        if answer.status != 200 or "X-Unabridged-Warning" in answer.headers:
            kind = FAILED
        del self.replying[name]
        host.add(step)
        return kind, seconds

    async def run(
        self, ports: list[int], sessions: int, rounds: int, pace: float
    ) -> dict[str, list[float]]:
        """Each session has a turn every `pace` seconds. One that ends gives way to a new one."""
        times, start = defaultdict(list), time.monotonic()

        async def seat(place: int) -> None:
            for turn in range(rounds):
                if not turn or (turn + place) % TURNS_OF_A_SESSION == 0:
                    agent = Agent(turn * sessions + place)
                await asyncio.sleep(start + (turn + place / sessions) * pace - time.monotonic())
                kind, seconds = await self.turn(agent, ports)
                # In the first round every session is new, and the second clears up after it.
                if turn > 1:
                    times[kind].append(seconds)

        await asyncio.gather(*map(seat, range(sessions)))
        return times


@contextlib.asynccontextmanager
async def loading() -> AsyncIterator[Load]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        runner = web.ServerRunner(web.Server((load := Load(client)).answer), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        load.upstream = runner.addresses[0][1]
        yield load
        await runner.cleanup()


@contextlib.contextmanager
def proxies(load: Load, url: str = "") -> Iterator[list[Server]]:
    """Two replicas on the database at `url`, or else one proxy on SQLite."""
    command = [sys.executable, "-m", "unabridged", "serve", "--budget=48k", "--window=200k"]
    command += ["--summarizer=none", f"--upstream=http://127.0.0.1:{load.upstream}"]
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {"HOME": home, "UNABRIDGED_HOME": home}
        environment |= {"UNABRIDGED_STORE": url} if url else {}
        yield [stack.enter_context(running(command, environment)) for _ in range(2 if url else 1)]


async def under_load(load: Load, url: str, given: argparse.Namespace, direct: float) -> None:
    with proxies(load, url) as servers:
        cpu = sum(each.cpu_seconds() for each in servers)
        ports, memory = [each.port for each in servers], []
        work = asyncio.create_task(load.run(ports, given.sessions, given.rounds, given.pace))
        while not (await asyncio.wait([work], timeout=given.pace))[0]:
            memory.append([each.megabytes() for each in servers])
        cpu = sum(each.cpu_seconds() for each in servers) - cpu
    results = work.result()
    times = {kind: [1000 * (each - direct) for each in results[kind]] for kind in KINDS}
    print(f"\n{'Two replicas on PostgreSQL' if url else 'One proxy on SQLite'}: ms added")
    for kind, added in times.items():
        if len(added) > 1:
            slow = quantiles(added, n=20)[-1]
            print(f"  {kind:<18} median {median(added):6.1f}   95% {slow:6.1f}   of {len(added)}")
    print(f"  failed, or went with a warning: {len(results[FAILED])}")
    print(f"  CPU of the proxies: {1000 * cpu / given.sessions / given.rounds:.1f} ms a turn")
    for sizes in zip(*memory, strict=True):
        print("  MB after each round:", *(f"{size:.0f}" for size in sizes))


def server_totals(server: postgres.Server) -> tuple[float, float, float]:
    """Its CPU seconds, with those of backends that have ended; bytes of WAL; bytes stored."""
    main = (server.folder / "data/postmaster.pid").read_text().split()[0]
    ticks = 0
    for pid in (main, *Path(f"/proc/{main}/task/{main}/children").read_text().split()):
        with contextlib.suppress(OSError):
            ticks += sum(
                map(int, Path(f"/proc/{pid}/stat").read_text().split(")")[1].split()[11:15])
            )
    sizes = "SELECT pg_current_wal_lsn() - '0/0', sum(pg_database_size(oid)) FROM pg_database"
    wal, stored = server.sql(sizes)[0]
    return ticks / os.sysconf("SC_CLK_TCK"), float(wal), float(stored)


class Meter:
    """Stands between the replicas and the database, and counts what passes."""

    def __init__(self, port: int) -> None:
        self.port, self.counts = port, Counter[str]()

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", self.port)

        async def pass_answers() -> None:
            while data := await answers.read(2**16):
                self.counts["bytes read"] += len(data)
                writer.write(data)

        back, kind = asyncio.create_task(pass_answers()), b""
        with contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                # Each message but the first starts with a letter. Then comes its length.
                length = await reader.readexactly(4)
                rest = await reader.readexactly(int.from_bytes(length) - 4)
                server.write(kind + length + rest)
                self.counts["bytes sent"] += 5 + len(rest)
                self.counts["statements"] += kind in (b"E", b"Q")
                self.counts["round trips"] += kind in (b"S", b"Q")
                kind = await reader.readexactly(1)
        back.cancel()
        server.close()
        writer.close()


async def traffic(load: Load, url: str, port: int) -> None:
    """One turn at a time, each with the upkeep that follows it."""
    meter, seen = Meter(port), defaultdict(list)
    async with await asyncio.start_server(meter.relay, "127.0.0.1", 0) as relay:
        url = url.replace(f":{port}/", f":{relay.sockets[0].getsockname()[1]}/")
        stack = contextlib.ExitStack()
        # The replicas reach the database as they start and stop, and so need this loop to run.
        started = proxies(load, f"{url}?sslmode=disable&gssencmode=disable")
        ports = [each.port for each in await asyncio.to_thread(stack.enter_context, started)]
        try:
            for agent in map(Agent, range(10**5, 10**5 + 12)):
                for _ in range(TURNS_OF_A_SESSION):
                    before = meter.counts.copy()
                    kind, _ = await load.turn(agent, ports)
                    await asyncio.sleep(0.1)
                    seen[kind].append(meter.counts - before)
        finally:
            await asyncio.to_thread(stack.close)
    print("\nTo the database for each turn, with its upkeep: median (mean)")
    for kind in KINDS:
        names = ("statements", "round trips", "bytes sent", "bytes read")
        columns = {name: [each[name] for each in seen[kind]] for name in names}
        cells = (f"{median(of):.0f} ({mean(of):.0f}) {name}" for name, of in columns.items())
        print(f"  {kind:<18}", ", ".join(cells))


async def measure(given: argparse.Namespace) -> None:
    async with loading() as load:
        direct = median((await load.run([load.upstream], 20, 6, 0.2))[STAYS])
        print(f"With no proxy a turn takes {1000 * direct:.1f} ms, which is subtracted.")
        await under_load(load, "", given, direct)
        with contextlib.closing(postgres.Server(fsync="on")) as server, server.database() as url:
            with contextlib.closing(open_store(url)) as store:
                store.tokens.add(Token("fleet", token_hash(TOKEN), time.time()))
            before, turns = server_totals(server), given.sessions * given.rounds
            await under_load(load, url, given, direct)
            after = server_totals(server)
            cpu, wal, stored = ((b - a) / turns for a, b in zip(before, after, strict=True))
            print(f"  PostgreSQL, a turn: {1000 * cpu:.1f} ms of CPU,", end=" ")
            print(f"{wal / 1000:.0f} kB of WAL, {stored / 1000:.0f} kB stored")
            await traffic(load, url, server.port)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5, help="turns in each session's place")
    parser.add_argument("--pace", type=float, default=14, help="seconds between a session's turns")
    asyncio.run(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
