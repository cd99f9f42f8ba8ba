"""After the host's own compaction, or a handoff: where the new history hangs in the log.

The user may have gone back just before the host compacted, with no turn in between. So what the
host kept, or wrote out, says where its history ended. In doubt the later place wins: a message that
was taken back does less harm in the checkpoint than one of the user's that is missing from it.
"""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from unabridged.core.ledger import Ledger
from unabridged.core.model.identity import is_unique
from unabridged.dialects.requests import recent_context, written_out_by_user
from unabridged.dialects.words import thanks_for_a_summary
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.adopting import adopt
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.reviser import Reviser
from unabridged.store.log import Log

# How many letters of a message are compared, since hosts may shorten what they write out.
_COMPARED = 60
# So many messages in a row are not the same by chance.
_CONVINCING_RUN = 3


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
    at_summary = next(at for at, each in enumerate(arrival.request.messages) if each is summary)
    if last_kept := _last_kept(log, arrival, at_summary):
        position, parent = last_kept
    elif written_out := recent_context(summary):
        position, parent = at_summary, _end_of_recent_context(draft, written_out)
    else:
        position, parent = at_summary, log.session.summarized_through or log.session.tip
    return parent, _kept_addresses(log, arrival, position, parent)


def _last_kept(log: Log, arrival: Arrival, at_summary: int) -> tuple[int, int] | None:
    """The position and address of the last reply or result after the summary that the log has."""
    messages, branch = arrival.request.messages, log.branch(log.session.tip)
    replies: dict[str, list[int]] = {}
    for row in log.messages.values():
        if row.role == "assistant":
            replies.setdefault(row.key, []).append(row.number)
    last_reply = max((n for n in branch if log.messages[n].role == "assistant"), default=0)
    kept = [at for at in range(at_summary + 1, len(messages)) if arrival.keys[at]]
    kept = [at for at in kept if not thanks_for_a_summary(messages[at])]
    while kept and arrival.keys[kept[-1]] not in replies:
        kept.pop()
    if not kept:
        return None
    keys, has_random_id = (
        [arrival.keys[at] for at in kept],
        any(map(is_unique, messages[kept[-1]].calls)),
    )

    ranked, live = [], set(branch)
    for number in replies[keys[-1]]:
        length, before = _matching_run(log, number, keys)
        if has_random_id or length >= min(len(keys), _CONVINCING_RUN):
            # A host's request for a summary can leave out just what it keeps.
            follows_tip = length == len(keys) and _is_next_to_tip(log, before)
            ranked.append((follows_tip, length, number == last_reply, number in live, number))
    return _with_results(log, arrival, kept[-1], max(ranked)[-1]) if ranked else None


def _matching_run(log: Log, number: int, keys: Sequence[str]) -> tuple[int, int]:
    """How many of the last keys are those of a message and its ancestors, and what comes before."""
    length = 0
    while number and length < len(keys) and log.messages[number].key == keys[-1 - length]:
        number, length = log.messages[number].parent, length + 1
    return length, number


def _is_next_to_tip(log: Log, number: int) -> bool:
    """Whether it is the tip, or follows it with no reply between."""
    while number > log.session.tip and log.messages[number].role != "assistant":
        number = log.messages[number].parent
    return number == log.session.tip


def _with_results(log: Log, arrival: Arrival, position: int, number: int) -> tuple[int, int]:
    """Goes on from a reply through those of its results that the log has."""
    children = {(row.parent, row.key): row.number for row in log.messages.values()}
    for at in range(position + 1, arrival.loggable):
        if (
            arrival.request.messages[at].role != "tool"
            or (number, arrival.keys[at]) not in children
        ):
            break
        position, number = at, children[number, arrival.keys[at]]
    return position, number


def _kept_addresses(log: Log, arrival: Arrival, last: int, parent: int) -> dict[int, int]:
    """Up to the position `last`. After it, the same words or call ids are those of new messages."""
    earlier: dict[str, list[int]] = {}
    for number in log.branch(parent):
        earlier.setdefault(log.messages[number].key, []).append(number)
    kept = {}
    for position in reversed(range(last + 1)):
        key = arrival.keys[position]
        if key and earlier.get(key) and arrival.request.messages[position] is not arrival.summary:
            kept[position] = earlier[key].pop()
    return kept


def _end_of_recent_context(draft: Draft, text: str) -> int:
    """The host's request for a summary left these messages out, and so ended before them."""
    summarized = draft.session.tip
    later = {summarized}
    for row in draft.log.messages.values():
        if row.parent in later and row.key:
            later.add(row.number)
    draft.update_session(tip=max(later))
    with draft.ledger() as ledger:
        if written_out_by_user(text):
            return end_of_written_history(draft.log, ledger, text) or max(later)
        return _before_next_request(draft.log, ledger, summarized) or max(later)


def end_of_written_history(log: Log, ledger: Ledger, text: str) -> int:
    """The last message before the user's first that follows those in `text`. Zero if none does."""
    written = [_opening(each) for each in written_out_by_user(text)]
    said = [(number, _opening(words.text)) for number, words in ledger.said]

    def matching_run(end: int) -> int:
        pairs = zip(reversed(written), (said[at][1] for at in range(end, -1, -1)), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], islice(pairs, _CONVINCING_RUN))))

    length, last = max(((matching_run(at), said[at][0]) for at in range(len(said))), default=(0, 0))
    return _before_next_request(log, ledger, last) if length else 0


def _before_next_request(log: Log, ledger: Ledger, after: int) -> int:
    typed = (number for number, said in ledger.said if number > after and said.manner == "typed")
    return next((log.messages[number].parent for number in typed), 0)


def _opening(text: str) -> str:
    return re.sub(r"\W+", "", text.strip().partition("\n")[0][: _COMPARED * 10])[:_COMPARED]


def recall_earlier_epochs(draft: Draft, arrival: Arrival) -> None:
    """What the host's summary or a handoff left behind reaches the model as a checkpoint."""
    log, history = draft.log, draft.history
    first = next((log.messages[logged.number] for logged in history if not logged.is_aside), None)
    if draft.active or not first or not (arrival.summary or first.parent):
        return
    sent = {logged.number for logged in history}
    left = [n for n in log.branch(log.session.tip) if log.messages[n].key and n not in sent]
    if left and not draft.limits.hopeless:
        adopt(draft, Reviser(draft).new_epoch(max(left)))
