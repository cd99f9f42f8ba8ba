"""What importing a history costs, at its own size and at ten times that.

    python -m benchmarks.importing FOLDER

FOLDER holds Claude Code's saved sessions. Times are processor time, the least of several runs.
"""

import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import unabridged
from unabridged.store import open_store

QUERIES = ("why did the test fail", "telemetry", "error handling in main")
_ID = re.compile(rb"(?<=[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{10})..|toolu_..")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(home: Path, *arguments: str) -> Cost:
    command = [sys.executable, "-m", "unabridged", *arguments]
    environment = os.environ | {"UNABRIDGED_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return Cost(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)


def parsing_seconds(files: list[Path]) -> float:
    began = time.process_time()
    for file in files:
        with file.open(encoding="utf-8") as lines:
            list(map(json.loads, lines))
    return time.process_time() - began


def copied(files: list[Path], folder: Path, times: int) -> list[Path]:
    """Each copy has session and call ids of its own."""
    folder.mkdir()
    for copy in range(times):
        for file in files:
            text = _ID.sub(lambda old, n=copy: old[0][:-2] + b"%02d" % n, file.read_bytes())
            (folder / f"{copy}-{file.name}").write_bytes(text)
    return sorted(folder.iterdir())


def joined(files: list[Path], target: Path) -> Path:
    """The messages of Claude Code's files, as one session."""
    last = None
    with target.open("w", encoding="utf-8") as out:
        for file in files:
            for record in map(json.loads, file.read_bytes().splitlines()):
                if "uuid" in record:
                    record |= {"sessionId": "long", "parentUuid": last, "isSidechain": False}
                    last = record["uuid"] = f"{file.name}-{record['uuid']}"
                    print(json.dumps(record), file=out)
    return target


def sizes(home: Path) -> tuple[list[str], int]:
    """The sessions' ids, and the bytes of their messages as a request would hold them."""
    with closing(open_store(home)) as store:
        names = [session.id for session in store.sessions()]
        rows = (row for name in names for row in store.transfer.rows(name))
        return names, sum(len(row["wire"]) for row in rows if row["row"] == "body")


def measure(files: list[Path], work: Path) -> None:
    homes, folder = [work / f"home-{n}" for n in range(3)], str(files[0].parent)
    parsing = min(parsing_seconds(files) for _ in range(5))
    first, home = min(run(home, "import", folder) for home in homes), homes[0]
    again = run(home, "import", folder)
    names, conversations = sizes(home)
    stored, saved = (
        sum(each.stat().st_size for each in some) for some in (home.glob("store.db*"), files)
    )
    status = min(run(home, "status", "--session", names[0]) for _ in range(5)).seconds
    search = max(
        min(run(home, "grep", query, "--scope=all", "--limit=5") for _ in range(3)).seconds
        for query in QUERIES
    )
    print(f"{len(names)} sessions, {saved / 1e6:.0f} MB of files, parsed in {parsing:.2f} s")
    print(f"  import {first.seconds:.2f} s, {first.seconds / parsing:.1f} times the parsing")
    print(f"  memory {first.megabytes:.0f} MB; a second import {again.seconds:.2f} s")
    print(f"  slowest search {search:.2f} s, {search / status:.1f} times status")
    print(
        f"  store {stored / 1e6:.1f} MB, {stored / conversations:.2f} times the messages, "
        f"{stored / saved:.2f} times the files"
    )


def main() -> None:
    files = sorted(Path(sys.argv[1]).glob("*.jsonl"))
    # As an installer does.
    compileall.compile_dir(Path(unabridged.__file__).parent, quiet=1)
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as work:
            measure(copied(files, Path(work, "sessions"), times), Path(work))
    with tempfile.TemporaryDirectory() as work:
        long = joined(copied(files, Path(work, "sessions"), 5), Path(work, "long.jsonl"))
        seconds, megabytes = run(Path(work, "home"), "import", str(long))
        size = long.stat().st_size / 1e6
        print(f"one session of {size:.0f} MB: {seconds:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
