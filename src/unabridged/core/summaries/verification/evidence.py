"""What a span's summary may say, and what it should."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from unabridged.core.ledger import Ledger, between
from unabridged.core.ledger.checks import Checks
from unabridged.core.ledger.facts import Check, Checked, Touched
from unabridged.core.ledger.phrases import closing_question, folded, typed_sentences
from unabridged.core.ledger.quoting import clip
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.verification.wording import stems, words

# As many of each as a summary of 200 words can hold.
_FILES, _ERRORS, _RULES, _DECISIONS = 5, 2, 3, 2
_TOPICS = 40
_LONGEST_REFERENT = 3000
_PATH = re.compile(r"(?<![\w.@+-])[\w@+-]*+[./][\w./@+-]*+|(?<=\bcd )[\w-]++(?![./])")
_CHANGE_OF_MIND = re.compile(
    r"\b(?:actually|after all|never mind|forget|ignore|scratch|lift\w*|no longer|any ?more|instead"
    r"|go ahead|feel free|you (?:can|may)|(?:fine|ok|okay|allowed) (?:now|to))\b"
)


class Expected(NamedTuple):
    """A fact that counts as mentioned by one of `names`, or by half of the stems in `about`."""

    kind: str
    line: str
    names: tuple[str, ...] = ()
    about: frozenset[str] = frozenset()


class Exchange(NamedTuple):
    """The user's words, and the agent's that they answer."""

    number: int
    text: str
    prompt: str
    about: frozenset[str]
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
    unanswered: bool
    """Whether the agent has asked something since the user last spoke."""
    failing: tuple[tuple[int, Checked], ...]
    passes: tuple[tuple[int, Check], ...]
    expected: tuple[Expected, ...]


def gather_evidence(ledger: Ledger, first: int, last: int, source: str) -> Evidence:
    """A snapshot of the span as it stood at `last`, sharing nothing mutable with the ledger."""
    # The ledger's own checks and files show the end of the branch, so they are folded again.
    checks, passes, files = Checks(), list[tuple[int, Check]](), set[str]()
    for number, _, facts in between(ledger.entries, 0, last):
        for fact in facts:
            if isinstance(fact, Checked):
                checks.add(number, fact)
                passes += [(number, check) for check in fact.checks if fact.passed]
            elif isinstance(fact, Touched):
                files |= {fact.path, fact.moved_from}
    failing = tuple((f.last, f.result) for f in checks.open if not f.doubted_by)
    turns = tuple(sorted(_turns(ledger, last), key=lambda turn: turn.number))
    known = [f"{ledger.root}/{path}" for path in sorted(files)]
    known += [f"{turn.prompt}\n{turn.text}" for turn in turns]
    known += [f"{_command(result)}\n{result.detail}" for _, result in failing]
    known += [check.command for _, check in passes]
    whole = "\n".join([source, ledger.root, *known])
    text = folded(whole)
    paths = {path.strip("/").rstrip(".") for path in _PATH.findall(text.replace("\\", "/"))}
    changed = Counter(path for _, path in between(ledger.files.changes, first - 1, last))
    talk = [f"{s.text} {' '.join(s.calls)}" for _, s in between(ledger.steps, first - 1, last)]
    talk += [turn.text for turn in turns if turn.number >= first]
    topics = Counter(chain.from_iterable(sorted(stems(passage)) for passage in talk))
    expected = zip_longest(
        [_error(number, result) for number, result in failing[::-1][:_ERRORS] if number >= first],
        _files(ledger, first, last, changed),
        *_choices(ledger, first, last, turns),
    )
    since = between(ledger.steps, turns[-1].number if turns else 0, last)
    return Evidence(
        first,
        last,
        text,
        words(whole),
        stems(whole),
        frozenset(stem for stem, _ in topics.most_common(_TOPICS)),
        "".join(f"\n/{path}/" for path in paths) + "\n",
        turns,
        "|".join(words(said.text) for _, said in between(ledger.said, 0, last)),
        any(closing_question(step.text) for _, step in since),
        failing,
        tuple(passes),
        tuple(filter(None, chain.from_iterable(expected))),
    )


def ground_truth(evidence: Evidence, characters: int) -> str:
    """Whole lines only. The kinds take turns, so that a small allowance has some of each."""
    kept: list[Expected] = []
    for fact in evidence.expected:
        if len(fact.line) <= characters:
            kept.append(fact)
            characters -= len(fact.line) + 1
    return "\n".join(fact.line for fact in sorted(kept, key=lambda fact: fact.kind))


def _shown(text: str, length: int = 160) -> str:
    return clip(mask_secrets(text), length)


def _command(result: Checked) -> str:
    return " && ".join(check.command for check in result.checks)


def _turns(ledger: Ledger, last: int) -> Iterator[Exchange]:
    for number, said in between(ledger.said, 0, last):
        step = ledger.referent(number)
        prompt = said.question or (step[1].text[-_LONGEST_REFERENT:] if step else "")
        chosen = said.manner in ("answer", "plan")
        yield Exchange(number, said.text, prompt, stems(f"{prompt} {said.text}"), chosen)
    for number, title in between(ledger.noted("plan"), 0, last):
        yield Exchange(number, "", title, stems(f"plan {title}"), True)


def _error(number: int, result: Checked) -> Expected:
    cause = ", ".join(result.tests[:2]) or result.detail
    line = f"Still failing at m{number}: `{_shown(_command(result), 80)}` {_shown(cause, 100)}"
    names = (*result.tests, *(n for c in result.checks for n in (c.tool, c.kind, f"{c.kind}s")))
    return Expected("error", line.strip(), names, stems(result.detail))


def _files(ledger: Ledger, first: int, last: int, changed: Counter[str]) -> Iterator[Expected]:
    latest = {path: number for number, path in between(ledger.files.changes, first - 1, last)}
    # Scratch files outside the project come last.
    ranked = sorted(changed, key=lambda path: (path[:1] == "/", -changed[path], -latest[path]))
    for path in ranked[:_FILES]:
        line = f"Changed at m{latest[path]}: {_shown(path)}"
        yield Expected("file", line, (path.rpartition("/")[2],))


def _choices(
    ledger: Ledger, first: int, last: int, turns: tuple[Exchange, ...]
) -> tuple[list[Expected], list[Expected]]:
    """The newest rules and decisions that no later message seems to take back."""
    last_doubted = {
        stem: turn.number
        for turn in turns
        if turn.number >= first
        for sentence in typed_sentences(turn.text)
        if _CHANGE_OF_MIND.search(folded(sentence))
        for stem in stems(sentence)
    }
    rules = [(r.number, r.text) for r in ledger.rules if r.confidence >= 0.8]
    decisions = [(r.number, r.text) for r in ledger.remarks if r.kind == "decision"]
    decisions += [(number, said.text) for number, said in ledger.said if said.manner == "answer"]

    def standing(kind: str, rows: list[tuple[int, str]]) -> Iterator[tuple[int, Expected]]:
        for number, text in between(sorted(set(rows)), first - 1, last):
            about = stems(text)
            if about and all(last_doubted.get(stem, 0) <= number for stem in about):
                line = f'At m{number} the user wrote "{_shown(text)}"'
                yield number, Expected(kind, line, (), about)

    decided = list(standing("decision", [*set(decisions) - set(rules)]))
    for number, title in between(ledger.noted("plan"), first - 1, last):
        line = f"Plan accepted at m{number}: {_shown(title)}"
        decided.append((number, Expected("decision", line, ("plan",), stems(title))))
    decided.sort(key=lambda row: -row[0])
    kept = list(standing("constraint", rules))[::-1]
    return [fact for _, fact in kept[:_RULES]], [fact for _, fact in decided[:_DECISIONS]]
