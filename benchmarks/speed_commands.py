"""How long commands take on the store that the speed benchmark has filled."""

import os
import subprocess
import sys
import time
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median_low
from typing import NamedTuple

from unabridged.engine.tokenizer import count_tokens
from unabridged.hosts.launch import hook_command

UNABRIDGED = str(Path(sys.executable).with_name("unabridged"))
SESSION = "--session=speed"
QUERIES = (["public signature"], ["return"], ["--regex", r"no_such_\w+\("])


class Ran(NamedTuple):
    wall: float
    cpu: float
    output: str

    def __str__(self) -> str:
        return f"{1000 * self.wall:,.0f} ms (CPU {1000 * self.cpu:,.0f})"


def _children_cpu() -> float:
    return sum(getrusage(RUSAGE_CHILDREN)[:2])


def _run(command: list[str], home: Path) -> Ran:
    (token,) = home.glob("**/token")
    environment = os.environ | {
        "UNABRIDGED_HOME": str(home),
        "UNABRIDGED_CONTROL": token.with_name("url").read_text(),
        "UNABRIDGED_TOKEN_FILE": str(token),
    }
    began, cpu = time.perf_counter(), _children_cpu()
    done = subprocess.run(
        command, env=environment, input='{"session_id": "speed"}', text=True, capture_output=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Ran(time.perf_counter() - began, _children_cpu() - cpu, done.stdout)


def report_start(home: Path) -> None:
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "status": [UNABRIDGED, "status", SESSION],
        "the status hook": hook_command("notices"),
    }
    rounds = [[_run(command, home) for command in commands.values()] for _ in range(7)]
    medians = [median_low(column) for column in zip(*rounds, strict=True)]
    for name, ran in zip(commands, medians, strict=True):
        print(f"  {name}: {ran}, {ran.wall / medians[0].wall:.1f} times the first")


def report_recall(home: Path) -> None:
    checkpoint = _run([UNABRIDGED, "checkpoint", SESSION], home)
    print(f"  checkpoint: {count_tokens(checkpoint.output):,} tokens, in {checkpoint}")
    for query in QUERIES:
        ran = _run([UNABRIDGED, "grep", *query, SESSION], home)
        print(f"  grep {' '.join(query)}: {ran}", flush=True)
