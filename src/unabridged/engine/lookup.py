"""Which session a request belongs to, and which one a new session starts as a copy of.

A request that names no session joins one with which it shares a reply. Two callers can share one by
chance, as when both open with the same worked example. So the reply must be one that the provider
gave through us, which only its caller can know, or else the credentials must be the same.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator

from unabridged.config.scope import Scope
from unabridged.core.model.identity import is_unique
from unabridged.core.model.messages import Message
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan.inputs import Source
from unabridged.store import Store
from unabridged.store.records import MessageRow, Session

IsBusy = Callable[[str], bool]
"""Whether a session's request is waiting for its reply."""


def session_id(store: Store, arrival: Arrival, scope: Scope, is_busy: IsBusy) -> str:
    """The session may be new, and is then stored only with its first turn."""
    if arrival.origin.session:
        return arrival.origin.session
    joined = (
        _sharing_a_reply(store, arrival, scope)
        or _with_a_kept_call(store, arrival, scope)
        or _still_unanswered(store, arrival, scope, is_busy)
    )
    if joined:
        return joined.id
    stem = name = arrival.identities[-1][:8]
    while store.version(name) or is_busy(name):
        name = f"{stem}-{secrets.token_hex(2)}"
    return name


def new_session(name: str, arrival: Arrival, scope: Scope) -> Session:
    origin, project = arrival.origin, arrival.folder or scope.stored_project
    return Session(name, origin.parent, origin.host, project, scope.stored_project, arrival.time)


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
            if reply and (reply.relayed or _is_same_caller(log.session, arrival)):
                return cached
    return None


def _sharing_a_reply(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    for position in _replies(arrival):
        holders = store.holding(arrival.identities[position])
        if found := _callers_own(holders, arrival.request.messages[position], arrival, scope):
            return found
    return None


def _with_a_kept_call(store: Store, arrival: Arrival, scope: Scope) -> Session | None:
    """After the host's compaction the chain is new, and a call that it kept shows whose it is."""
    calls = (entry for entry in reversed(arrival.request.entries) if entry.message.calls)
    if not arrival.summary or not (entry := next(calls, None)):
        return None
    # On its own, a call such as `call_0 pytest` is one that anybody could make.
    is_proof = any(map(is_unique, entry.message.calls))
    holders = store.holding_key(entry.key)
    holders = (each for each in holders if is_proof or _is_same_caller(each[0], arrival))
    return _callers_own(holders, entry.message, arrival, scope)


def _still_unanswered(
    store: Store, arrival: Arrival, scope: Scope, is_busy: IsBusy
) -> Session | None:
    """Two conversations can open alike.

    So an opening joins a session only as the retry of a request that got no reply, and a second
    request only if nothing has continued it.
    """
    opening = arrival.identities[max(len(arrival.head) - 1, 0)].partition("+")[0]
    for session in store.unanswered(opening, had_reply=not arrival.is_opening):
        is_taken = arrival.is_opening and is_busy(session.id)
        same_place = session.project == (arrival.folder or scope.stored_project)
        if same_place and _is_same_caller(session, arrival) and not is_taken:
            return session
    return None


def _callers_own(
    holders: Iterable[tuple[Session, MessageRow]], reply: Message, arrival: Arrival, scope: Scope
) -> Session | None:
    """The first with the same credentials; failing that, one whose token may have been renewed."""
    renewed = None
    for session, row in holders:
        if arrival.folder:
            same_place = session.project == arrival.folder
        else:
            same_place = session.project == scope.stored_project or row.relayed
        # Only a random call id proves that requests from two folders are one conversation.
        if not same_place and not any(map(is_unique, reply.calls)):
            continue
        if _is_same_caller(session, arrival):
            return session
        if row.relayed:
            renewed = renewed or session
    return renewed


def _is_same_caller(session: Session, arrival: Arrival) -> bool:
    """A session that came by no proxy, such as an import, is the user's own and has no caller."""
    return session.last_turn.request.caller in ("", arrival.caller(session))


def _replies(arrival: Arrival) -> Iterator[int]:
    """The positions of a request's assistant messages, the latest first."""
    messages = arrival.request.messages
    for position in reversed(range(len(arrival.head), len(messages))):
        if messages[position].role == "assistant":
            yield position
