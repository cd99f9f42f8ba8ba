"""The request loop: split, log, keep or commit a revision, splice; then learn from the reply."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from unabridged.config import Config
from unabridged.core.settings import make_settings
from unabridged.core.text import encodable
from unabridged.core.view import Logged, active_revision, make_view
from unabridged.dialects.requests import origin
from unabridged.engine import mirror_file, notices, outgoing, replies, revising, upkeep
from unabridged.engine.append import look_up
from unabridged.engine.arrival import Arrival
from unabridged.engine.host_compaction import advice, flattened_view
from unabridged.engine.intake import Intake
from unabridged.engine.sessions import Held, Sessions
from unabridged.engine.summarizers import Summarizers
from unabridged.engine.turn import Totals, Turn
from unabridged.store import Conflict, Store, StoreError
from unabridged.store.rows import Event
from unabridged.wire.protocol import Protocol
from unabridged.wire.reply import Overflow, Reply
from unabridged.wire.request import split
from unabridged.wire.splice import splice

logger = logging.getLogger("unabridged")
T = TypeVar("T")


class Engine:
    def __init__(
        self, store: Store, config: Config, folder: str, clock: Callable[[], float] = time.time
    ) -> None:
        self.store, self.config, self._clock = store, config, clock
        self._folder = encodable(folder)
        self.sessions = Sessions(store, self._folder, clock)
        self.summarizers = Summarizers(store, config)
        self.totals = Totals()
        self.recover_history: Callable[[str], None] = lambda session: None
        """Stores what a session held before the host compacted it, if we never saw that."""

    def prepare(
        self,
        protocol: Protocol,
        body: bytes,
        headers: Mapping[str, str],
        route_kind: str = "turn",
        upstream: str = "",
        url: str = "",
    ) -> Turn:
        """Raises only for the body: `Unreadable` or `Refused`. Header names are in lower case."""
        sender = (protocol.name, origin(headers).session)
        previous = self.sessions.latest_from(sender)
        request = split(protocol, body, previous.request if previous else None)
        arrival = Arrival(request, headers, route_kind, upstream, url)
        arrival.follow(previous)
        held = None
        try:
            self._recover_if_unseen(arrival)
            held = self.sessions.find(arrival)
            return self._in_turn(held, lambda held: self._take(held, arrival), arrival)
        except Exception as error:
            held = held or self.sessions.held(arrival)
            warning = self._report(held, error, "the request went with the last good view")
            return replace(self._last_good(held, arrival), warning=warning)
        finally:
            self.sessions.keep_latest(sender, arrival)

    def _recover_if_unseen(self, arrival: Arrival) -> None:
        # A subagent that inherits a summary starts from its parent's log instead.
        named = "" if arrival.origin.parent else arrival.origin.session
        if not named or not arrival.summary or self.store.version(named):
            return
        if make_settings(self.config.values(arrival.request.model)).mode != "off":
            with self._reporting(None, "the session starts at the host's summary"):
                self.recover_history(named)

    def _take(self, held: Held, arrival: Arrival) -> Turn:
        log, now = held.log, self._clock()
        values = self.config.values(arrival.request.model) | log.session.settings
        intake = Intake(self.store, held, arrival, values, self._folder, now)
        settings = intake.settings
        logger.debug("session %s: a %s request", log.session.id, arrival.kind)
        if arrival.is_flattened and settings.revises:
            return Turn(arrival, splice(arrival.request, flattened_view(log, arrival)), held)
        if not intake.is_turn:
            # A count of the conversation's tokens is of what its next turn would send.
            if arrival.route_kind == "side" and not arrival.is_opening:
                intake.patch()
            else:
                look_up(log, intake.history)
            return self._stored_view(held, arrival, intake.history)

        held.turns += 1
        intake.log_and_patch()
        if settings.revises:
            revising.recall_earlier_epochs(intake)
            revising.settle_proposals(intake)
            mirror_file.take_edit(intake)
            revising.revise_if_due(intake)
            if notices.attach(intake):
                revising.revise_if_due(intake)
            revising.say_if_over_budget(intake)
        else:
            revising.restore_whole_history(intake)
        revising.record_new_brief(intake)
        mirror_file.write(intake)

        arrival.known, arrival.known_to, arrival.known_after = intake.history, log, held.turns
        view = intake.view + arrival.beyond_the_log() + advice(log, arrival)
        body = outgoing.body_for(arrival, view, intake.turn.brief, settings)
        logger.debug("splice: %d bytes for the host's %d", len(body), len(arrival.request.body))
        if settings.dump_requests:
            with self._reporting(held, "the request was not saved"):
                outgoing.dump(log.session.id, body)
        return Turn(arrival, body, held, intake.history, view, intake.turn)

    def observe(self, turn: Turn, reply: Reply | None) -> None:
        """Close a turn. `reply` is None when none came whole."""
        if not turn.held:
            return
        if turn.history and reply:
            self.totals.add(turn)
            with self._reporting(turn.held, "the reply will be logged from the next request"):
                now = self._clock()
                self._in_turn(
                    turn.held, lambda held: replies.record(self.store, held.log, turn, reply, now)
                )
        turn.held.awaiting_reply = False

    def recover(self, turn: Turn, overflow: Overflow) -> Turn | None:
        """Learn from an overflow error. Returns a smaller request, if there can be one."""

        def revise(held: Held) -> Turn:
            replies.learn(self.store, held.log, turn, overflow, self._clock())
            return self._take(held, turn.arrival)

        if turn.held and turn.history and make_settings(turn.state.settings).revises:
            with self._reporting(turn.held, "the provider's error was passed on"):
                again = self._in_turn(turn.held, revise)
                return again if again.counted < turn.counted else None
        return None

    def keep_up(self, turn: Turn, reply: Reply) -> None:
        """Work that neither the host nor the provider should wait for."""
        if (held := turn.held) and turn.history:
            with self._reporting(held, "no request was affected"), held.lock:
                if not self.store.version(held.log.session.id):
                    return  # It has been forgotten meanwhile.
                self.summarizers.after(turn)
                given = self.store, held.log, held.memory, turn.history, self._clock()
                upkeep.note_damage(*given)
                if not any(entry.message.calls for entry in reply.entries):
                    upkeep.note_project(*given)

    def release_idle_sessions(self) -> None:
        self.summarizers.release(self.sessions.release())

    def _in_turn(self, held: Held, work: Callable[[Held], T], arrival: Arrival | None = None) -> T:
        """One turn of a session at a time: by a lock here, and by its version across processes."""
        with held.lock:
            for _ in range(5):
                self.sessions.refresh(held, arrival)
                if not arrival and not self.store.version(held.log.session.id):
                    raise StoreError(f"session {held.log.session.id} has been deleted")
                with contextlib.suppress(Conflict):
                    return work(held)
        raise StoreError("other processes keep writing to this session")

    def _stored_view(self, held: Held, arrival: Arrival, history: list[Logged]) -> Turn:
        """The active revision and the later messages. It writes nothing."""
        view = make_view(history, active_revision(history, held.log.revisions))
        view += arrival.beyond_the_log()
        if arrival.is_opening:
            return Turn(arrival, splice(arrival.request, view), held)
        last = held.log.session.last_turn
        body = outgoing.body_for(arrival, view, last.brief, make_settings(last.settings))
        return Turn(arrival, body, held)

    def _last_good(self, held: Held | None, arrival: Arrival) -> Turn:
        if held:
            with self._reporting(held, "the request went unchanged"), held.lock:
                look_up(held.log, history := arrival.history()[: arrival.loggable])
                return self._stored_view(held, arrival, history)
        return Turn(arrival, arrival.request.body, held)

    @contextlib.contextmanager
    def _reporting(self, held: Held | None, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(held, error, consequence)

    def _report(self, held: Held | None, error: Exception, consequence: str) -> str:
        if isinstance(error, StoreError):
            logger.error(text := f"{error}; {consequence}")
            return text
        logger.error(text := f"internal {type(error).__name__}; {consequence}", exc_info=error)
        if held:
            with contextlib.suppress(StoreError):
                event = Event("error", {"text": text})
                self.store.add_event(held.log.session.id, event, self._clock())
        return text
