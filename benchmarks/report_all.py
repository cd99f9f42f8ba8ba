"""How long `report --all` takes on 1,000 made-up sessions of 100 requests, half of them imported.

.venv/bin/python -m benchmarks.report_all
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing

from unabridged.config import data_folder
from unabridged.core.model.usage import Usage
from unabridged.store import open_store
from unabridged.store.events import IMPORTED, ChargeEvent, Event, RequestEvent
from unabridged.store.log import Changes
from unabridged.store.records import Session

MODEL = "claude-sonnet-4-5"


def session(number: int) -> Changes:
    start, is_imported = time.time() - number * 7200, number % 2 == 1
    events: list[Event] = []
    for step in range(100):
        tokens, now = 10_000 + step * 1500 + number, start + step * 9
        usage = Usage(tokens, tokens - 2000, 1900, 200)
        revision, mode = (0, IMPORTED) if is_imported else (step // 50, "auto")
        sizes = 200_000, tokens, tokens + revision * 60_000
        events.append(RequestEvent(step, MODEL, revision, *sizes, usage, False, mode, time=now))
        if is_imported:
            events.append(ChargeEvent(f"{number}-{step}", MODEL, usage, time=now))
    return Changes(Session(f"s{number}", project=f"/gone/{number % 40}"), events=events)


def main() -> None:
    with tempfile.TemporaryDirectory() as os.environ["UNABRIDGED_HOME"]:
        with closing(open_store(data_folder())) as store:
            for number in range(1000):
                store.commit(0, session(number))
        for options in (["--all"], ["--all", "--since", "7d"]):
            before = os.times()
            command = [sys.executable, "-m", "unabridged", "report", *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            after = os.times()
            cpu = sum(after[2:4]) - sum(before[2:4])
            print(
                f"{' '.join(options)}: {cpu:.1f} s of CPU, {after.elapsed - before.elapsed:.1f} s"
            )


if __name__ == "__main__":
    main()
