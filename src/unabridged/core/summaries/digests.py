"""Growing the summary tree from the ledger, with no model."""

from collections import Counter
from collections.abc import Iterator, Sequence

from unabridged.core.ledger import Ledger, MessageFacts, between
from unabridged.core.ledger.facts import Checked, Fact, Noted, Said, Step, Touched
from unabridged.core.ledger.phrases import needs_referent
from unabridged.core.ledger.quoting import clip, few, line, quote
from unabridged.core.summaries.tree import Summary, roots

SMALLEST_TOPIC = 6_000
LARGEST_LEAF = 24_000
MOST_LEAF_MESSAGES = 120
# Two levels of parents span 256 leaves, or several million tokens.
FAN_OUT = 16

_INDEXED_NOTES = ("commit", "amend", "push", "pull request", "plan", "refused", "failed call")


def grow(
    ledger: Ledger, existing: Sequence[Summary], through: int, next_number: int
) -> list[Summary]:
    """The new digests with which `existing` covers every message up to `through`."""
    tops = roots(existing)
    new: list[Summary] = []
    for span in _leaves(between(ledger.entries, tops[-1].last if tops else 0, through)):
        new.append(leaf_of(span, next_number + len(new)))
        tops.append(new[-1])
        while len(tops) >= FAN_OUT and len({top.depth for top in tops[-FAN_OUT:]}) == 1:
            new.append(parent_of(ledger, tops[-FAN_OUT:], next_number + len(new)))
            tops[-FAN_OUT:] = [new[-1]]
    return new


def edited_files(ledger: Ledger, summary: Summary, most: int) -> str:
    """The files that a span changed most often, by name."""
    changes = between(ledger.files.changes, summary.first - 1, summary.last)
    counts = Counter(path.rpartition("/")[2] for _, path in changes)
    return few([name for name, _ in counts.most_common()], most, 80)


def headline(ledger: Ledger, summary: Summary, length: int) -> str:
    """One line on a span: its first request that stands alone, and the files that it changed."""
    spoken = between(ledger.said, summary.first - 1, summary.last)
    steps = between(ledger.steps, summary.first - 1, summary.last)
    parts = []
    if said := next((row for row in spoken if not needs_referent(row[1].text)), None):
        parts.append(f'at m{said[0]} the user wrote "{clip(said[1].text, length)}"')
    elif step := next((row for row in steps if row[1].text), None):
        parts.append(f"m{step[0]} agent: {clip(step[1].text, length)}")
    if files := edited_files(ledger, summary, length // 25):
        parts.append(f"changed {files}")
    return f"{summary.label}: {'; '.join(parts)}" if parts else summary.label


def leaf_of(span: Sequence[MessageFacts], number: int) -> Summary:
    text = "\n".join(filter(None, map(_index_line, span))) or "Only the host's own text."
    return Summary(number, span[0].number, span[-1].number, text)


def parent_of(ledger: Ledger, children: list[Summary], number: int) -> Summary:
    text = "\n".join(headline(ledger, child, 150) for child in children)
    first, last, numbers = children[0], children[-1], tuple(child.number for child in children)
    return Summary(
        number, first.first, last.last, text, max(child.depth for child in children) + 1, numbers
    )


def _leaves(entries: Sequence[MessageFacts]) -> Iterator[Sequence[MessageFacts]]:
    """A topic ends before a request that stands alone; any leaf ends before a step or a request."""
    start = tokens = 0
    for index, entry in enumerate(entries):
        typed = [f.text for f in entry.facts if isinstance(f, Said) and f.manner == "typed"]
        new_topic = tokens >= SMALLEST_TOPIC and any(not needs_referent(text) for text in typed)
        full = tokens >= LARGEST_LEAF or index - start >= MOST_LEAF_MESSAGES
        if new_topic or (full and (typed or any(isinstance(f, Step) for f in entry.facts))):
            yield entries[start:index]
            start, tokens = index, 0
        tokens += entry.tokens
    if entries:
        yield entries[start:]


def _index_line(entry: MessageFacts) -> str:
    parts = "; ".join(filter(None, map(_describe, entry.facts)))
    return parts and f"m{entry.number} {parts}"


def describe_calls(step: Step) -> str:
    calls = " ".join(f"[{line(label)}]" for label in step.calls[:8])
    return f"{calls} and {len(step.calls) - 8} more calls" if len(step.calls) > 8 else calls


def _describe(fact: Fact) -> str:
    match fact:
        case Said():
            return f"user: {quote(fact.text, 200)}"
        case Step() if fact.text or fact.calls:
            words = clip(fact.text, 100 if fact.calls else 200)
            return " ".join(filter(None, ("agent:", words, describe_calls(fact))))
        case Checked(passed=True):
            return f"check passed: {clip(fact.subject, 80)}"
        case Checked():
            return f"check failed: {clip(fact.detail, 160)}"
        case Touched(action="deleted" | "reverted"):
            return f"{fact.action} {line(fact.path)}"
        case Noted() if fact.kind in _INDEXED_NOTES:
            return f"{fact.kind}: {line(fact.text)}"
        case Noted(kind="host summary" | "interrupted"):
            return fact.kind
    return ""
