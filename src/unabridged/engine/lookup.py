"""Which session a request belongs to, and which one a new session starts as a copy of.

A request that names no session joins one with which it shares a reply. Two callers can share one by
chance, as when both open with the same worked example, so the credentials must be the same too. As
tokens get renewed, it is also enough to hold what only the session's own caller can have: a random
call id that the provider gave there, or all of its latest request.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from unabridged.config.scope import Scope
from unabridged.core.model.identity import chain_on, is_unique
from unabridged.core.model.messages import Message
from unabridged.dialects.gemini import is_subagent, subagents_tasks
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan.inputs import Source
from unabridged.recall.originals import read_body
from unabridged.store import Store
from unabridged.store.events import RequestEvent
from unabridged.store.records import MessageRow, Session

_UNGUESSABLE_TOKENS = 40
_PENDING_SECONDS = 3600

IsBusy = Callable[[str], bool]
"""Whether a session's request is waiting for its reply."""


def continued(store: Store, arrival: Arrival, scope: Scope) -> str:
    """The session that the request names or goes on with, if any. A named one may be new."""
    if arrival.origin.session:
        return arrival.origin.session
    joined = (
        _with_its_reply(store, arrival, scope)
        or _sharing_a_reply(store, arrival, scope)
        or _with_its_summary(store, arrival, scope)
        or _with_a_kept_call(store, arrival, scope)
    )
    return joined.id if joined else ""


def unanswered(store: Store, arrival: Arrival, scope: Scope, is_busy: IsBusy) -> str:
    """Two conversations can open alike.

    So an opening joins a session only as the retry of a request that got no reply, and a second
    request only if nothing has continued it.
    """
    for session in store.unanswered(arrival.opening, had_reply=not arrival.is_opening):
        is_taken = arrival.is_opening and is_busy(session.id)
        same_place = session.project == (arrival.folder or scope.stored_project)
        if same_place and _is_same_caller(session, arrival) and not is_taken:
            return session.id
    return ""


def unused_name(store: Store, arrival: Arrival, is_busy: IsBusy) -> str:
    """Replicas that each log a part of one conversation choose the same, and so notice."""
    stem = name = arrival.opening[:8]
    while store.version(name) or is_busy(name):
        name = f"{stem}-{secrets.token_hex(2)}"
    return name


def new_session(store: Store, name: str, arrival: Arrival, scope: Scope) -> Session:
    origin, project = arrival.origin, arrival.folder or scope.stored_project
    parent = origin.parent
    if is_subagent(origin.host, arrival.request.tool_names):
        parent = _waiting_for_a_subagent(store, arrival, project)
    return Session(name, parent, origin.host, project, scope.stored_start, arrival.time)


def _waiting_for_a_subagent(store: Store, arrival: Arrival, project: str) -> str:
    """The session that gave this task, or else the project's one that has started any."""
    task, found = arrival.head[-1].text, []
    for name, number, variant in store.awaiting_results(arrival.time - _PENDING_SECONDS):
        if (session := store.session(name)) and session.project == project:
            given = subagents_tasks(read_body(store, name, number, variant)[0].calls)
            found += [(each in task, session.updated, name) for each in given]
    return max(found)[-1] if found else ""


def source_of(store: Store, arrival: Arrival, scope: Scope, handoff: str) -> Source | None:
    """For a new session: the one that the host forked it from, or that was handed over to it."""
    if arrival.kind == "side" or arrival.is_flattened:
        return None
    if (forked := _sharing_a_reply(store, arrival, scope)) and (log := store.log(forked.id)):
        return Source(log, is_handoff=False)
    if handoff and (log := store.log(handoff)):
        return Source(log, is_handoff=True)
    return None


def among_cached(sessions: Iterable[CachedSession], arrival: Arrival) -> CachedSession | None:
    """For when the store cannot be read."""
    if arrival.origin.session:
        return next((each for each in sessions if each.id == arrival.origin.session), None)
    logs = [(cached, cached.log) for cached in sessions if cached.log]
    for position in _replies(arrival):
        for cached, log in logs:
            reply = log.messages.get(log.identities.get(arrival.identities[position], 0))
            if reply and _is_same_caller(log.session, arrival):
                return cached
    return None


