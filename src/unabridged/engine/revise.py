"""Turning a proposal, the engine's or the user's, into a revision that is valid and fits."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unabridged.core.compaction import Compactor
from unabridged.core.cuts import head_length
from unabridged.core.policy import Limits, least_gain, make_limits
from unabridged.core.settings import make_settings
from unabridged.core.shorten import Shortener
from unabridged.core.summaries import Summary
from unabridged.core.text import short_count
from unabridged.core.view import (
    Author,
    Logged,
    Revision,
    Shown,
    View,
    make_recipe,
    make_view,
    opens_turn_without_thinking,
    without_stale_thinking,
)
from unabridged.dialects.words import is_standing
from unabridged.engine.memory import Memory
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Changes, Log
from unabridged.store.rows import LastTurn, Proposal

RESTORING = ("undo", "reset")
SWITCHED_OFF = "switched off"
# The tags around a checkpoint count against its allowance.
_TAG_TOKENS = 10


class NotYet(Exception):
    """The provider would refuse this view until the model's turn has ended."""


class Refusal(Exception):
    """A proposal cannot be carried out. The message gives the reason, for the user."""


@dataclass(frozen=True)
class Outcome:
    revision: Revision
    digests: list[Summary] = field(default_factory=list)


def limits_of(turn: LastTurn, overrides: dict[str, str] | None = None) -> Limits:
    return make_limits(make_settings(turn.settings | (overrides or {})), turn.conditions)


def is_whole(history: Sequence[Logged], active: Revision | None) -> bool:
    """Whether the view already holds all of the host's text."""
    return active.reason == SWITCHED_OFF if active else not any(each.patch for each in history)


class Reviser:
    """Works from a logged history: a live request's, or one put together from the store."""

    def __init__(
        self, log: Log, memory: Memory, history: Sequence[Logged], *, live: bool = False
    ) -> None:
        self._live = live
        self._log, self._memory, self._history = log, memory, history
        self._turn = log.session.last_turn
        self._active = log.revision(self._turn.revision)
        self.limits = limits_of(self._turn)
        self.view = make_view(history, self._active)
        self.load = self.limits.load(self.view)

    def automatic(self, reason: str) -> Outcome | None:
        """None when it would not free enough to be worth the prompt cache."""
        limits = self.limits
        over = self.load > limits.ceiling
        # Writing a checkpoint is the costly part, so first see whether even none would do.
        if not over and self.load - limits.fixed < least_gain(limits):
            return None
        outcome, load = self._compact(limits, "engine", reason)
        return outcome if self.load - load >= (1 if over else least_gain(limits)) else None

    def new_epoch(self, through: int) -> Outcome:
        # The host has just chosen what to keep.
        limits = replace(self.limits, recent=self.limits.room // 2)
        return self._compact(limits, "engine", "new epoch", through=through)[0]

    def proposed(self, proposal: Proposal) -> Outcome:
        if proposal.kind == "compact":
            limits = limits_of(self._turn, proposal.settings)
            outcome, load = self._compact(limits, "user", "compact", proposal.focus)
            rewritten = any(summary.written for summary in self._log.summaries)
            asked = proposal.focus or proposal.settings or rewritten
            refocused = asked and self._active and outcome.revision.recipe != make_recipe(self.view)
            if load >= self.load * 0.97 and not (refocused and load <= self.limits.swap):
                recent = short_count(limits.calibrated(limits.recent))
                raise Refusal(
                    "nothing to compact: the view is no larger than a checkpoint and the recent "
                    f"steps ({recent} tokens; see --keep-recent)"
                )
            return outcome
        if self._active is None or (self._active.reason in RESTORING and not self._active.through):
            raise Refusal(f"nothing to {proposal.kind}: no revision is in force")
        target = self._log.revision(self._active.base) if proposal.kind == "undo" else None
        view = make_view(self._history, target)
        if (load := self.limits.load(view)) > self.limits.ceiling:
            size, budget = (
                short_count(self.limits.calibrated(load)),
                short_count(self.limits.budget),
            )
            raise Refusal(
                f"cannot {proposal.kind}: {size} tokens would not fit the budget of {budget}"
            )
        self._check_open_turn(view)
        revision = self._revision(view, "user", proposal.kind, target.through if target else 0)
        # A second undo goes further back; it does not undo the first.
        return Outcome(replace(revision, base=target.base if target else 0))

    def whole_history(self) -> Outcome | None:
        """The host's history with nothing cut, if the view is anything else."""
        if is_whole(self._history, self._active):
            return None
        whole: View = [Shown(logged, None, not logged.made_under) for logged in self._history]
        self._check_open_turn(view := without_stale_thinking(make_view(self._history, None), whole))
        return Outcome(self._revision(view, "user", SWITCHED_OFF, 0))

    def _check_open_turn(self, view: View) -> None:
        if self._turn.manual_thinking and self._live and opens_turn_without_thinking(view):
            raise NotYet

    def _compact(
        self, limits: Limits, author: Author, reason: str, focus: str = "", through: int = 0
    ) -> tuple[Outcome, int]:
        previous = self._active.through if self._active else 0
        digests: dict[int, list[Summary]] = {}

        def checkpoint(through: int) -> str:
            text, digests[through] = self._memory.checkpoint(
                self._log,
                self._history,
                through=through,
                allowance=max(limits.checkpoint - _TAG_TOKENS, 50),
                previous=previous,
                recall=self._turn.recall,
                focus=focus,
            )
            return text

        compactor = Compactor(
            limits,
            Shortener(count_tokens, self._turn.recall),
            checkpoint,
            is_standing,
            lambda logged: self._log.messages[logged.number].recalled,
            head_length([logged.message for logged in self._history]),
            self._turn.manual_thinking,
        )
        view, through = compactor.compact(self.view, through or previous)
        revision = self._revision(view, author, reason, through)
        return Outcome(revision, digests.get(through, [])), limits.load(view)

    def _revision(self, view: View, author: Author, reason: str, through: int) -> Revision:
        log, history = self._log, self._history
        tip = next((logged for logged in reversed(history) if logged.key), history[-1])
        return Revision(
            number=log.revisions[-1].number + 1 if log.revisions else 1,
            tip=tip.identity,
            recipe=make_recipe(view),
            author=author,
            reason=reason,
            through=through,
            base=self._active.number if self._active else 0,
            newest=log.newest,
            tokens_before=self.limits.calibrated(self.load),
            tokens_after=self.limits.calibrated(self.limits.load(view)),
        )


def preview(log: Log, memory: Memory, history: Sequence[Logged], proposal: Proposal) -> Revision:
    """What a proposal would do after those already waiting. It uses up `log`, not the store."""
    for waiting in log.proposals.values():
        with contextlib.suppress(Refusal):
            outcome = Reviser(log, memory, history).proposed(waiting)
            turn = replace(log.session.last_turn, revision=outcome.revision.number)
            session = replace(log.session, last_turn=turn)
            log.apply(Changes(session, revisions=[outcome.revision], summaries=outcome.digests))
    return Reviser(log, memory, history).proposed(proposal).revision
