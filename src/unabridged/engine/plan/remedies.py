"""What to try once the provider has refused a request: a smaller view, or other thinking.

An error that names its cause gets the remedy for that. Any other is weighed against what the
provider has accepted before. Each remedy builds on the one that has just failed.
"""

from collections.abc import Iterator
from dataclasses import replace

from unabridged.core.budget.policy import BYTES_PER_TOKEN, usable_window
from unabridged.core.budget.tokens import message_tokens
from unabridged.core.model.view import Shown
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.inputs import Plan, Remedy
from unabridged.engine.tokenizer import count_tokens
from unabridged.wire.complaints import Complaint

LEAST_ROOM = 1000
"""A limit that leaves less beside the fixed part would only cripple the session."""
PERSISTENT = 3
"""Weak evidence counts once the same request has been refused this often."""
_SMALLEST_LIMIT = 4000


def remedies(
    arrival: Arrival, plan: Plan, size: int, tried: Remedy, complaint: Complaint, refusals: int
) -> Iterator[Remedy]:
    """The likeliest first. `plan` made the refused body, of `size` bytes, under `tried`."""
    cause, is_persistent = complaint.cause, refusals >= PERSISTENT
    if cause in ("passing", "other", "fault") and (limit := _limit_crossed(plan, complaint)):
        guess = replace(tried, is_guess=True, is_size_a_guess=True)
        yield _fewer_tokens(plan, guess, Complaint("tokens", limit, is_allowance=True))
    if cause == "fault" and refusals > 1 and not arrival.habits.names_its_limits:
        cause = "size"
    if arrival.is_flattened:
        if cause in ("tokens", "bytes", "size", "unknown"):
            yield _half_the_text(arrival, tried, complaint)
    elif cause == "tokens":
        yield _fewer_tokens(plan, tried, complaint)
    elif cause == "bytes":
        yield _fewer_bytes(plan, tried, size)
    elif cause == "thinking":
        yield from _other_thinking(plan, replace(tried, is_guess=True))
    elif cause in ("size", "unknown"):
        guess = replace(tried, is_guess=True, is_size_a_guess=True)
        thinking = _other_thinking(plan, replace(tried, is_guess=True))
        smaller = _smaller(plan, guess, size, is_persistent and tried == Remedy())
        # Thinking is the first suspect only if the provider has never accepted it in this form.
        is_new = plan.changes and plan.changes.revisions
        is_first = not plan.log.session.last_turn.conditions.largest_accepted
        is_suspect = cause == "unknown" and (is_new or is_first)
        yield from (*thinking, *smaller) if is_suspect else (*smaller, *thinking)


def _limit_crossed(plan: Plan, complaint: Complaint) -> int | None:
    """A figure that this request is the first to exceed is a limit, whatever the words."""
    known = plan.log.session.last_turn.conditions
    refused, least = plan.counted * known.factor, max(known.largest_accepted, _SMALLEST_LIMIT)
    # With a far larger figure beside it, it is more likely the size of the request itself.
    if max(complaint.figures, default=0) > refused * 1.3:
        return None
    return min((n for n in complaint.figures if least / 1.05 <= n < refused * 1.05), default=None)


def _other_thinking(plan: Plan, tried: Remedy) -> Iterator[Remedy]:
    shown = [e for e in plan.view if isinstance(e, Shown) and e.logged.message.has_signed_thinking]
    if any(entry.loses_thinking for entry in shown):
        yield replace(tried, thinking="kept")
    if not all(entry.loses_thinking for entry in shown):
        yield replace(tried, thinking="dropped")


def _smaller(plan: Plan, tried: Remedy, size: int, at_any_size: bool) -> Iterator[Remedy]:
    """Size is no suspect in a request that is well within what has passed."""
    known = plan.log.session.last_turn.conditions
    is_heavy = at_any_size or size > known.largest_bytes * 0.9
    if is_heavy and _media_bytes(plan) > size / 3:
        yield _fewer_bytes(plan, tried, size)
    if is_heavy or plan.counted * known.factor > known.largest_accepted * 0.9:
        yield _fewer_tokens(plan, tried, Complaint("size"))


def _fewer_tokens(plan: Plan, tried: Remedy, complaint: Complaint) -> Remedy:
    known, counted = plan.log.session.last_turn.conditions, plan.counted
    # Some servers stop counting at their limit, so the figure can only raise ours.
    factor = max(known.factor, min((complaint.tokens or 0) / counted, 4))
    refused = counted * factor
    tokens = _between(known.fixed * factor, known.largest_accepted, refused)
    window = None if complaint.is_allowance else complaint.limit
    if limit := complaint.limit:
        # Some servers count the whole output limit against the window, and some none of it.
        output, least = known.output_limit, (known.fixed + LEAST_ROOM) * factor
        sizes = (usable_window(limit, output), limit - (output or 0), usable_window(limit, None))
        tokens = next((size for size in sizes if least <= size < refused), tokens)
    return replace(tried, tokens=tokens, factor=factor, window=window or tried.window)


def _fewer_bytes(plan: Plan, tried: Remedy, size: int) -> Remedy:
    """Media are weighed against the new limit. Text meets it through the budget."""
    known = plan.log.session.last_turn.conditions
    density = max((size - _media_bytes(plan)) / plan.counted, BYTES_PER_TOKEN)
    most = _between(min(known.fixed * density, size), known.largest_bytes, size)
    tokens = int(most / density * known.factor)
    return replace(tried, bytes=most, tokens=min(tokens, known.accepts or tokens))


def _half_the_text(arrival: Arrival, tried: Remedy, complaint: Complaint) -> Remedy:
    whole = sum(message_tokens(message, count_tokens) for message in arrival.request.messages)
    most = min(tried.tokens or whole, complaint.limit or whole)
    return replace(tried, tokens=most // 2)


def _between(fixed: float, accepted: int, refused: float) -> int:
    """Halfway from what has passed to what has not, and a tenth of the history less at least."""
    passed = max(accepted, fixed) if accepted * 0.9 < refused else fixed
    return max(int(min((passed + refused) / 2, refused - (refused - fixed) / 10)), 1)


def _media_bytes(plan: Plan) -> int:
    return sum(entry.media_bytes for entry in plan.view if isinstance(entry, Shown))