def _with_its_reply(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    """For a turn that is logged late: another replica may have logged the next one by now."""
    if not (reply := arrival.reply):
        return None
    holders = store.holding(chain_on(arrival.identities[-1].partition("+")[0], reply.key))
    return _callers_own(holders, reply.message, arrival, scope, lambda *_: False)


def _sharing_a_reply(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    for position in _replies(arrival):
        holders, reply = (
            store.holding(arrival.identities[position]),
            arrival.request.messages[position],
        )
        if found := _callers_own(
            holders, reply, arrival, scope, partial(_continues, store, arrival)
        ):
            return found
    return None


def _continues(store: Store, arrival: Arrival, session: Session, reply: MessageRow) -> bool:
    """Whether the request holds all of the session's latest, and goes on from it."""
    sent = session.last_turn.numbers
    if not sent or len(sent) >= len(arrival.identities):
        return False
    holders = store.holding(arrival.identities[len(sent) - 1])
    if not any(each.id == session.id and row.number == sent[-1] for each, row in holders):
        return False
    # A lone request, such as the opening of a worked example, could be anybody's.
    return reply.relayed or len(store.events(session.id, RequestEvent)) > 1


def _with_its_summary(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    """After the host's compaction: the session for which that summary was written."""
    if not (name := arrival.summary_name):
        return None
    place = arrival.folder or scope.stored_project
    found = (each for each in store.with_summary(name) if each.project == place)
    return max(found, key=lambda session: session.updated, default=None)


def _with_a_kept_call(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    """After the host's compaction the chain is new, and a call that it kept shows whose it is."""
    calls = (entry for entry in reversed(arrival.request.entries) if entry.message.calls)
    if not arrival.summary or not (entry := next(calls, None)):
        return None

    def has_its_text(session: Session, call: MessageRow) -> bool:
        """On its own, a call such as `call_0 pytest` is one that anybody could make."""
        log = store.log(session.id)
        if (
            not log
            or not call.relayed
            or call.number not in [*session.last_turn.numbers, session.tip]
        ):
            return False
        sizes = {body.body_hash: body.tokens for bodies in log.bodies.values() for body in bodies}
        kept = {
            message.body_hash for message in arrival.request.messages if message.role != "system"
        }
        return sum(sizes.get(each, 0) for each in kept) >= _UNGUESSABLE_TOKENS

    return _callers_own(store.holding_key(entry.key), entry.message, arrival, scope, has_its_text)


def _callers_own(
    holders: Iterable[tuple[Session, MessageRow]],
    reply: Message,
    arrival: Arrival,
    scope: Scope,
    is_proven: Callable[[Session, MessageRow], bool],
) -> Session | None:
    """The first with the same credentials; failing that, one whose token has been renewed."""
    has_random_id, others = any(map(is_unique, reply.calls)), []
    for session, row in holders:
        if arrival.folder:
            same_place = session.project == arrival.folder
        else:
            same_place = session.project == scope.stored_project or row.relayed
        # Only a random call id proves that requests from two folders are one conversation.
        if not same_place and not has_random_id:
            continue
        if _is_same_caller(session, arrival):
            return session
        others.append((session, row))
    renewed = (
        each for each, row in others if (has_random_id and row.relayed) or is_proven(each, row)
    )
    return next(renewed, None)


def _is_same_caller(session: Session, arrival: Arrival) -> bool:
    """A session that came by no proxy, such as an import, is the user's own and has no caller."""
    return session.last_turn.request.caller in ("", arrival.caller(session))


def _replies(arrival: Arrival) -> Iterator[int]:
    """The positions of a request's assistant messages, the latest first."""
    messages = arrival.request.messages
    for position in reversed(range(len(arrival.head), len(messages))):
        if messages[position].role == "assistant":
            yield position
