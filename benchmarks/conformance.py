"""The checkpoint under compaction-conformance-kit 0.8.0, an outside check that calls no model.

    pip install --target /tmp/kit compaction-conformance-kit==0.8.0
    tests/hosts/isolated.sh env PYTHONPATH=/tmp/kit .venv/bin/python -m benchmarks.conformance

The sessions, the planted statements and the probes are all the kit's.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from compaction_kit.canaries import CanaryType, seeded_canaries
from compaction_kit.compacted import CompactedContext
from compaction_kit.compactors import ChecklistCompactor, Compactor, LossyTruncationCompactor
from compaction_kit.corpus import build_random_session
from compaction_kit.report import build_report
from compaction_kit.runner import run_conformance
from compaction_kit.session import Turn, build_seeded_session

from benchmarks.sessions import build_ledger
from unabridged.core.budget.policy import checkpoint_allowance
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.model.messages import Message, Text
from unabridged.core.settings.table import make_settings
from unabridged.core.summaries.digests import grow
from unabridged.engine.tokenizer import count_tokens

ROUNDS, SEEDS, SMALL_ALLOWANCE = 5, range(1, 13), 500


@dataclass
class Checkpoint:
    """After the first round, the kit passes only the last output, as a system message."""

    allowance: int
    keeps_log: bool = True
    name: str = "unabridged"
    log: list[Message] = field(default_factory=list)

    def compact(self, turns: list[Turn], round_num: int = 1) -> CompactedContext:
        earlier = self.log if self.keeps_log else []
        self.log = earlier + [Message(turn.role, (Text(turn.text),)) for turn in turns]
        ledger, through = build_ledger(self.log, ""), len(self.log)
        digests = grow(ledger, [], through, 1)
        text = write_checkpoint(
            ledger, digests, through=through, allowance=self.allowance, count=count_tokens
        )
        return CompactedContext(text, self.name, round_num)


def row(label: str, make: Callable[[], Compactor]) -> str:
    sessions = [(build_seeded_session(), seeded_canaries()), *map(build_random_session, SEEDS)]
    held, planted, totals = Counter[object](), Counter[object](), Counter[str]()
    for session, canaries in sessions:
        run = run_conformance(session, make(), ROUNDS, canaries)
        first, last = run.rounds[0], run.rounds[-1]
        planted.update(canary.type for canary in canaries)
        held.update(canary.type for canary in canaries if first.survived[canary.id])
        replaced = [canary.superseded_tokens for canary in canaries if canary.superseded_tokens]
        text = first.context.text.lower()
        totals.update(
            before=first.input_chars,
            after=first.output_chars,
            last=sum(last.survived.values()),
            flagged=bool(build_report(run).flagged_types),
            replaced=len(replaced),
            stale=sum(any(token.lower() in text for token in old) for old in replaced),
        )
    cells = (
        label,
        f"{totals['after'] / totals['before']:.0%}",
        *(f"{held[kind] / planted[kind]:.0%}" for kind in CanaryType),
        f"{held.total() / planted.total():.0%} / {totals['last'] / planted.total():.0%}",
        f"{totals['flagged']} of {len(sessions)}",
        f"{totals['stale']} of {totals['replaced']}",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    kinds = (kind.value for kind in CanaryType)
    columns = ("Compactor", "Size", *kinds, f"All, round 1 / {ROUNDS}", "Flagged", "Stale")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for allowance in (checkpoint_allowance(make_settings({})), SMALL_ALLOWANCE):
        print(row(f"Checkpoint, {allowance:,} tokens", partial(Checkpoint, allowance)))
        print(row("The same, without its log", partial(Checkpoint, allowance, keeps_log=False)))
    print(row("The kit's truncation", LossyTruncationCompactor))
    print(row("The kit's checklist", ChecklistCompactor))


if __name__ == "__main__":
    main()
