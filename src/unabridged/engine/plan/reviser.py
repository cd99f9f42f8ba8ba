"""Turning a proposal, whoever made it, into a revision that is valid and fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Literal

from unabridged.core.budget.media import without_oldest_media
from unabridged.core.budget.policy import Limits, least_gain
from unabridged.core.budget.shorten import Shortener
from unabridged.core.compaction.compactor import Compactor
from unabridged.core.compaction.guard import Guard
from unabridged.core.editing.annotations import annotations_note, missing, without_resolved
from unabridged.core.editing.blocks import Outline, outline
from unabridged.core.editing.edit_list import listed_pieces
from unabridged.core.editing.edits import Editor, Piece, Refusal, changes, with_turn_closed
from unabridged.core.editing.users_words import lost_in_an_edit, quoted_in, quotes_note, users_words
from unabridged.core.model.cuts import head_length
from unabridged.core.model.validity import (
    opens_turn_without_thinking,
    step_end,
    unchanged_length,
    without_read_notices,
    without_stale_thinking,
)
from unabridged.core.model.view import (
    Author,
    Logged,
    Note,
    Revision,
    RevisionKind,
    Shown,
    View,
    make_recipe,
    make_view,
    view_tokens,
)
from unabridged.core.settings.table import Settings
from unabridged.core.summaries.tree import Summary
from unabridged.core.text import short_count
from unabridged.dialects.tools import has_shell
from unabridged.dialects.words import has_typed_words, is_standing
from unabridged.engine.plan.checkpoints import checkpoint_of, new_digests, open_annotations
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.rules import rules_due, with_rules
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Log
from unabridged.store.records import Proposal
from unabridged.wire import FORMATS

# The tags around a checkpoint count against its allowance.
_TAG_TOKENS = 10


class NotYet(Exception):
    """The provider would refuse this view until the model's turn has ended."""


@dataclass(frozen=True)
class Outcome:
    revision: Revision
    digests: list[Summary] = field(default_factory=list)
    verdict: str = ""
    """What an edit did."""
    was_compacted: bool = False
    """Whether an undo or a reset went back to a view that did not fit."""


def is_whole(history: Sequence[Logged], active: Revision | None) -> bool:
    """Whether the view already holds all of the host's text."""
    if active:
        return active.kind == "switch off"
    return not any(each.patch or each.notice for each in history)


def guard_of(log: Log, settings: Settings) -> Guard:
    def tool_of(logged: Logged) -> str:
        return log.messages[logged.number].tools.strip()

    return Guard(count_tokens, tool_of, has_typed_words, by_deletion=settings.layout == "suffix")


