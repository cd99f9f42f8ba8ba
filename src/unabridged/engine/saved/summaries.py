"""Taking over the summaries in an imported file, each checked against its messages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise

from unabridged.core.ledger import between
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.digests import leaf_of, parent_of
from unabridged.core.summaries.tree import Summary
from unabridged.core.summaries.verification import verify
from unabridged.core.text import encodable
from unabridged.engine.saved.addresses import addresses_in
from unabridged.engine.saved.session import SavedSession
from unabridged.engine.stored import read_ledger
from unabridged.store import Conflict, Store
from unabridged.store.log import Changes, Log
from unabridged.summarize.subject import Subject
from unabridged.transcripts.model import SavedSummary

# Their writer saw only its span. To check each against all before it would take quadratic time.
_LOOK_BACK = 20
# Each level reads the messages again. The plugin builds no more.
_DEEPEST = 8


def add_summaries(store: Store, saved: SavedSession, name: str) -> int:
    """Only past those that the session has. Returns how many failed the check and left a digest."""
    while saved.transcript.summaries and (log := store.log(name)):
        with suppress(Conflict):
            return _add(store, log, saved.transcript.summaries, addresses_in(log, saved))
    return 0


def _add(store: Store, log: Log, saved: Sequence[SavedSummary], numbers: list[int]) -> int:
    subject, branch = Subject(store, log, read_ledger(store, log)), log.live_branch()
    ledger, live = subject.ledger, set(branch)
    reach = max((each.last for each in log.summaries_on(branch)), default=0)
    new: list[Summary] = []
    tops: dict[int, Summary] = {}
    """Those with no parent yet, by their place in the file."""

    def add_leaf(last: int) -> None:
        nonlocal reach
        new.append(leaf_of(between(ledger.entries, reach, last), log.next_summary + len(new)))
        reach = last

    refused = 0
    # Leaves go from left to right. A parent follows its children in the file.
    leaves = sorted(((s.start, s.end), n) for n, s in enumerate(saved) if not s.children)
    # A leaf that lies among one reply's results is left empty. The leaf before takes its text.
    empty = {n for n, each in enumerate(saved) if each.start >= each.end}
    ending = {at: [*same] for at, same in groupby((saved[n] for _, n in leaves), lambda s: s.end)}
    for place in [n for _, n in leaves] + [n for n, each in enumerate(saved) if each.children]:
        theirs = saved[place]
        span = [n for n in numbers[theirs.start : theirs.end] if n in live]
        if theirs.children:
            below = set(theirs.children) - empty
            if not below or not all(n in tops and tops[n].depth < _DEEPEST for n in below):
                continue
            children = sorted((tops.pop(n) for n in below), key=lambda each: each.first)
            if any(between(ledger.entries, a.last, b.first - 1) for a, b in pairwise(children)):
                continue
            new.append(parent_of(ledger, children, log.next_summary + len(new)))
        elif span and span[0] > reach:
            if skipped := between(ledger.entries, reach, span[0] - 1):
                add_leaf(skipped[-1].number)
            add_leaf(max(span))
            theirs = replace(theirs, text="\n\n".join(s.text for s in ending[theirs.end] if s.text))
        else:
            continue
        new[-1] = tops[place] = _with_text(subject, new[-1], theirs)
        refused += bool(theirs.text and not new[-1].written)
    if new:
        stamped = [replace(each, variants=log.live_runs()) for each in new]
        store.commit(log.session.version, Changes(log.session, summaries=stamped))
    return refused


def _with_text(subject: Subject, digest: Summary, theirs: SavedSummary) -> Summary:
    if not theirs.text:
        return digest
    evidence = subject.evidence(digest, subject.messages(digest.first, digest.last), _LOOK_BACK)
    if not (verdict := verify(encodable(theirs.text), evidence)).accepted:
        return digest
    text = mask_secrets(verdict.text)
    return replace(digest, written=text, quality=theirs.quality, score=verdict.score, tried=True)
