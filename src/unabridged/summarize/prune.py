"""A span as the summarizer reads it. Only this copy is pruned, after its secrets are masked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from unabridged.core.budget.shorten import fair_share, shorten_text
from unabridged.core.ledger import MessageFacts
from unabridged.core.ledger.facts import Checked, Fact, Noted, Said, Step, Touched
from unabridged.core.ledger.phrases import is_bare
from unabridged.core.ledger.quoting import line
from unabridged.core.model.messages import Message, part_text
from unabridged.core.secrets import mask_secrets
from unabridged.dialects.words import without_context

_SHORTEST_WORDS, _SHORTEST_OUTPUT, LONGEST_OUTPUT = 120, 300, 1500
# What is said comes first, then what failed, what was changed, and other output.
_SAID, _FAILURE, _EDIT, _OUTPUT = range(4)


@dataclass(frozen=True)
class _Row:
    number: int
    label: str
    text: str
    rank: int


@dataclass(frozen=True)
class Pruned:
    lines: list[str]
    clipped: bool
    """Whether anything that the user or the agent said had to be cut."""


def prune(
    entries: Sequence[MessageFacts], messages: Mapping[int, Message], characters: int
) -> Pruned:
    rows = list(_rows(entries, messages))
    said = [row for row in rows if row.rank == _SAID]
    labels = sum(len(row.label) + 10 for row in said)
    failed = any(row.rank == _FAILURE for row in rows)
    space = characters * (85 if failed else 100) // 100
    share = max(fair_share([len(row.text) for row in said], space - labels), _SHORTEST_WORDS)
    lines = {row: _line(row, share) for row in said}
    clipped = any(len(row.text) > share for row in said)
    # The middle of a long run of steps says the least.
    steps = [row for row in said if row.label == "agent"]
    used = sum(map(len, lines.values()))
    while used > space and steps:
        used -= len(lines.pop(steps.pop(len(steps) // 2)))
        clipped = True
    for rank in (_FAILURE, _EDIT, _OUTPUT):
        group = [row for row in reversed(rows) if row.rank == rank]
        share = fair_share([len(row.text) for row in group], characters - used)
        for row in group:
            text = _line(row, min(max(share, _SHORTEST_OUTPUT), LONGEST_OUTPUT))
            if used + len(text) <= characters:
                lines[row], used = text, used + len(text)
    return Pruned([lines[row] for row in rows if row in lines], clipped)


def _line(row: _Row, limit: int) -> str:
    """On one line, so that no output can pass for a speaker."""
    if row.rank != _SAID:
        text = shorten_text(row.text, limit, f"m{row.number}", 0.5)
    elif len(text := row.text) > limit:
        text = f"{text[: limit * 2 // 3]} […] {text[-limit // 3 :]}"
    return f"m{row.number} {row.label}: {line(text)}"


def _rows(entries: Sequence[MessageFacts], messages: Mapping[int, Message]) -> Iterator[_Row]:
    """Thinking and the host's injected text have no facts, so they never get here."""
    last_touch = {f.path: e.number for e in entries for f in e.facts if isinstance(f, Touched)}
    failures: set[tuple[object, ...]] = set()
    asked, caller = False, Message("assistant")
    for number, _, facts in entries:
        message = messages[number]
        for fact in facts:
            # A bare "yes" after a question is a decision; "ok, thanks" after a report is not.
            if isinstance(fact, Said) and (asked or not is_bare(fact.text)):
                yield _Row(number, "user", mask_secrets(fact.text), _SAID)
            elif isinstance(fact, Step):
                asked, caller = "?" in fact.text[-400:], message
                calls = "".join(f" [{label}]" for label in fact.calls)
                if text := f"{'' if is_bare(fact.text) else fact.text}{calls}".strip():
                    yield _Row(number, "agent", mask_secrets(text), _SAID)
        if message.role != "tool":
            continue
        touched = [fact for fact in facts if isinstance(fact, Touched)]
        if failure := _failure(facts, message):
            text = "the same failure again" if failure in failures else _output(message)
            failures.add(failure)
            yield _Row(number, "failed", text, _FAILURE)
        elif any(isinstance(fact, Checked) for fact in facts):
            yield _Row(number, "result", "the check passed", _FAILURE)
        elif any(fact.action == "modified" for fact in touched):
            edit = "\n".join(part_text(call) for call in caller.calls if call.id == message.call_id)
            yield _Row(number, "applied", mask_secrets(edit), _EDIT)
        elif message.text and not (touched and all(last_touch[f.path] > number for f in touched)):
            yield _Row(number, "result", _output(message), _OUTPUT)


def _output(result: Message) -> str:
    """Without the reminders that hosts append, which are orders to a model and no part of it."""
    return mask_secrets(without_context(result.text))


def _failure(facts: Sequence[Fact], result: Message) -> tuple[object, ...]:
    for fact in facts:
        if isinstance(fact, Checked) and not fact.passed:
            return fact.checks, fact.tests, fact.detail
        if isinstance(fact, Noted) and fact.kind == "failed call":
            return (result.text,)
    return ()