class Reviser:
    """Makes revisions of a draft's present view. It changes nothing: the caller adopts them."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._log, self._history = draft, draft.log, draft.history
        self._request = draft.this_turn.request
        self._active, self._settings = draft.active, draft.settings
        self._through = draft.active.through if draft.active else 0
        self._head_length = head_length([logged.message for logged in draft.history])
        self.limits, self.view = draft.limits, draft.view
        self.load = self.limits.load(self.view)

    @cached_property
    def outline(self) -> Outline:
        return outline(self.view, self._head_length, thinking=self._settings.reasoning)

    def automatic(self, reason: str) -> Outcome | None:
        """None when it would not free enough to be worth the prompt cache."""
        limits, settings = self.limits, self._settings
        over = self.load > limits.ceiling
        # Writing a checkpoint is the costly part, so first see whether even none would do.
        if not over and self.load - limits.fixed < least_gain(limits):
            return None
        if self._tokens(self.view) <= limits.swap:
            # Only the bytes of its media make the view large, so every word can stay.
            view = self._settled(self.view, without_oldest_media(self.view, limits, count_tokens))
            if limits.load(view) <= limits.ceiling and not self._breaks_open_turn(view):
                outcome = Outcome(self._revision(view, "engine", "withhold", "old media left out"))
                return (
                    outcome if over or self.load - limits.load(view) >= least_gain(limits) else None
                )
        if settings.guard != "off" and (settings.mode == "mirror" or settings.layout == "suffix"):
            view = guard_of(self._log, settings).withhold(self.view, limits)
            view = self._settled(self.view, view)
            enough = limits.load(view) <= limits.swap - least_gain(limits)
            if enough and not self._breaks_open_turn(view):
                return Outcome(self._revision(view, "engine", "withhold", "withheld"))
        outcome, load = self._checkpoint_revision(limits, "engine", reason)
        return outcome if self.load - load >= (1 if over else least_gain(limits)) else None

    def without_thinking(self) -> Outcome | None:
        """None if a cut has just taken it all out."""
        view = without_stale_thinking([], self.view)
        if view == self.view:
            return None
        if self._breaks_open_turn(view):
            view, through, digests = self._compacted(view, self._through, self.limits)
            return Outcome(
                self._revision(view, "engine", "cut", "thinking refused", through), digests
            )
        return Outcome(self._revision(view, "engine", "withhold", "thinking refused"))

    def edited(self, pieces: Sequence[Piece], author: Author) -> Outcome | None:
        """None when the pieces change nothing."""
        if not (verdict := changes(self.outline.blocks, pieces)):
            return None
        editor = Editor(
            self.outline,
            count_tokens,
            guard_of(self._log, self._settings).emptied,
            has_typed_words,
            alternates=FORMATS[self._request.protocol].alternates,
            notes_last=self._settings.layout == "suffix",
        )
        if (view := editor.apply(pieces)) == self.view:
            raise Refusal(f"it comes to no change, once the view is made valid ({verdict})")
        self._check_gate(view)
        if self._breaks_open_turn(without_stale_thinking(self.view, view)):
            view = with_turn_closed(view, self._head_length, count_tokens)
        # The user may take out their own words. The model may not, also through its shell.
        is_the_users = author == "user" and not self._has_just_run_a_shell()
        quotes = [] if is_the_users else self._quotes_of_lost_words(view)
        revision = self._revision(self._settled(self.view, view, quotes), author, "edit", "edit")
        before, after = short_count(revision.tokens_before), short_count(revision.tokens_after)
        return Outcome(revision, verdict=f"{verdict}; {before} to {after} tokens")

    def _check_gate(self, view: View) -> None:
        limits, gate = self.limits, self._settings.gate
        before, after = limits.calibrated(self.load), limits.calibrated(limits.load(view))
        most = min(limits.budget - self._settings.reserve, limits.calibrated(limits.ceiling))
        if after > before and (gate == "shrink" or (gate == "fit" and after > most)):
            rule = f"growth up to {most:,}" if gate == "fit" else "no growth"
            raise Refusal(
                f"it takes the view from {before:,} to {after:,} tokens, and the gate {gate} "
                f"allows {rule}"
            )

    def _has_just_run_a_shell(self) -> bool:
        replies = (e.message for e in reversed(self._history) if e.message.role == "assistant")
        return has_shell([call.name for reply in islice(replies, 1) for call in reply.calls])

    def _quotes_of_lost_words(self, view: View) -> list[Note]:
        with self._draft.ledger() as ledger:
            lost = lost_in_an_edit(ledger, self.view, view, self._through)
            return quotes_note(ledger, lost, self.limits.checkpoint, count_tokens)

    def _settled(self, old: View, view: View, quotes: Sequence[Note] = ()) -> View:
        """Without what the change has made stale, and with what must not be lost."""
        last = self._settings.layout == "suffix"
        view = view if last else without_read_notices(old, view)
        view = without_resolved(self._log.open_annotations(), view)
        if added := [*quotes, *self._annotations(view)]:
            place = len(view) if last else step_end(view, unchanged_length(old, view))
            view = [*view[:place], *added, *view[place:]]
        view = with_rules(self._draft, view, len(view) if last else unchanged_length(old, view))
        return without_stale_thinking(old, view)

    def _annotations(self, view: View) -> list[Note]:
        due = missing(open_annotations(self._log), view)
        return annotations_note(due, self.limits.room // 2, count_tokens)

    def under_a_new_system_section(self) -> Outcome:
        """The messages stay as they are, so an undo passes over it."""
        if self._settings.revises:
            revision = self._revision(self.view, "user", "system section", "new system section")
        else:
            revision = self._revision(self.view, "user", "switch off", "switched off")
        return Outcome(replace(revision, base=self._active.base if self._active else 0))

    def new_epoch(self, through: int) -> Outcome:
        # The host has just chosen what to keep.
        limits = self.limits._replace(recent=self.limits.room // 2)
        return self._checkpoint_revision(limits, "engine", "new epoch", through=through)[0]

    def proposed(self, proposal: Proposal) -> Outcome:
        if proposal.kind == "compact":
            return self._compact_on_request(proposal)
        if proposal.kind in ("undo", "reset"):
            return self._restored("undo" if proposal.kind == "undo" else "reset")
        # A preview lacks the reply that is making the edit, which the next request will hold.
        is_held = any(logged.number == proposal.anchor for logged in self._history)
        if not is_held and not self._draft.is_preview:
            raise Refusal("the conversation has gone back, or been compacted, since it was made")
        pieces = listed_pieces(self.outline.blocks, proposal.edits)
        if not (outcome := self.edited(pieces, proposal.author)):
            raise Refusal("it changes nothing")
        return outcome

    def _compact_on_request(self, proposal: Proposal) -> Outcome:
        limits = self._log.session.limits(proposal.settings)
        outcome, load = self._checkpoint_revision(
            limits, proposal.author, "compact", proposal.focus
        )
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

    def _restored(self, kind: Literal["undo", "reset"]) -> Outcome:
        """If the old view no longer fits, it is cut as the engine would have cut it."""
        unrevised = _texts(make_view(self._history, None)) == _texts(self.view)
        if self._active is None or (self._active.restores and unrevised):
            raise Refusal(f"nothing to {kind}: no revision is in force")
        target = self._log.revision(self._active.base) if kind == "undo" else None
        view, through = make_view(self._history, target), target.through if target else 0
        digests: list[Summary] = []
        if too_large := self.limits.load(view) > self.limits.ceiling:
            view, through, digests = self._compacted(view, through, self.limits)
        elif self._must_wait(view):
            raise NotYet
        reason = f"{kind}, then compacted to fit" if too_large else kind
        revision = self._revision(view, "user", kind, reason, through)
        # A second undo goes further back; it does not undo the first.
        return Outcome(
            replace(revision, base=target.base if target else 0), digests, was_compacted=too_large
        )

    def whole_history(self) -> Outcome | None:
        """The host's history with nothing cut, if the view is anything else."""
        if is_whole(self._history, self._active):
            return None
        whole: View = [Shown(each, None, not each.made_under, False) for each in self._history]
        view = without_stale_thinking(make_view(self._history, None), whole)
        if self._must_wait(view):
            raise NotYet
        return Outcome(self._revision(view, "user", "switch off", "switched off", 0))

    def _must_wait(self, view: View) -> bool:
        return self._breaks_open_turn(view) and not self._draft.is_preview

    def _breaks_open_turn(self, view: View) -> bool:
        return self._request.manual_thinking and opens_turn_without_thinking(view)

    def _checkpoint_revision(
        self, limits: Limits, author: Author, reason: str, focus: str = "", through: int = 0
    ) -> tuple[Outcome, int]:
        """With the load of its view. The checkpoint reaches at least to the message `through`."""
        view, through, digests = self._compacted(self.view, self._through, limits, focus, through)
        revision = self._revision(view, author, "cut", reason, through)
        return Outcome(revision, digests), limits.load(view)

    def _compacted(
        self, old: View, old_through: int, limits: Limits, focus: str = "", through: int = 0
    ) -> tuple[View, int, list[Summary]]:
        """The smaller view, the last message that its checkpoint covers, and the new digests.

        The compactor may try two places to cut, and asks for a checkpoint for each.
        """
        log, digests, quoted = self._log, {}, quoted_in(old)
        if rules := rules_due(self._draft, []):
            # They may have to be put back.
            limits = limits._replace(ceiling=limits.ceiling - rules.tokens)
        with self._draft.ledger() as ledger:

            def checkpoint(through: int, head: set[int]) -> str:
                digests[through] = new_digests(ledger, log, through)
                return checkpoint_of(
                    ledger,
                    log,
                    through=through,
                    allowance=max(limits.checkpoint - _TAG_TOKENS, 50),
                    digests=digests[through],
                    head=head,
                    previous=old_through,
                    recall=self._request.recall,
                    focus=focus,
                )

            def must_stay(view: View, through: int) -> list[Note]:
                later = [
                    e for e in users_words(ledger) if e.number in quoted and e.number > through
                ]
                quotes = quotes_note(ledger, later, limits.checkpoint // 2, count_tokens)
                return quotes + self._annotations(view)

            compactor = Compactor(
                limits=limits,
                shortener=Shortener(count_tokens, self._request.recall),
                checkpoint=checkpoint,
                is_standing=is_standing,
                is_recalled=lambda logged: log.messages[logged.number].recalled,
                head_length=self._head_length,
                must_stay=must_stay,
                manual_thinking=self._request.manual_thinking,
                checkpoint_last=self._settings.layout == "suffix",
            )
            view, through = compactor.compact(old, through or old_through)
        return self._settled(old, view), through, digests.get(through, [])

    def _tokens(self, view: View) -> int:
        return self.limits.overhead + view_tokens(view)

    def _revision(
        self,
        view: View,
        author: Author,
        kind: RevisionKind,
        reason: str,
        through: int | None = None,
    ) -> Revision:
        log, history = self._log, self._history
        tip = next((logged for logged in reversed(history) if not logged.is_aside), history[-1])
        return Revision(
            number=log.revisions[-1].number + 1 if log.revisions else 1,
            tip=tip.identity,
            recipe=make_recipe(view),
            author=author,
            kind=kind,
            reason=reason,
            through=self._through if through is None else through,
            base=self._active.number if self._active else 0,
            newest=log.newest,
            tokens_before=self.limits.calibrated(self._tokens(self.view)),
            tokens_after=self.limits.calibrated(self._tokens(view)),
            variants=log.live_runs(),
        )


def _texts(view: View) -> list[object]:
    return [each if isinstance(each, Note) else (each.logged.number, each.patch) for each in view]
