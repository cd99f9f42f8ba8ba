"""How long a real host takes for a one-line prompt: alone, installed, and under `run`.

    tests/hosts/isolated.sh .venv/bin/python -m benchmarks.one_prompt [--rounds N] [HOST...]

The provider is scripted and answers at once, so all the time is the host's and ours.
"""

import argparse
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.hosts.bench import Bench
from tests.hosts.test_installed import HOSTS, Installed, driver_for

WAYS = ("alone", "installed", "run")


def measure(name: str, rounds: int) -> dict[str, float]:
    """Median seconds. The ways take turns, each in a HOME of its own, after one untimed round."""
    with ExitStack() as stack:
        registry = stack.enter_context(socket.socket())
        registry.bind(("127.0.0.1", 0))
        drivers = {}
        for way in WAYS:
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            )
            bench = stack.enter_context(closing(Bench(folder, name)))
            drivers[way] = driver_for(name, bench, registry)
            if way == "installed":
                host = Installed(name, bench, drivers[way])
                host.install()
                stack.callback(host.ours, "uninstall", "--yes")
        seconds: dict[str, list[float]] = {way: [] for way in WAYS}
        for _ in range(rounds + 1):
            for way, driver in drivers.items():
                started = time.perf_counter()
                driver.converse("Hello", direct=way != "run")
                seconds[way].append(time.perf_counter() - started)
        for way in WAYS[1:]:
            assert len(drivers[way].bench.store().sessions()) == rounds + 1, f"{way} was bypassed"
    return {way: statistics.median(each[1:]) for way, each in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", default=HOSTS)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    print("| Host | Alone | Installed | Under `run` |\n|---|---|---|---|")
    for name in given.hosts:
        alone, *others = measure(name, given.rounds).values()
        cells = " | ".join(f"{each:.2f} s ({each / alone:.2f}x)" for each in others)
        print(f"| {name} | {alone:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
