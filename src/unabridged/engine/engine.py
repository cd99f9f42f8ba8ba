"""What every way in calls: `prepare` for a request, and then one method for how it ended.

`prepare` finds the request's session and takes the turn, which `turn.py` explains. Whatever fails
here, the request goes on: with less done to it, and with a warning.
"""

import contextlib
import copy
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from unabridged.config.scope import Scope
from unabridged.core.model.messages import full_text
from unabridged.dialects.requests import origin
from unabridged.engine import lookup, upkeep
from unabridged.engine.arrival import Arrival
from unabridged.engine.background.credentials import Credentials
from unabridged.engine.background.jobs import Jobs
from unabridged.engine.background.listings import Listings
from unabridged.engine.background.schedule import Schedule
from unabridged.engine.backlog import Backlog
from unabridged.engine.cache import CachedSession, SessionCache, SessionKey, sender_of
from unabridged.engine.dumps import save_request
from unabridged.engine.notices import Notices
from unabridged.engine.outcomes import commit_outcome, take_back_refused
from unabridged.engine.plan import Plan, plan_late, plan_logging_alone, plan_stored_view
from unabridged.engine.plan.answers import plan_reply
from unabridged.engine.prepared import Prepared, Unlogged
from unabridged.engine.recovery import keep_trial, next_trial, without_thinking
from unabridged.engine.turn import NameTaken, Planner, take_turn
from unabridged.store import Store, StoreError
from unabridged.store.events import ErrorEvent
from unabridged.store.log import Log
from unabridged.store.records import Session
from unabridged.wire.complaints import Complaint
from unabridged.wire.network import NO_TARGET, Target
from unabridged.wire.reply import Reply
from unabridged.wire.request import split
from unabridged.wire.routes import Route
from unabridged.wire.splice import splice

logger = logging.getLogger("unabridged")
_LAST_GOOD_VIEW = "the request went with the last good view"
_MOST_COUNTED = 1000
_UPKEEP_AT_ONCE = 3

_Step = Callable[[Callable[..., Prepared], CachedSession, Scope], Prepared]
"""It is given `take_turn`, with all but the planner filled in."""


@dataclass
class Totals:
    """Of the turns that this process has completed."""

    requests: int = 0
    tokens: int = 0
    host_tokens: int = 0
    sessions: dict[str, int] = field(default_factory=dict)
    """The user's own, without their subagents. Each with the number of its latest request."""

    def add(self, session: Session) -> None:
        self.requests += 1
        self.tokens += session.last_turn.tokens
        self.host_tokens += session.last_turn.host_tokens
        if len(self.sessions) >= _MOST_COUNTED:
            self.sessions.clear()
        if not (session.parent and self.sessions):
            self.sessions[session.parent or session.id] = self.requests


