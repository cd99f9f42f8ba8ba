"""The working model's notes on a span that is about to be cut: how to ask, and what to keep.

There are two routes. A *request* of our own repeats the last one with a question at its end, in the
background. Where we may not spend, a notice asks the model to call the *tool* `note` instead.
"""

from collections.abc import Sequence
from typing import Literal

from unabridged.core.budget.policy import Limits
from unabridged.core.ledger import Ledger, between
from unabridged.core.ledger.quoting import clip
from unabridged.core.model.messages import full_text
from unabridged.core.model.view import Logged, Note, Revision, Shown, View
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.tree import Summary
from unabridged.core.summaries.verification import verify_handover
from unabridged.dialects.tools import is_note, note_in, own_tool
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.store.events import HandoverEvent
from unabridged.store.log import Changes, Log

_WHY = "Your context is nearly full, and its older part will soon give way to a checkpoint."
_BY_REQUEST = (
    "This is a message from the context manager, not from the user. {why} Do not go on with the "
    "task and do not call any tool. Reply with a handover to yourself, and with nothing else."
)
_BY_TOOL = (
    "{why} Before your next step, call `{tool}` once, with a handover to yourself as its `text`. "
    "Then go on with the task; the user needs no word of this."
)
_CONTENT = """\
The checkpoint quotes the user's messages, and lists changed files, commits, test results and \
todos. Leave those out, and write what only you know{span}, in at most {words} words, as short \
items under these headings. Skip any that would be empty.
## Purpose
What the work as a whole is for.
## Agreed
What each short answer of the user's decided. Their standing rules, and any that they took back, \
in their exact words and with the address.
## Findings
Causes, also of faults that are mended; how things turned out to work; and the exact values, names \
and error texts that took work to find.
## Rejected
What was tried, considered or offered to the user and then dropped, and why.
## Where things are
Which file or function holds what, and what was removed or renamed.
## State
What is done, failing or half made.
## Next
The very next step.
Give the reason with each decision. State only what you saw, and mark a guess as one."""
_MOST_WORDS, _FEWEST_WORDS, _WORDS_PER_TOKEN = 650, 120, 0.65
_LISTED_MESSAGES = 25
_SOURCE_CHARACTERS = 1_000_000


def request_text(ledger: Ledger, first: int, last: int, limits: Limits | None = None) -> str:
    return f"{_BY_REQUEST.format(why=_WHY)}\n{_content(ledger, first, last, limits)}"


def _content(ledger: Ledger, first: int, last: int, limits: Limits | None) -> str:
    """The model sees no addresses, so it is given those of the user's messages."""
    # It has to fit the checkpoint whole, beside the user's words and the state.
    words = int(limits.checkpoint * 0.45 * _WORDS_PER_TOKEN) if limits else _MOST_WORDS
    span = " of the steps since your last handover or the checkpoint" if first > 1 else ""
    text = _CONTENT.format(span=span, words=max(min(words, _MOST_WORDS), _FEWEST_WORDS))
    said = between(ledger.said, first - 1, last)[-_LISTED_MESSAGES:]
    listed = "; ".join(f"m{number} {clip(words.text, 30)}" for number, words in said)
    return f"{text}\nThe user's messages open so: {listed}" if said else text


def first_uncovered(log: Log, history: Sequence[Logged], active: Revision | None) -> int:
    """Where the next handover's span starts: after the last one, and after what has been cut."""
    earlier = log.handovers_on(logged.number for logged in history)
    return max(earlier[-1].last if earlier else 0, active.through if active else 0) + 1


