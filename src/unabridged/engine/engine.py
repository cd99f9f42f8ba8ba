"""What every way in calls: `prepare` for a request, and then one method for how it ended.

`prepare` finds the request's session and takes the turn, which `turn.py` explains. Whatever fails
here, the request goes on: with less done to it, and with a warning.
"""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from unabridged.config.scope import Scope
from unabridged.dialects.requests import origin
from unabridged.engine import lookup, upkeep
from unabridged.engine.arrival import Arrival
from unabridged.engine.background.jobs import Jobs
from unabridged.engine.background.listings import Listings
from unabridged.engine.background.schedule import Schedule
from unabridged.engine.cache import CachedSession, SessionCache, SessionKey, sender_of
from unabridged.engine.dumps import save_request
from unabridged.engine.faults import Faults
from unabridged.engine.finder import Finder
from unabridged.engine.late import LateLogging
from unabridged.engine.notices import Notices
from unabridged.engine.outcomes import commit_outcome, take_back_refused
from unabridged.engine.plan import Plan, plan_logging_alone, plan_stored_view
from unabridged.engine.plan.answers import plan_reply
from unabridged.engine.prepared import Prepared, Unlogged
from unabridged.engine.recovery import keep_trial, next_trial, without_thinking
from unabridged.engine.totals import Totals
from unabridged.engine.turn import NameTaken, take_turn
from unabridged.store import Store, StoreError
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
_UPKEEP_AT_ONCE = 3
# A caller who keeps trying with a bad key must not fill the memory.
_MOST_UNAUTHORIZED = 8


class Engine:
    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.store, self._clock = store, clock
        self.notices, self.totals = Notices(), Totals()
        self.sessions = SessionCache(store.is_shared)
        self._faults = Faults(store, self.notices, clock)
        self.finder = Finder(self.sessions, self._faults)
        self._late = LateLogging(store, self.finder, self.notices, clock)
        self.jobs = Jobs()
        self.schedule = Schedule(self.jobs, self.notices)
        self._listings = Listings()
        self.upkeep_threads = ThreadPoolExecutor(_UPKEEP_AT_ONCE) if store.is_shared else None
        """For `keep_up`, which must leave most of a shared store's connections to turns."""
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
            self._late.catch_up(scope.user, arrival)
            prepared = self._take_turn(arrival, scope)
        except Exception as error:
            prepared = self._last_good_view(arrival, scope, error)
        key = SessionKey(scope.user, prepared.session.id) if prepared.session else None
        self.sessions.keep(sender, arrival, previous, key, weight)
        return prepared

    def _take_turn(self, arrival: Arrival, scope: Scope) -> Prepared:
        store = self.store.of_user(scope.user)

        def take(session: CachedSession, is_new: bool) -> Prepared:
            turn = partial(take_turn, store, session, arrival, scope, self._clock(), self.notices)
            try:
                return turn(is_new=is_new)
            except (StoreError, NameTaken):
                raise
            except Exception as error:
                # A fault in revising must not keep the conversation out of the log.
                logged = turn(plan_logging_alone)
                warning = self._faults.report(scope, session, error, _LAST_GOOD_VIEW)
                return replace(logged, warning=warning)

        prepared = self.finder.in_its_session(store, arrival, scope, take)
        sizes = len(prepared.body), len(prepared.arrival.request.body)
        logger.debug("splice: %d bytes for the host's %d", *sizes)
        return self._dumped(prepared)

    def _dumped(self, prepared: Prepared) -> Prepared:
        scope, session, inputs = prepared.scope, prepared.session, prepared.inputs
        if session and prepared.is_turn and inputs and inputs.settings.dump_requests:
            with self._faults.caught(scope, session, "the request was not saved"):
                return replace(prepared, dump=save_request(scope.user, session.id, prepared.body))
        return prepared

    def _last_good_view(self, arrival: Arrival, scope: Scope, error: Exception) -> Prepared:
        """From memory alone, since the store may be what failed."""
        session = lookup.among_cached(self.sessions.of_user(scope.user), arrival)
        warning = self._faults.report(scope, session, error, _LAST_GOOD_VIEW)
        body, plan = arrival.request.body, Plan(Log(Session("")), arrival.unlogged())
        if session and (log := session.log):
            with self._faults.caught(scope, session, "the request went unchanged"):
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

            with self._faults.caught(scope, session, "the reply will be logged later"):
                try:
                    write()
                except StoreError:
                    self._late.add(scope, arrival, len(arrival.request.body), write)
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
        self._late.add_turn(prepared, reply)

    def take_back(self, prepared: Prepared) -> None:
        """The provider refused the caller's credentials, so the request leaves no trace."""
        session, scope = prepared.session, prepared.scope
        if session and prepared.inputs and prepared.plan and prepared.is_turn:
            with self._faults.caught(scope, session, "a refused request stays in the log"):
                if prepared.dump:
                    prepared.dump.unlink(missing_ok=True)
                session.unauthorized.append((prepared.inputs, prepared.plan))
                del session.unauthorized[:-_MOST_UNAUTHORIZED]
                take_back_refused(self.store.of_user(scope.user), session)
            self.finder.take_handoff_back(session)
        if prepared.unlogged:
            prepared.unlogged.has_ended = True
        self.end_without_reply(prepared)

    def retry(self, refused: Prepared, complaint: Complaint) -> Prepared | None:
        """Another view that may cure what the provider complains of. Nothing of it is stored."""
        scope = refused.scope
        if refused.unlogged:
            return without_thinking(refused, complaint)
        if refused.is_turn or refused.arrival.is_flattened:
            with self._faults.caught(scope, refused.session, "the provider's error was passed on"):
                store = self.store.of_user(scope.user)
                return next_trial(store, refused, complaint, self._clock(), self.notices)
        return None

    def keep(self, trial: Prepared) -> Prepared:
        """Stores a view from `retry` that has worked, or that the provider has called for."""
        if not trial.is_stored:
            with self._faults.caught(
                trial.scope, trial.session, "the request may be refused again"
            ):
                store = self.store.of_user(trial.scope.user)
                return self._dumped(keep_trial(store, trial, self._clock(), self.notices))
        return trial

    def keep_up(self, prepared: Prepared, reply: Reply) -> None:
        """Work that neither the host nor the provider should wait for."""
        session, scope, arrival = prepared.session, prepared.scope, prepared.arrival
        if not (session and (log := session.log) and prepared.is_turn):
            return
        agent_has_stopped = not any(entry.message.calls for entry in reply.entries)
        with self._faults.caught(scope, session, "no request was affected"):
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
        self._late.close()
