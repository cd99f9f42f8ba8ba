"""The stages of one turn that write to the store. Each is committed before it is used."""

import contextlib
import logging
from dataclasses import replace

from unabridged.core.patches import first_patches
from unabridged.core.policy import Limits, Moment, reason_to_revise
from unabridged.core.settings import make_settings
from unabridged.core.shorten import Shortener
from unabridged.core.text import short_count
from unabridged.core.view import Logged, active_revision, make_view, view_tokens
from unabridged.dialects.words import is_standing
from unabridged.engine.append import append, inherit_addresses, look_up
from unabridged.engine.arrival import Arrival
from unabridged.engine.conditions import Models
from unabridged.engine.revise import (
    RESTORING,
    NotYet,
    Outcome,
    Refusal,
    Reviser,
    is_whole,
    limits_of,
)
from unabridged.engine.sessions import Held
from unabridged.engine.tokenizer import count_tokens
from unabridged.store import Store
from unabridged.store.log import Changes
from unabridged.store.rows import Event, LastTurn, runs

logger = logging.getLogger("unabridged")


class Intake:
    def __init__(
        self, store: Store, held: Held, arrival: Arrival, values: dict[str, str], now: float
    ) -> None:
        self._store, self._log, self._memory = store, held.log, held.memory
        self._arrival, self._values, self._now = arrival, values, now
        self._last = held.log.session.last_turn
        self.settings = make_settings(values)

    @property
    def is_turn(self) -> bool:
        arrival, last = self._arrival, self._last
        # A host's small errands, such as reading a web page, have the session's id but no tools.
        errand = arrival.origin.host and arrival.is_opening and last.has_tools
        if (
            arrival.kind == "side"
            or arrival.is_flattened
            or (errand and not arrival.request.tool_names)
        ):
            return False
        if self.settings.mode != "off":
            return True
        # Going back to the whole history is a revision, so it takes one more turn.
        look_up(self._log, history := arrival.history())
        return not is_whole(history, active_revision(history, self._log.revisions))

    def log_and_patch(self, history: list[Logged]) -> None:
        changes, limits = self.patch(history)
        said = self._last.budget_raised
        if limits.raised and not said:
            fixed, budget = short_count(limits.calibrated(limits.fixed)), short_count(limits.budget)
            notice = f"the system prompt and tools take {fixed} tokens: budget raised to {budget}"
            self._tell(changes, notice)
        turn = replace(
            changes.session.last_turn, budget=limits.budget, budget_raised=limits.raised or said
        )
        changes.session = replace(changes.session, last_turn=turn)
        self._commit(changes, history)

    def patch(self, history: list[Logged]) -> tuple[Changes, Limits]:
        """Gives the new messages their addresses and patches, and stores nothing."""
        log, arrival, request = self._log, self._arrival, self._arrival.request
        parent = 0
        # A log with messages but no identities was handed over from another session.
        restarted = arrival.summary or not log.identities
        if restarted and not any(each.identity in log.identities for each in history):
            parent = log.session.tip
            if arrival.summary:
                inherit_addresses(log, history, arrival.summary)
        changes, new = append(
            log, history, request.entries, request.protocol.name, now=self._now, parent=parent
        )
        if parent:
            changes.events.append(Event("epoch", {"after": parent}))
        turn = self._measure(history)
        limits = limits_of(turn)
        if self.settings.mode == "auto" and not limits.hopeless:
            recalled = {row.number for row in changes.messages if row.recalled}
            unsent = [each for each in self._unsent(history, new) if each.number not in recalled]
            shortener, cap = Shortener(count_tokens, turn.recall), self.settings.observation_cap
            for at, patch in first_patches(
                history, unsent, limits, shortener, cap, is_standing
            ).items():
                history[at].patch = patch
                changes.patches.append((history[at].number, patch))
        changes.session = replace(changes.session, last_turn=turn)
        return changes, limits

    def recall_earlier_epochs(self, history: list[Logged]) -> None:
        """What the host's summary or a handoff left behind reaches the model as a checkpoint."""
        log = self._log
        first = next((log.messages[logged.number] for logged in history if logged.key), None)
        if (
            log.session.last_turn.revision
            or not first
            or not (self._arrival.summary or first.parent)
        ):
            return
        sent = {logged.number for logged in history}
        left = [n for n in log.branch(log.session.tip) if log.messages[n].key and n not in sent]
        if left and not (reviser := self._reviser(history)).limits.hopeless:
            self._adopt(reviser.new_epoch(max(left)), history, Changes(log.session))

    def settle_proposals(self, history: list[Logged]) -> None:
        # An opening under the session's id is another conversation, such as a request for a title.
        settles = self._arrival.kind == "turn" and not self._arrival.is_opening
        waiting = dict(self._log.proposals) if settles else {}
        for number, proposal in waiting.items():
            changes = Changes(self._log.session, settled=[number])
            try:
                self._adopt(self._reviser(history).proposed(proposal), history, changes)
            except NotYet:
                return
            except Refusal as refusal:
                self._tell(changes, str(refusal))
                self._commit(changes, history)

    def revise_if_due(self, history: list[Logged]) -> None:
        reviser = self._reviser(history)
        reason = reason_to_revise(reviser.load, reviser.limits, self._moment())
        if reason and not reviser.limits.hopeless and (outcome := reviser.automatic(reason)):
            self._adopt(outcome, history, Changes(self._log.session))
        turn = self._log.session.last_turn
        if turn.tokens > turn.budget and self._last.tokens <= self._last.budget:
            changes = Changes(self._log.session)
            size, budget = short_count(turn.tokens), short_count(turn.budget)
            self._tell(
                changes, f"what cannot be cut takes {size} tokens, over the limit of {budget}"
            )
            self._commit(changes, history)

    def restore_whole_history(self, history: list[Logged]) -> None:
        with contextlib.suppress(NotYet):
            if outcome := self._reviser(history).whole_history():
                self._adopt(outcome, history, Changes(self._log.session))

    def _measure(self, history: list[Logged]) -> LastTurn:
        arrival, request = self._arrival, self._arrival.request
        return LastTurn(
            model=request.model,
            protocol=request.protocol.name,
            time=self._now,
            path=runs(logged.number for logged in history),
            has_tools=bool(request.tool_names),
            manual_thinking=request.protocol.manual_thinking(request.fields),
            recall=arrival.recall(self._log.session.id),
            settings=self._values,
            conditions=Models(self._store, arrival, self._now).conditions(
                self.settings, self._last
            ),
        )

    def _unsent(self, history: list[Logged], new: list[Logged]) -> list[Logged]:
        """New bodies that can be patched at no cost to the prompt cache or to bound thinking."""
        seen = (
            logged.position
            for logged in reversed(history)
            if logged.message.has_bound_thinking
            or (self._last.time and logged.message.role == "assistant")
        )
        last_seen = next(seen, -1)
        return [logged for logged in new if logged.position > last_seen and not logged.patch]

    def _moment(self) -> Moment:
        turn, last, request = self._log.session.last_turn, self._last, self._arrival.request
        active = self._log.revision(turn.revision)
        idle = turn.time - last.time
        return Moment(
            human_turn=self._arrival.is_human_turn,
            cache_expired=turn.model != last.model
            or (idle > request.protocol.cache_seconds and idle > request.cache_seconds()),
            hold=self._arrival.kind != "turn"
            or turn.path == last.path
            or bool(active and active.reason in RESTORING),
        )

    def _reviser(self, history: list[Logged]) -> Reviser:
        return Reviser(self._log, self._memory, history, live=True)

    def _adopt(self, outcome: Outcome, history: list[Logged], changes: Changes) -> None:
        revision = outcome.revision
        changes.revisions, changes.summaries = [revision], outcome.digests
        self._commit(changes, history)
        before, after = short_count(revision.tokens_before), short_count(revision.tokens_after)
        text = f"r{revision.number}: {before} to {after} tokens ({revision.reason})"
        logger.info(text, extra={"session": self._log.session.id})

    def _commit(self, changes: Changes, history: list[Logged]) -> None:
        """Store the changes, together with the size of the view that they lead to."""
        turn = changes.session.last_turn
        active = active_revision(history, self._log.revisions + changes.revisions)
        overhead, factor = turn.conditions.overhead, turn.conditions.factor
        turn = replace(
            turn,
            revision=active.number if active else 0,
            tokens=round((overhead + view_tokens(make_view(history, active))) * factor),
            host_tokens=round((overhead + sum(logged.tokens for logged in history)) * factor),
        )
        changes.session = replace(changes.session, last_turn=turn)
        self._store.commit(self._log, changes, self._now)

    def _tell(self, changes: Changes, text: str) -> None:
        logger.warning(text, extra={"session": changes.session.id})
        changes.events.append(Event("notice", {"text": text}))
