"""The time that each proxy adds to one growing session; our memory and start-up.

tests/hosts/isolated.sh .venv/bin/python -m benchmarks.speed [--peers VENV] [--huge]

VENV holds cliffcompaction 0.1.0 and ctxkeeper 1.2.0. Without it, only the floor runs beside us.
"""

import argparse
import contextlib
import http.client
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from select import select
from statistics import median, quantiles

from benchmarks import speed_commands
from benchmarks.speed_hosts import HOSTS, Host
from benchmarks.speed_servers import Server, Upstream, running
from benchmarks.speed_session import Step, steps
from unabridged.store import open_store
from unabridged.wire.format import encode

BUDGET = 48_000
US, FLOOR, DIRECT = "unabridged", "floor", "direct"
SIZES = {"100k": 100_000, "1M": 1_000_000}
HUGE = {"10M": 10_000_000}
# Between the sizes measured, one request carries this many new steps, or 3% of those before.
STRIDE = 8
WARM_UP = 3
# A host runs a tool between requests. What a proxy does meanwhile counts as CPU, not as delay.
REST_SECONDS = 0.015


@dataclass
class Sample:
    wall: float
    cpu: float
    revised: bool
    size: int


class Run:
    """One session in one protocol, through every proxy in turn."""

    def __init__(self, host: Host, upstream: Upstream, servers: dict[str, Server], home: Path):
        self.host, self.upstream, self.servers, self.home = host, upstream, servers, home
        self.store = open_store(home)
        self.body = b""
        self._ports = {DIRECT: upstream.port} | {name: s.port for name, s in servers.items()}
        self._connections: dict[str, http.client.HTTPConnection] = {}
        self._steps, self._taken = steps(), 0

    def drop_peers(self) -> None:
        self.servers = {name: self.servers[name] for name in (US, FLOOR)}
        self._ports = {name: self._ports[name] for name in (DIRECT, US, FLOOR)}

    def grow(self, tokens: int, samples: int) -> None:
        """Up to where `samples` more requests lie evenly around this size."""
        total = 0
        middle = next(step for step in steps() if (total := total + step.tokens) >= tokens).number
        while (left := middle - samples // 2 - self._taken) > 0:
            stride = max(STRIDE, self._taken * 3 // 100)
            for step in islice(self._steps, max(0, min(stride - 1, left - WARM_UP))):
                self.host.add(step)
                self._taken += 1
            self.request(next(self._steps), [name for name in self._ports if name != DIRECT])

    def measure(self, samples: int) -> dict[str, list[Sample]]:
        names, rounds = list(self._ports), []
        for turn, step in enumerate(islice(self._steps, samples)):
            first = turn % len(names)
            rounds.append(self.request(step, names[first:] + names[:first], REST_SECONDS))
        direct = median(each[DIRECT].wall for each in rounds)
        return {
            name: [replace(each[name], wall=each[name].wall - direct) for each in rounds]
            for name in self.servers
        }

    def request(self, step: Step, names: list[str], rest: float = 0) -> dict[str, Sample]:
        self.script(step)
        samples = {}
        for name in names:
            revision, cpu = self._revision(), self._cpu(name)
            wall = self.time_post(name)
            time.sleep(rest)
            revised = self._revision() != revision
            samples[name] = Sample(wall, self._cpu(name) - cpu, revised, len(self.body))
        self.host.add(step)
        self._taken += 1
        return samples

    def event_delays(self) -> dict[str, list[float]]:
        """From the upstream to the host, for each piece of a reply that comes slowly."""
        ticks = [f"tick {number:03}" for number in range(60)]
        step = replace(next(self._steps), text="".join(tick.ljust(20) for tick in ticks))
        self.script(step)
        self.upstream.pause, delays = 0.005, {}
        for name in self.servers:
            sent = self.upstream.sent = []
            received = self.post(name)
            marks = [tick.encode() for tick in ticks] if sent else []
            delays[name] = [_first(received, mark) - _first(sent, mark) for mark in marks]
        self.upstream.pause = 0
        self.host.add(step)
        self._taken += 1
        return delays

    def time_post(self, name: str) -> float:
        """Until the answer's last byte, less the upstream's own time."""
        self.upstream.own_seconds, began = 0, time.perf_counter()
        ended, _ = self.post(name)[-1]
        return ended - began - self.upstream.own_seconds

    def post(self, name: str) -> list[tuple[float, bytes]]:
        """The pieces of the answer, each with the time that it came."""
        connection = self._connections.get(name)
        # An idle connection is readable only if the server has closed it.
        if not connection or not connection.sock or select([connection.sock], [], [], 0)[0]:
            connection = http.client.HTTPConnection("127.0.0.1", self._ports[name])
            self._connections[name] = connection
        connection.request("POST", self.host.path, self.body, self.host.headers)
        with connection.getresponse() as answer:
            pieces = [(time.perf_counter(), piece) for piece in iter(answer.read1, b"")]
        if answer.status != 200 or answer.getheader("X-Unabridged-Warning"):
            raise SystemExit(f"{name} answered {answer.status}: {answer.headers}{pieces[:1]}")
        return pieces

    def script(self, step: Step) -> None:
        host, self.body = self.host, self.host.body()
        self.upstream.events = lambda tokens: list(host.events(step, tokens))
        self.upstream.whole = lambda tokens: encode(
            {"choices": [{"message": host.reply(step)[0]}], "usage": {"prompt_tokens": tokens}}
        )

    def _cpu(self, name: str) -> float:
        return self.servers[name].cpu_seconds() if name != DIRECT else 0

    def _revision(self) -> int:
        session = self.store.session("speed")
        return session.last_turn.revision if session else 0


def _first(pieces: list[tuple[float, bytes]], mark: bytes) -> float:
    return next(at for at, piece in pieces if mark in piece)


@contextlib.contextmanager
def started(protocol: str, upstream: Upstream, peers: Path | None) -> Iterator[Run]:
    url = f"http://127.0.0.1:{upstream.port}"
    own = [sys.executable, str(Path(__file__).with_name("speed_servers.py"))]
    commands = {
        US: [*own, "serve", f"--budget={BUDGET}", "--summarizer=none", f"--upstream={url}"],
        FLOOR: [*own, "floor", url],
    }
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        if peers:
            both = [f"--{name}-upstream={url}" for name in ("openai", "anthropic")]
            commands["cliff"] = [f"{peers}/bin/cliff", "serve", f"--threshold={BUDGET}", *both]
        if peers and protocol == "chat":
            options = f"--recipe=agent --budget={BUDGET} --upstream={url} --state-dir={home}/notes"
            commands["ctxkeeper"] = [f"{peers}/bin/ctxkeeper", *options.split()]
        environment = os.environ | {"HOME": home, "UNABRIDGED_HOME": home}
        servers = {n: stack.enter_context(running(c, environment)) for n, c in commands.items()}
        run = Run(HOSTS[protocol](), upstream, servers, Path(home))
        stack.callback(run.store.close)
        yield run


@contextlib.contextmanager
def profiled(pid: int, out: Path) -> Iterator[None]:
    out.parent.mkdir(parents=True, exist_ok=True)
    command = ["py-spy", "record", "--format=raw", "--rate=500", f"--pid={pid}", f"--output={out}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sampler:
        sampler.stdout.readline()
        try:
            yield
        finally:
            sampler.send_signal(signal.SIGINT)
            sampler.communicate()


def report(samples: dict[str, list[Sample]]) -> None:
    medians = {name: median(each.wall for each in taken) for name, taken in samples.items()}
    peer = min((medians[name] for name in medians if name not in (US, FLOOR)), default=None)
    revising = [each for each in samples[US] if each.revised]
    print(f"  {'added ms':<22}  median     p95     CPU  /floor   /peer")
    for name, taken in (samples | {f"  {len(revising)} that revise": revising}).items():
        if walls := [each.wall for each in taken]:
            p95 = quantiles(walls * 2, n=20, method="inclusive")[-1]
            times = (median(walls), p95, median(each.cpu for each in taken))
            ratios = [median(walls) / base for base in (medians[FLOOR], peer) if base]
            cells = [f"{1000 * each:7.1f}" for each in times] + [f"{each:7.2f}" for each in ratios]
            print(f"  {name:<22}", *cells, flush=True)


def report_memory(run: Run) -> None:
    ours = run.servers[US]
    held, peak = ours.megabytes(), ours.megabytes("VmHWM")
    ours.skip_an_hour()
    # The proxy learns of the jump when it next looks at the clock.
    run.host = type(run.host)("another")
    run.request(next(steps()), [US], rest=1)
    print(f"  RSS {held:.0f} MB, peak {peak:.0f}; {ours.megabytes():.0f} once the session is idle")


def benchmark(protocol: str, upstream: Upstream, options: argparse.Namespace) -> None:
    with started(protocol, upstream, options.peers) as run:
        for label, tokens in (SIZES | HUGE if options.huge else SIZES).items():
            if label in HUGE:
                run.drop_peers()
            samples = min(options.samples, tokens // 2500)
            run.grow(tokens, samples)
            with contextlib.ExitStack() as stack:
                if options.profile:
                    out = options.profile / f"{protocol}-{label}.folded"
                    stack.enter_context(profiled(run.servers[US].pid, out))
                taken = run.measure(samples)
            size = median(each.size for each in taken[US]) / 1e6
            print(f"{protocol}, {label} tokens: {size:.1f} MB, {samples} requests")
            report(taken)
            if label == "1M":
                for name, delays in run.event_delays().items():
                    spread = (
                        delays and f"{1000 * median(delays):.2f}, at most {1000 * max(delays):.2f}"
                    )
                    print(f"  {name} delays an event by ms: {spread or 'it does not stream'}")
            if options.huge and label != "100k":
                speed_commands.report_recall(run.home)
        speed_commands.report_start(run.home)
        report_memory(run)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", type=Path, metavar="VENV")
    parser.add_argument("--protocol", choices=HOSTS, action="append", help="default: all")
    parser.add_argument("--samples", type=int, default=60, help="requests at each size, at most")
    parser.add_argument("--huge", action="store_true", help="go on to 10M tokens, without peers")
    parser.add_argument(
        "--profile", type=Path, metavar="FOLDER", help="save our proxy's stacks; needs py-spy"
    )
    options = parser.parse_args()
    if options.profile and not shutil.which("py-spy"):
        parser.error("--profile needs py-spy on the PATH")
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    upstream = Upstream()
    for protocol in options.protocol or HOSTS:
        benchmark(protocol, upstream, options)


if __name__ == "__main__":
    main()