def is_cut_near(view: View, limits: Limits, cut_at: int, first: int, lead: int = 0) -> bool:
    """Whether about two more steps bring the cut, and it would drop steps that no handover covers.

    `lead` asks that many tokens sooner, if that is more.
    """
    sizes = [limits.weight(entry) for entry in view]
    replies = [at for at, entry in enumerate(view) if _is_reply(entry)][-4:]
    two_steps = 2 * sum(sizes[replies[0] :]) // len(replies) if replies else 0
    lead = min(max(two_steps, lead, limits.room // 20), limits.room // 4)
    if limits.hopeless or limits.overhead + sum(sizes) + lead < cut_at:
        return False
    steps = (e for e in view if isinstance(e, Shown) and e.logged.message.role != "system")
    uncovered = sum(entry.tokens for entry in steps if entry.logged.number >= first)
    return bool(replies) and uncovered > limits.recent


def _is_reply(entry: Shown | Note) -> bool:
    return isinstance(entry, Shown) and entry.logged.message.role == "assistant"


def ask_for_a_note(draft: Draft, arrival: Arrival) -> str:
    """The notice that asks, if one is due. A model that ignores it is left alone until a cut."""
    if draft.inputs.handover_route != "tool" or draft.has_revised:
        return ""
    limits, active = draft.limits, draft.active
    if limits.load(draft.view) + limits.room // 4 < limits.swap:
        return ""
    # An edit leaves the cut where it was, and so does not earn another notice.
    since = next((each.newest for each in reversed(_cuts(draft.log, draft.history))), 0)
    has_asked = any(
        each.notice and _WHY in each.notice.texts[0]
        for each in draft.history
        if each.number > since
    )
    first = first_uncovered(draft.log, draft.history, active)
    if has_asked or not is_cut_near(draft.view, limits, limits.swap, first):
        return ""
    if not (tool := own_tool("note", arrival.request.tool_names, arrival.system_text)):
        return ""
    with draft.ledger() as ledger:
        content = _content(ledger, first, draft.session.tip, limits)
    return f"{_BY_TOOL.format(why=_WHY, tool=tool)}\n{content}"


def _cuts(log: Log, history: Sequence[Logged]) -> list[Revision]:
    held = {logged.identity for logged in history}
    return [each for each in log.revisions if each.kind == "cut" and each.tip in held]


def record_handovers(draft: Draft, arrival: Arrival) -> None:
    """A call of `note` becomes a handover that ends at that call, and so goes where it goes."""
    for reply in draft.new_replies:
        if not (text := "\n\n".join(filter(None, map(note_in, reply.message.calls)))):
            continue
        before = draft.history[: reply.position]
        first = min(first_uncovered(draft.log, before, draft.active), reply.number)
        seen = [e for e in draft.view if isinstance(e, Note) or e.logged.position < reply.position]
        with draft.ledger() as ledger:
            source = text_seen(seen, arrival)
            draft.add(plan_handover(draft.log, ledger, text, first, reply.number, source, "tool"))


def text_seen(view: View, arrival: Arrival) -> str:
    """What a note may draw on. Not earlier notes as first written, which may hold inventions."""
    texts = [arrival.request.system]
    for entry in view:
        if isinstance(entry, Note):
            texts.append(entry.text)
        elif any(map(is_note, entry.logged.message.calls)):
            texts.append(entry.logged.message.text)
        else:
            message = entry.logged.message
            texts += [full_text(message), *(thinking.text for thinking in message.thinking)]
    return "\n".join(texts)[-_SOURCE_CHARACTERS:]


def plan_handover(
    log: Log,
    ledger: Ledger,
    text: str,
    first: int,
    last: int,
    source: str,
    route: Literal["request", "tool"],
) -> Changes:
    """What verification leaves of a note. If it is rejected, only the event that says so."""
    verdict = verify_handover(text, ledger, first, last, source, _CONTENT)
    changes = Changes(
        log.session, events=[HandoverEvent(route, last, verdict.reason, len(verdict.removed))]
    )
    if verdict.accepted:
        handover = Summary(
            log.next_summary,
            first,
            last,
            text=f"The agent's handover of m{first}-m{last}.",
            quality="handover",
            written=mask_secrets(verdict.text),
            score=verdict.score,
            tried=True,
            is_handover=True,
            variants=log.live_runs(),
        )
        changes.summaries.append(handover)
    return changes
