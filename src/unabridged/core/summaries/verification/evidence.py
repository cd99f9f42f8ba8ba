"""What a span's summary may say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from unabridged.core.ledger import Ledger, between, last_address, position
from unabridged.core.ledger.checks import Checks, Failure
from unabridged.core.ledger.facts import Check, Checked, Said, Touched
from unabridged.core.ledger.ledger import Row
from unabridged.core.ledger.phrases import closing_question, folded
from unabridged.core.ledger.quoting import clip
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.verification.wording import distinct, stems, words

_FILES, _ERRORS = 5, 2
_TOPICS = 40
_RECENT_STEPS = 200
_LONGEST_REFERENT = 8000
_PATH = re.compile(r"(?<![\w.@+-])[\w@+-]*+[./][\w./@+-]*+")
_ENTERED = re.compile(r"cd(?<!\wcd) ([\w-]++)(?![./])")


class Exchange(NamedTuple):
    """The user's words, and the agent's that they answer."""

    number: int
    text: str
    prompt: str
    own: frozenset[str]
    about: frozenset[str]
    """The stems of both, where `own` has the user's alone."""
    chosen: bool
    """Whether it picks an option or accepts a plan, which is consent whatever its wording."""


@dataclass(frozen=True)
class Evidence:
    first: int
    last: int
    text: str
    """The source and what the ledger knew, in lower case."""
    words: str
    vocabulary: frozenset[str]
    topics: frozenset[str]
    """The stems that the span's talk and file names come back to most."""
    paths: str
    """Each path in the text on a line of its own, between slashes."""
    turns: tuple[Exchange, ...]
    user_words: str
    has_plan: bool
    """Whether the user accepted a plan, of which the ledger keeps only the title."""
    unanswered: bool
    """Whether the agent has asked something since the user last spoke."""
    failing: tuple[tuple[int, Checked], ...]
    passes: tuple[tuple[int, Check], ...]
    changed: tuple[str, ...]
    """The span's files, the most edited first."""


def gather_evidence(
    ledger: Ledger, first: int, last: int, source: str, look_back: int | None = None
) -> Evidence:
    """A snapshot of the span as it stood at `last`, sharing nothing mutable with the ledger.

    Before the span, it knows all, or else `look_back` messages and as many of the user's.
    """

    def in_reach(rows: Sequence[Row]) -> Sequence[Row]:
        start = 0 if look_back is None else max(position(rows, first - 1) - look_back, 0)
        return rows[start : position(rows, last)]

    spoken, plans = in_reach(ledger.said), in_reach(ledger.noted("plan"))
    # The ledger's own checks and files show the end of the branch, so they are folded again.
    checks, passes, files = Checks(), list[tuple[int, Check]](), set[str]()
    for number, _, facts in in_reach(ledger.entries):
        for fact in facts:
            if isinstance(fact, Checked):
                checks.add(number, fact)
                passes += [(number, check) for check in fact.checks if fact.passed]
            elif isinstance(fact, Touched):
                files |= {fact.path, fact.moved_from}
    unsettled = (f for f in checks.open if not f.doubted_by and not _was_rerun(f, ledger, last))
    failing = tuple((failure.last, failure.result) for failure in unsettled)
    turns = tuple(sorted(_turns(ledger, spoken, plans), key=lambda turn: turn.number))
    known = [f"{ledger.root}/{path}" for path in sorted(files)]
    known += [f"{turn.prompt}\n{turn.text}" for turn in turns]
    known += [f"{result.command}\n{result.detail}" for _, result in failing]
    known += [check.command for _, check in passes]
    whole = "\n".join([source, ledger.root, *known])
    text = folded(whole)
    runs = distinct(whole)
    named = _PATH.findall(folded(runs).replace("\\", "/")) + _ENTERED.findall(text)
    paths = {path.strip("/").rstrip(".") for path in named}
    changed = Counter(path for _, path in between(ledger.files.changes, first - 1, last))
    talk = [f"{s.text} {' '.join(s.calls)}" for _, s in between(ledger.steps, first - 1, last)]
    talk += [turn.text for turn in turns if turn.number >= first]
    topics = Counter(chain.from_iterable(sorted(stems(each)) for each in talk))
    since = between(ledger.steps, last_address(turns), last)
    return Evidence(
        first,
        last,
        text,
        words(whole),
        stems(runs),
        frozenset(stem for stem, _ in topics.most_common(_TOPICS)),
        "".join(f"\n/{path}/" for path in paths) + "\n",
        turns,
        "|".join(words(said.text) for _, said in spoken),
        bool(plans),
        any(closing_question(step.text) for _, step in since),
        failing,
        tuple(passes),
        tuple(path for path, _ in changed.most_common()),
    )


def ground_truth(evidence: Evidence, characters: int) -> str:
    """What a summarizer is told beside the record, in whole lines."""
    lines = [
        f"Failed at m{number} and not since passed: `{clip(mask_secrets(result.command), 80)}`"
        for number, result in evidence.failing[-_ERRORS:]
        if number >= evidence.first
    ]
    lines += [f"Changed: {clip(mask_secrets(path), 160)}" for path in evidence.changed[:_FILES]]
    while len("\n".join(lines)) > characters:
        lines.pop()
    return "\n".join(lines)


def _was_rerun(failure: Failure, ledger: Ledger, last: int) -> bool:
    """A model can read a pass in filtered output from which the ledger drew no verdict."""
    steps = between(ledger.steps, failure.last, last - 1)[-_RECENT_STEPS:]
    calls = "\n".join(call for _, step in steps for call in step.calls if call.startswith("`"))
    return all(re.search(rf"{re.escape(c.command)}(?:`| [&|;2>])", calls) for c in failure.waiting)


def _turns(
    ledger: Ledger, spoken: Sequence[tuple[int, Said]], plans: Sequence[tuple[int, str]]
) -> Iterator[Exchange]:
    for number, said in spoken:
        step = ledger.referent(number)
        prompt = said.question or (step[1].text[-_LONGEST_REFERENT:] if step else "")
        chosen = said.manner in ("answer", "plan")
        own = stems(said.text)
        yield Exchange(number, said.text, prompt, own, own | stems(prompt), chosen)
    for number, title in plans:
        yield Exchange(number, "", title, frozenset(), stems(f"plan {title}"), True)
