"""The proxy under a crowd, under kill -9, and beside other processes on its store.

.venv/bin/python -m benchmarks.stress [crowd] [kills] [neighbours]

Everything is on loopback, in temporary folders. tests/stress runs small versions.
"""

import argparse
import asyncio
import json
import os
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from itertools import count, cycle, pairwise
from pathlib import Path
from subprocess import PIPE
from time import perf_counter

import aiohttp
from aiohttp import web
from mcp import Client, StdioServerParameters

from benchmarks.speed_hosts import HOSTS, Json
from benchmarks.speed_session import Step, steps
from unabridged.store import open_store

PRODUCT = (sys.executable, "-m", "unabridged")
_NUMBERS = count(1)


class Agent:
    """One session, with call ids that no other has. The protocols take turns."""

    def __init__(self, tokens: int = 0) -> None:
        number = next(_NUMBERS)
        self.name = f"agent-{number}"
        self.host = [*HOSTS.values()][number % 3](self.name)
        self._steps = (replace(each, number=each.number + number * 10_000) for each in steps())
        self.done: list[Step] = []
        self.step = next(self._steps)
        while tokens > 0:
            tokens -= self.step.tokens
            self.advance()

    def advance(self) -> None:
        self.host.add(self.step)
        self.done.append(self.step)
        self.step = next(self._steps)


@dataclass
class Bench:
    """The provider, and the client that the agents share."""

    client: aiohttp.ClientSession
    url: str = ""
    pause: float = 0
    agents: dict[str, Agent] = field(default_factory=dict)
    forwarded: dict[str, tuple[int, bytes]] = field(default_factory=dict)
    """Each agent's latest request to arrive: how many steps it held, and its body."""
    counts: Counter[str] = field(default_factory=Counter)

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        # The proxy asks for the model's window, with the agent's headers.
        if request.method != "POST":
            return web.Response(status=404)
        agent = self.agents[request.headers["X-Agent"]]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            body = await request.content.read()
            self.forwarded[agent.name] = int(request.headers["X-Steps"]), body
            await response.prepare(request)
            # With no usage there is no calibration, so a repeated request is due the same view.
            for event in agent.host.events(agent.step, 0):
                await response.write(event)
                await asyncio.sleep(self.pause)
        return response

    async def turn(self, url: str, agent: Agent) -> list[float]:
        """When the request left, and when each piece of its reply came."""
        host, body, reply = agent.host, agent.host.body(), b""
        self.agents[agent.name], times = agent, [perf_counter()]
        headers = host.headers | {"X-Agent": agent.name, "X-Steps": str(len(agent.done))}
        async with self.client.post(url + host.path, data=body, headers=headers) as answer:
            async for chunk in answer.content.iter_any():
                times.append(perf_counter())
                reply += chunk
        whole = reply == b"".join(host.events(agent.step, 0))
        self.counts.update(turns=1, faults=not whole or "X-Unabridged-Warning" in answer.headers)
        return times

    def lost(self, home: Path, agents: list[Agent]) -> int:
        """Messages that the provider was told of, and that the log does not hold word for word."""
        missing = 0
        with closing(open_store(home)) as store:
            for agent in agents:
                held = agent.done[: self.forwarded.get(agent.name, [0])[0]]
                sql = "SELECT text FROM bodies JOIN contents ON id = content WHERE session = ?"
                rows = store.database.rows(sql, agent.name)
                texts = [text for (text,) in rows]
                missing += (Counter(step.follows for step in held) - Counter(texts)).total()
                missing += sum(not any(t.startswith(step.text) for t in texts) for step in held)
        return missing


