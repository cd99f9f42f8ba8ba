"""After the host's own compaction, or a handoff: where the new history hangs in the log.

The user may have gone back before the host compacted, and we see no request in between. So the
tip is only the last resort: what the host kept, or wrote out, says where its history ended.
"""

import re
from collections.abc import Sequence

from unabridged.core.ledger import Ledger
from unabridged.core.ledger.facts import Said, Step
from unabridged.dialects.requests import recent_context
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.adopting import adopt
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.reviser import Reviser
from unabridged.store.log import Log

# In letters. A shorter text, such as "yes", can stand anywhere by chance.
_DISTINCTIVE, _COMPARED = 12, 40


def start_of_epoch(draft: Draft, arrival: Arrival) -> tuple[int, dict[int, int]]:
    """The message that a new epoch follows, and the addresses of what was kept, by position.

    Zero and none for a request that opens no epoch.
    """
    log, summary = draft.log, arrival.summary
    # A log with messages but no identities was handed over from another session.
    restarted = summary or not log.identities
    if not restarted or not log.messages or any(map(log.identities.get, arrival.identities)):
        return 0, {}
    if not summary:
        return log.session.tip, {}
    parent = _last_kept(log, arrival)
    if not parent and (written_out := recent_context(summary)):
        with draft.ledger() as ledger:
            parent = end_of_written_history(log, ledger, written_out)
    parent = parent or log.session.summarized_through or log.session.tip
    return parent, _kept_addresses(log, arrival, parent)


def _last_kept(log: Log, arrival: Arrival) -> int:
    """The last reply or result that follows the summary and that the log has, on any branch."""
    messages, live = arrival.request.messages, set(log.branch(log.session.tip))
    start = next(at for at, each in enumerate(messages) if each is arrival.summary) + 1
    tail = [at for at in range(start, len(messages)) if arrival.keys[at]]
    by_key: dict[str, list[int]] = {}
    for row in log.messages.values():
        by_key.setdefault(row.key, []).append(row.number)
    while tail:
        candidates = by_key.get(arrival.keys[tail[-1]])
        if candidates and messages[tail[-1]].role != "user":
            keys = [arrival.keys[at] for at in tail]
            return max(candidates, key=lambda n: (_shared_ending(log, n, keys), n in live, n))
        tail.pop()
    return 0


def _shared_ending(log: Log, number: int, keys: Sequence[str]) -> int:
    """How many of the last keys are those of a message and its ancestors."""
    shared = 0
    while number and shared < len(keys) and log.messages[number].key == keys[-1 - shared]:
        number, shared = log.messages[number].parent, shared + 1
    return shared


def _kept_addresses(log: Log, arrival: Arrival, parent: int) -> dict[int, int]:
    earlier: dict[str, list[int]] = {}
    for number in log.branch(parent):
        earlier.setdefault(log.messages[number].key, []).append(number)
    # After the summary and the last reply, the same words from the user are a new message.
    kept, is_old = {}, False
    for position in reversed(range(arrival.loggable)):
        message, key = arrival.request.messages[position], arrival.keys[position]
        is_summary = message is arrival.summary
        is_old = is_old or is_summary or message.role in ("assistant", "tool")
        if is_old and key and not is_summary and earlier.get(key):
            kept[position] = earlier[key].pop()
    return kept


def end_of_written_history(log: Log, ledger: Ledger, text: str) -> int:
    """The message before the user's first that `text` lacks at its end; zero if it lacks none."""
    written, end, has_match = _letters(text), 0, False
    for entry in reversed(ledger.entries):
        for fact in entry.facts:
            if not isinstance(fact, Said | Step):
                continue
            opening = _letters(fact.text.strip().partition("\n")[0][:400])[:_COMPARED]
            if opening and opening in written:
                if len(opening) >= _DISTINCTIVE:
                    return end
                has_match = True
            elif opening and isinstance(fact, Said) and fact.manner == "typed":
                end, has_match = log.messages[entry.number].parent, False
    return end if has_match else 0


def _letters(text: str) -> str:
    """Hosts quote, indent and escape what they write out."""
    return re.sub(r"\W+", "", text)


def recall_earlier_epochs(draft: Draft, arrival: Arrival) -> None:
    """What the host's summary or a handoff left behind reaches the model as a checkpoint."""
    log, history = draft.log, draft.history
    first = next((log.messages[logged.number] for logged in history if logged.key), None)
    if draft.active or not first or not (arrival.summary or first.parent):
        return
    sent = {logged.number for logged in history}
    left = [n for n in log.branch(log.session.tip) if log.messages[n].key and n not in sent]
    if left and not draft.limits.hopeless:
        adopt(draft, Reviser(draft).new_epoch(max(left)))