class Engine:
    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.store, self._clock = store, clock
        self.notices, self.totals = Notices(), Totals()
        self.sessions, self._backlog = SessionCache(store.is_shared), Backlog()
        self.jobs, self.credentials = Jobs(), Credentials()
        self.schedule = Schedule(self.jobs, self.credentials, self.notices)
        self._listings = Listings()
        self.upkeep_threads = ThreadPoolExecutor(_UPKEEP_AT_ONCE) if store.is_shared else None
        """For `keep_up`, which must leave most of a shared store's connections to turns."""
        self._finding = threading.Lock()
        self.handoff = ""
        """A session whose log the next new conversation takes over."""
        self.has_handed_off = False
        self.recover_history: Callable[[str], None] = lambda session: None
        """Stores what a session held before the host compacted it, if we never saw that."""
        self.scope_of: Callable[[Scope, Arrival], Scope] = lambda scope, arrival: scope
        """A proxy narrows the scope to the request's own project."""

    def prepare(
        self,
        scope: Scope,
        route: Route,
        body: bytes,
        headers: Mapping[str, str],
        target: Target = NO_TARGET,
        weight: int = 0,
    ) -> Prepared:
        """Raises only for the body: `Unreadable` or `Refused`. Header names are in lower case.

        `weight` is the size that the body counts as, if it takes more memory than text does.
        """
        sender = sender_of(scope.user, route.format.name, origin(headers).session, body)
        previous = self.sessions.closest(sender, body)
        request = split(route.format, body, previous.request if previous else None, route.model)
        arrival = Arrival(request, headers, self._clock(), route, target, previous)
        try:
            scope = self.scope_of(scope, arrival)
            self._backlog.catch_up(scope.user, arrival)
            prepared = self._in_its_session(arrival, scope, self._take_turn)
        except Exception as error:
            prepared = self._last_good_view(arrival, scope, error)
        key = SessionKey(scope.user, prepared.session.id) if prepared.session else None
        self.sessions.keep(sender, arrival, previous, key, weight)
        return prepared

    def _in_its_session(self, arrival: Arrival, scope: Scope, step: _Step) -> Prepared:
        store = self.store.of_user(scope.user)
        while True:
            session, is_new = self._find_session(store, arrival, scope)
            now = self._clock()
            take = partial(take_turn, store, session, arrival, scope, now, self.notices)
            try:
                return step(partial(take, is_new=is_new), session, scope)
            except NameTaken:
                # It is the other process's, which may still be waiting for its reply.
                continue
            except Exception:
                session.awaiting_reply = False
                raise

    def _find_session(
        self, store: Store, arrival: Arrival, scope: Scope
    ) -> tuple[CachedSession, bool]:
        """With whether its name has just been made up."""
        name = lookup.continued(store, arrival, scope)
        if self._recover_if_unseen(store, arrival, scope, name):
            name = lookup.continued(store, arrival, scope)

        def is_busy(session_id: str, unless_cached: bool = False) -> bool:
            cached = self.sessions.get(SessionKey(scope.user, session_id))
            return cached.awaiting_reply if cached else unless_cached

        is_new = False
        with self._finding if self.handoff or not name else contextlib.nullcontext():
            # A session that this process does not know may be waiting for its reply in another.
            may_be_busy = partial(is_busy, unless_cached=store.is_shared)
            if not (name := name or lookup.unanswered(store, arrival, scope, may_be_busy)):
                name, is_new = lookup.unused_name(store, arrival, is_busy), True
            session = self.sessions.use(SessionKey(scope.user, name), arrival)
            is_first = arrival.kind == "turn" and arrival.is_opening and not arrival.origin.parent
            if self.handoff and is_first and not store.version(name):
                session.handoff, self.has_handed_off = self.handoff, True
                # A request with no tools may be a small task of the host's, ahead of the real one.
                if arrival.request.tool_names:
                    self.handoff = ""
        return session, is_new

    def _recover_if_unseen(self, store: Store, arrival: Arrival, scope: Scope, name: str) -> bool:
        # A subagent that inherits a summary starts from its parent's log instead.
        if not arrival.summary or arrival.origin.parent:
            return False
        named = arrival.origin.session or (arrival.origin.host and arrival.summary_name)
        cached = self.sessions.get(SessionKey(scope.user, name))
        if not named or (cached and cached.log) or (name and store.version(name)):
            return False
        if scope.settings_for(arrival.request.model).mode != "off":
            with self._reporting(scope, None, "the session starts at the host's summary"):
                self.recover_history(named)
        return True

    def _take_turn(
        self, take: Callable[..., Prepared], session: CachedSession, scope: Scope
    ) -> Prepared:
        try:
            prepared = take()
        except (StoreError, NameTaken):
            raise
        except Exception as error:
            # A fault in revising must not keep the conversation out of the log.
            prepared = take(plan_logging_alone, is_new=False)
            warning = self._report(scope, session, error, _LAST_GOOD_VIEW)
            prepared = replace(prepared, warning=warning)
        sizes = len(prepared.body), len(prepared.arrival.request.body)
        logger.debug("splice: %d bytes for the host's %d", *sizes)
        return self._dumped(prepared)

    def _dumped(self, prepared: Prepared) -> Prepared:
        scope, session = prepared.scope, prepared.session
        if (
            session
            and prepared.is_turn
            and prepared.inputs
            and prepared.inputs.settings.dump_requests
        ):
            with self._reporting(scope, session, "the request was not saved"):
                prepared = replace(
                    prepared, dump=save_request(scope.user, session.id, prepared.body)
                )
        return prepared

    def _last_good_view(self, arrival: Arrival, scope: Scope, error: Exception) -> Prepared:
        """From memory alone, since the store may be what failed."""
        session = lookup.among_cached(self.sessions.of_user(scope.user), arrival)
        warning = self._report(scope, session, error, _LAST_GOOD_VIEW)
        body, plan = arrival.request.body, Plan(Log(Session("")), arrival.unlogged())
        if session and (log := session.log):
            with self._reporting(scope, session, "the request went unchanged"):
                plan = plan_stored_view(arrival, log)
                body = splice(arrival.request, plan.view, plan.system, plan.fields)
        can_wait = isinstance(error, StoreError) and arrival.kind != "side"
        unlogged = Unlogged(plan) if can_wait else None
        return Prepared(arrival, scope, body, session, warning=warning, unlogged=unlogged)

    # How a request ended

    def record_reply(self, prepared: Prepared, reply: Reply) -> None:
        session, plan, scope = prepared.session, prepared.plan, prepared.scope
        if session and plan and prepared.is_turn:
            self.totals.add(plan.log.session)
            arrival, size, now = prepared.arrival, len(prepared.body), self._clock()
            store = self.store.of_user(scope.user)

            def write() -> None:
                commit_outcome(
                    store, session, lambda log: plan_reply(log, arrival, plan, size, reply, now)
                )

            with self._reporting(scope, session, "the reply will be logged later"):
                try:
                    write()
                except StoreError:
                    self._log_later(scope, arrival, len(arrival.request.body), write)
                    raise
                if session.unauthorized:
                    take_back_refused(store, session)
        self._end(prepared, reply)

    def end_without_reply(self, prepared: Prepared) -> None:
        """Waits for no store. The session stops waiting, so that the host's retry may join it."""
        self._end(prepared, None)

    def _end(self, prepared: Prepared, reply: Reply | None) -> None:
        if prepared.session:
            prepared.session.awaiting_reply = False
        if (unlogged := prepared.unlogged) and not unlogged.has_ended:
            unlogged.has_ended, revision = True, unlogged.plan.revision
            # A conversation's requests share their parsed messages, but not their bodies.
            arrival = copy.copy(prepared.arrival)
            arrival.request = replace(arrival.request, body=b"")
            arrival.reply = reply.entries[0] if reply and reply.entries else None
            planner = partial(plan_late, revision.number if revision else 0, reply)
            write = partial(self._log_late, arrival, prepared.scope, planner)
            size = 10_000 + sum(len(full_text(e.message)) for e in reply.entries) if reply else 0
            self._log_later(prepared.scope, arrival, size, write)

    def _log_later(
        self, scope: Scope, arrival: Arrival, size: int, write: Callable[[], None]
    ) -> None:
        if not self._backlog.add(scope.user, arrival, size, write):
            text = "too much waits for the store; this turn will be logged from the next request"
            self.notices.tell(scope, text, logging.ERROR)

    def _log_late(self, arrival: Arrival, scope: Scope, planner: Planner) -> None:
        named = arrival.origin.session
        if not (named and self.store.of_user(scope.user).upkeep.was_forgotten(named)):
            logged = self._in_its_session(arrival, scope, lambda take, *_: take(planner))
            self.end_without_reply(logged)

    def take_back(self, prepared: Prepared) -> None:
        """The provider refused the caller's credentials, so the request leaves no trace."""
        session, scope = prepared.session, prepared.scope
        if session and prepared.inputs and prepared.plan and prepared.is_turn:
            with self._reporting(scope, session, "a refused request stays in the log"):
                if prepared.dump:
                    prepared.dump.unlink(missing_ok=True)
                # The latest few, lest a caller who keeps trying fill the memory.
                session.unauthorized = [
                    *session.unauthorized[-7:],
                    (prepared.inputs, prepared.plan),
                ]
                take_back_refused(self.store.of_user(scope.user), session)
            if session.handoff and not session.log:
                self.handoff, self.has_handed_off = session.handoff, False
        if prepared.unlogged:
            prepared.unlogged.has_ended = True
        self.end_without_reply(prepared)

    def retry(self, refused: Prepared, complaint: Complaint) -> Prepared | None:
        """Another view that may cure what the provider complains of. Nothing of it is stored."""
        scope = refused.scope
        if refused.unlogged:
            return without_thinking(refused, complaint)
        if refused.is_turn or refused.arrival.is_flattened:
            with self._reporting(scope, refused.session, "the provider's error was passed on"):
                store = self.store.of_user(scope.user)
                return next_trial(store, refused, complaint, self._clock(), self.notices)
        return None

    def keep(self, trial: Prepared) -> Prepared:
        """Stores a view from `retry` that has worked, or that the provider has called for."""
        if not trial.is_stored:
            with self._reporting(trial.scope, trial.session, "the request may be refused again"):
                store = self.store.of_user(trial.scope.user)
                return self._dumped(keep_trial(store, trial, self._clock(), self.notices))
        return trial

    def keep_up(self, prepared: Prepared, reply: Reply) -> None:
        """Work that neither the host nor the provider should wait for."""
        session, scope, arrival = prepared.session, prepared.scope, prepared.arrival
        if not (session and (log := session.log) and prepared.is_turn):
            return
        agent_has_stopped = not any(entry.message.calls for entry in reply.entries)
        with self._reporting(scope, session, "no request was affected"):
            store = self.store.of_user(scope.user)
            try:
                self.schedule.after(store, prepared, agent_has_stopped=agent_has_stopped)
                if agent_has_stopped or arrival.is_human_turn:
                    upkeep.note_branch(store, log.session, arrival, scope)
                upkeep.take_stock(store, session, log, agent_has_stopped, self._clock())
                self._listings.refresh(store, scope.user, arrival, self._clock())
            except Exception:
                # It may have been forgotten meanwhile.
                if store.version(session.id):
                    raise

    def release_idle_sessions(self) -> None:
        self.sessions.release(self._clock())

    def close(self) -> None:
        """Stops background work and logs what is waiting. The store must still be open."""
        if self.upkeep_threads:
            self.upkeep_threads.shutdown(cancel_futures=True)
        self.jobs.close()
        self._backlog.close()

    @contextlib.contextmanager
    def _reporting(
        self, scope: Scope, session: CachedSession | None, consequence: str
    ) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(scope, session, error, consequence)

    def _report(
        self, scope: Scope, session: CachedSession | None, error: Exception, consequence: str
    ) -> str:
        if isinstance(error, StoreError):
            self.notices.tell(scope, text := f"{error}; {consequence}", logging.ERROR)
            return text
        text = self.notices.report_fault(scope, error, consequence)
        if session:
            with contextlib.suppress(StoreError):
                self.store.of_user(scope.user).add_event(
                    session.id, ErrorEvent(text), self._clock()
                )
        return text