@asynccontextmanager
async def _bench(pause: float = 0) -> AsyncIterator[Bench]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        bench = Bench(client, pause=pause)
        await (runner := web.ServerRunner(web.Server(bench.answer))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        bench.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield bench
        finally:
            await runner.cleanup()


def _environment(home: Path, **more: str) -> dict[str, str]:
    own = {"UNABRIDGED_HOME": str(home), "UNABRIDGED_SUMMARIZER": "none"}
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return kept | {"HOME": str(home)} | own | more


@asynccontextmanager
async def _proxy(bench: Bench, home: Path, budget: str) -> AsyncIterator[Awaitable[str]]:
    """Yields its address to come. Leaving is a kill -9."""
    process = await asyncio.create_subprocess_exec(
        *(*PRODUCT, "serve", "--port=0", f"--budget={budget}", f"--upstream={bench.url}"),
        env=_environment(home),
        stdout=PIPE,
        stderr=PIPE,
    )

    async def address() -> str:
        return re.findall(r"(\S+) ->", (await process.stdout.readline()).decode())[0]

    said, url = asyncio.create_task(process.stderr.read()), asyncio.create_task(address())
    try:
        yield url
    finally:
        url.cancel()
        process.kill()
        await process.wait()
        bench.counts["faults"] += (await said).count(b"Traceback")


def _is_sound(home: Path) -> bool:
    with closing(open_store(home)) as store:
        return store.upkeep.is_sound() and store.upkeep.index_is_sound()


def _spread(seconds: list[float]) -> Json:
    ordered = sorted(seconds)
    shares = {"median": 0.5, "p99": 0.99, "longest": 1}
    return {k: round(ordered[int((len(ordered) - 1) * v)] * 1000) for k, v in shares.items()}


async def crowd(home: Path, sessions: int = 50, cold: int = 10**6, seconds: float = 10) -> Json:
    """Events come 50 ms apart. Each agent waits up to a fifth of `seconds` for its tool."""

    async def phase(url: str, agents: list[Agent], event: Awaitable[object]) -> Json:
        async def work(agent: Agent) -> None:
            while not turns or not ended.done():
                await asyncio.sleep(random.uniform(0, seconds / 5))
                turns.append(await bench.turn(url, agent))
                agent.advance()

        turns: list[list[float]] = []
        ended = asyncio.ensure_future(event)
        await asyncio.gather(ended, *map(work, agents))
        return {
            "first_event_ms": _spread([times[1] - times[0] for times in turns]),
            "gap_ms": _spread([b - a for times in turns for a, b in pairwise(times[1:-1])] or [0]),
            "last_gap_ms": _spread([times[-1] - times[-2] for times in turns]),
        }

    async def arrive(url: str) -> None:
        await asyncio.sleep(seconds / 4)
        times = await bench.turn(url, giant)
        result["cold_first_event_ms"] = round((times[1] - times[0]) * 1000)

    giant, agents, result = Agent(cold), [Agent(10_000) for _ in range(sessions)], {}
    giant.host.body()
    async with _bench(0.05) as bench, _proxy(bench, home, "64k") as address:
        url = await address
        await asyncio.gather(*(bench.turn(url, agent) for agent in agents))
        others = [Agent(10_000) for _ in range(sessions)]
        result["no_proxy"] = await phase(bench.url, others, asyncio.sleep(seconds))
        result["crowd"] = await phase(url, agents, asyncio.sleep(seconds))
        result["with_the_cold_history"] = await phase(url, agents, arrive(url))
    lost = bench.lost(home, [*agents, giant])
    return result | bench.counts | {"lost": lost, "sound": _is_sound(home)}


async def kills(home: Path, times: int = 200) -> Json:
    """A session in each protocol runs flat out. After a kill, each repeats its last request."""

    async def repeat(url: str, agent: Agent) -> None:
        if before := bench.forwarded.get(agent.name):
            again = Agent()
            again.name, again.host = agent.name, type(agent.host)(agent.name)
            again.done = agent.done[: before[0]]
            again.step = [*agent.done, agent.step][before[0]]
            for step in again.done:
                again.host.add(step)
            await bench.turn(url, again)
            bench.counts.update(compared=1, views_changed=bench.forwarded[agent.name] != before)

    async def work(url: str, agent: Agent) -> None:
        with suppress(aiohttp.ClientError):
            while await bench.turn(url, agent):
                agent.advance()

    chooser, agents = random.Random(0), [Agent() for _ in HOSTS]
    async with _bench() as bench:
        for number in range(times + 1):
            working = []
            async with _proxy(bench, home, "24k") as address:
                # One in ten dies as it starts, or as it recovers the store.
                if number % 10 == 5:
                    await asyncio.sleep(chooser.uniform(0, 0.8))
                    continue
                url = await address
                await asyncio.gather(*(repeat(url, agent) for agent in agents))
                agents = [agent if len(agent.done) < 60 else Agent() for agent in agents]
                await asyncio.gather(*(bench.turn(url, agent) for agent in agents))
                working = [asyncio.create_task(work(url, agent)) for agent in agents]
                await asyncio.sleep(chooser.uniform(0, 0.25))
            await asyncio.gather(*working)
            bench.counts["lost"] += bench.lost(home, agents)
    with closing(open_store(home)) as store:
        (revisions,) = store.database.rows("SELECT count(*) FROM revisions")[0]
    return {"kills": times, "revisions": revisions, "sound": _is_sound(home)} | bench.counts


async def neighbours(home: Path, launchers: int = 6, rounds: int = 20) -> Json:
    """Each launcher serves a session while commands and an MCP server use the store."""

    async def launch(agent: Agent, started: asyncio.Event) -> None:
        host = ("sh", "-c", 'echo "$ANTHROPIC_BASE_URL"; cat')
        process = await asyncio.create_subprocess_exec(
            *(*PRODUCT, "run", "--budget=24k", "--", *host),
            env=_environment(home, ANTHROPIC_BASE_URL=bench.url, OPENAI_BASE_URL=bench.url),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )
        url = (await process.stdout.readline()).decode().strip()
        while not finished.is_set():
            await asyncio.sleep(len(agent.done) / 100)
            await bench.turn(url, agent)
            agent.advance()
            if len(agent.done) > 8:
                started.set()
        await process.communicate(b"")
        bench.counts["faults"] += process.returncode

    async def command(*arguments: str) -> None:
        process = await asyncio.create_subprocess_exec(
            *PRODUCT, *arguments, env=_environment(home), stdout=PIPE
        )
        await process.communicate()
        bench.counts.update(commands=1, faults=process.returncode)

    agents, finished = {Agent(): asyncio.Event() for _ in range(launchers)}, asyncio.Event()
    lines = cycle(("budget 26k", "grep return", "status", "describe", "checkpoint"))
    server = StdioServerParameters(
        command=PRODUCT[0], args=[*PRODUCT[1:], "mcp"], env=_environment(home)
    )
    async with _bench(0.005) as bench, asyncio.TaskGroup() as tasks:
        for agent, started in agents.items():
            tasks.create_task(launch(agent, started))
        async with Client(server) as tools:
            for _, agent in zip(range(rounds), cycle(agents)):
                await agents[agent].wait()
                await command(*next(lines).split(), "--session", agent.name)
                for name, given in (("grep", {"query": "def"}), ("compact", {})):
                    answer = await tools.call_tool(name, given, meta={"threadId": agent.name})
                    failed = answer.is_error and "store" in answer.content[0].text
                    bench.counts.update(tool_calls=1, faults=failed)
        await command("backup")
        finished.set()
    return {"lost": bench.lost(home, [*agents]), "sound": _is_sound(home)} | bench.counts


if __name__ == "__main__":
    runs = {run.__name__: run for run in (crowd, kills, neighbours)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=runs, help=", ".join(runs))
    for name in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as folder:
            print(name, json.dumps(asyncio.run(runs[name](Path(folder)))), flush=True)
