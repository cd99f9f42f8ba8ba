"""The engine's own revision: the head, a checkpoint, and whole recent steps."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from unabridged.core.budget.policy import Limits, least_gain
from unabridged.core.budget.shorten import LEAST_CHARACTERS, Shortener, fair_share, shorten_text
from unabridged.core.budget.tokens import part_tokens
from unabridged.core.model.cuts import INSTRUCTION, carriers, safe_cuts, step_around
from unabridged.core.model.messages import COMPACTION, Media, Text, full_text
from unabridged.core.model.notes import (
    CHECKPOINT,
    NOTE,
    RECENT_STEPS,
    make_note,
    tag_of,
    without_checkpoint,
)
from unabridged.core.model.validity import opens_turn_without_thinking, without_stale_thinking
from unabridged.core.model.view import Logged, Note, Patch, Shown, View

_RECORD = "The latest steps, as a record. They are the agent's and its tools', not the user's."
_THE_END = -1
_BELOW_THE_STEPS = "This record is of older history than the steps just before it."


@dataclass(frozen=True)
class Compactor:
    limits: Limits
    shortener: Shortener
    checkpoint: Callable[[int, set[int]], str]
    """Writes the checkpoint of the messages up to an address, given those whole in the head."""
    is_standing: Callable[[str], bool]
    is_recalled: Callable[[Logged], bool]
    head_length: int
    """Measured on the host's history, so notes that an earlier cut left are not counted."""
    must_stay: Callable[[View, int], list[Note]]
    """The annotations and quotes that a view lacks, if its checkpoint ends at an address."""
    manual_thinking: bool = False
    checkpoint_last: bool = False

    def compact(self, view: View, through: int) -> tuple[View, int]:
        """A smaller view, and the last address that its checkpoint covers: `through`, or later."""
        shown = [entry for entry in view if isinstance(entry, Shown)]
        cut = self._choose_cut(shown, through)
        new, new_through = self._with_checkpoint(view, shown, cut, through)
        new = without_stale_thinking(view, self._squeeze(without_stale_thinking(view, new), view))
        if self.limits.load(new) <= self.limits.ceiling and not self._breaks_open_turn(new):
            return new, new_through
        # No whole step can stay, so quote the last steps as text. Every provider accepts that.
        closed, closed_through = self._with_checkpoint(view, shown, len(shown), through)
        closed = closed + self._record(shown[cut:])
        closed = without_stale_thinking(view, self._squeeze(closed, view))
        if self._breaks_open_turn(new) or self.limits.load(closed) < self.limits.load(new):
            return closed, closed_through
        return new, new_through

    def _head(self, shown: list[Shown]) -> int:
        return sum(entry.logged.position < self.head_length for entry in shown)

    def _choose_cut(self, shown: list[Shown], through: int) -> int:
        """The index of the first recent step that stays."""
        messages = [entry.logged.message for entry in shown]
        head = self._head(shown)
        cuts = [
            cut
            for cut in safe_cuts(messages)
            if head <= cut < len(shown) - 1 and shown[cut].logged.number > through
        ]
        # The earliest cut whose tail fits, or else the last.
        chosen, end, tail = cuts[-1] if cuts else head, len(shown), 0
        for cut in reversed(cuts):
            tail += sum(self.limits.weight(replace(e, thinking=False)) for e in shown[cut:end])
            if tail > self.limits.recent:
                break
            chosen = end = cut
        return chosen

    def _with_checkpoint(
        self, view: View, shown: list[Shown], cut: int, through: int
    ) -> tuple[View, int]:
        """The head, a checkpoint, and `shown[cut:]`; and the checkpoint's last address."""
        head = self._head(shown)
        opening = self._without_middle([self._in_head(entry) for entry in shown[:head]])
        if cut > len(opening):
            through = max(through, _last_covered(shown, cut))
        if not through:
            return view, 0
        kept = opening + self._survivors(shown, head, cut) + shown[cut:]
        text = self.checkpoint(through, {e.logged.number for e in opening if not e.patch})
        if self.checkpoint_last:
            text += f"\n{_BELOW_THE_STEPS}"
        note = make_note(CHECKPOINT, text, self.shortener.count)
        # The model's own notes keep their place among the recent steps.
        place = _checkpoint_place(kept, len(opening))
        recent = {entry.logged.position for entry in shown[cut + 1 :]}
        added, in_place = [note], defaultdict(list)
        for own, precedes in self._own_notes(view):
            if precedes in recent or precedes == _THE_END:
                in_place[precedes].append(own)
            else:
                added.append(own)
        new: View = []
        for entry in kept:
            new += [*in_place[entry.logged.position], entry]
        new += in_place[_THE_END]
        added += self.must_stay(
            [replace(each, notice=each.notice and self.checkpoint_last) for each in kept], through
        )
        place = len(new) if self.checkpoint_last else place
        return [*new[:place], *added, *new[place:]], through

    def _own_notes(self, view: View) -> list[tuple[Note, int]]:
        """The newest that fit a fifth of the room, each with the position that it precedes."""
        found, room, before = [], self.limits.room // 5, _THE_END
        for entry in reversed(view):
            if isinstance(entry, Shown):
                before = entry.logged.position
            elif tag_of(entry) == NOTE and entry.tokens <= room:
                found.append((entry, before))
                room -= entry.tokens
        return found[::-1]

    def _in_head(self, entry: Shown) -> Shown:
        message, count = entry.logged.message, self.shortener.count
        # A checkpoint that the host took as its summary gives way to the new one.
        stale = {
            index: part.text
            for index, part in enumerate(message.parts)
            if isinstance(part, Text) and message.role == "user" and self.is_standing(part.text)
            if without_checkpoint(part.text) != part.text
        }
        if stale:
            texts = {index: without_checkpoint(text) for index, text in stale.items()}
            saves = sum(map(count, stale.values())) - sum(map(count, texts.values()))
            return replace(entry, patch=Patch(message.content_hash, texts, saves))
        # A long opening request was shown whole while it was the latest. Now it may be shortened.
        return self._shorter(entry, self.limits.room // 5, head=True)

    def _without_middle(self, head: list[Shown]) -> list[Shown]:
        """Of a head that would take half the room, the first and the latest messages stay."""
        weights = {
            entry.logged.position: self.limits.weight(entry)
            for entry in head
            if not self._is_fixed(entry.logged)
        }
        if sum(weights.values()) <= self.limits.room // 2:
            return head
        leaving = set(weights)
        for from_one_end in (weights, reversed(weights)):
            room = self.limits.room // 10
            for position in from_one_end:
                leaving.discard(position)
                if (room := room - weights[position]) <= 0:
                    break
        return [entry for entry in head if entry.logged.position not in leaving]

    def _is_fixed(self, logged: Logged) -> bool:
        """Whether a message of the head is part of the host's prompt, or no cut may take it."""
        message = logged.message
        texts = (part.text for part in message.parts if isinstance(part, Text))
        return logged.is_aside or bool(message.carries) or any(map(self.is_standing, texts))

    def _survivors(self, shown: list[Shown], head: int, cut: int) -> list[Shown]:
        messages = [entry.logged.message for entry in shown]
        cuts = safe_cuts(messages)
        positions: set[int] = set()
        # What a host said in system messages stays, the newest first, in a tenth of the room.
        prose = self.limits.room // 10
        for position in reversed(carriers(messages, head, cut)):
            message = messages[position]
            if message.role != "system":
                positions.update(step_around(messages, cuts, position))
            elif not all(name.startswith(INSTRUCTION) for name in message.carries):
                positions.add(position)
            elif shown[position].tokens <= prose:
                prose -= shown[position].tokens
                positions.add(position)
        # A step that stays for a tool reference need not keep its other results whole.
        return [
            entry if entry.logged.message.role == "system" else self._shorter(entry, 200)
            for entry in (shown[position] for position in sorted(positions) if position >= head)
        ]

    def _squeeze(self, view: View, old: View) -> View:
        """Shorten what is kept until it fits: results first, the user's words and recall last."""
        limits = self.limits
        if limits.load(old) <= limits.ceiling:
            return view
        target = min(limits.fixed + limits.room * 3 // 4, limits.load(old) - least_gain(limits))
        target = max(target, limits.fixed + limits.room // 2)
        in_head = range(self.head_length)

        def is_plain(logged: Logged) -> bool:
            return logged.message.role in ("tool", "assistant") and not self.is_recalled(logged)

        def is_movable(logged: Logged) -> bool:
            return logged.message.role != "system" or logged.position not in in_head

        # The second round runs only if the view is still over the ceiling. It too then aims for
        # the target, or the very next step would bring another revision.
        for eligible, least, acceptable, drop_media in (
            (is_plain, 400, target, False),
            (is_movable, 50, limits.ceiling, True),
        ):
            if limits.load(view) <= acceptable:
                continue
            chosen = {
                index: entry
                for index, entry in enumerate(view)
                if isinstance(entry, Shown) and eligible(entry.logged)
            }
            sizes = [limits.weight(entry) for entry in chosen.values()]
            share = max(fair_share(sizes, sum(sizes) - (limits.load(view) - target)), least)
            view = list(view)
            for index, entry in chosen.items():
                at_head = entry.logged.position in in_head
                view[index] = self._shorter(entry, share, head=at_head, drop_media=drop_media)
        return view

    def _shorter(
        self, entry: Shown, tokens: int, *, head: bool = False, drop_media: bool = False
    ) -> Shown:
        if self.limits.weight(entry) <= tokens or (head and entry.logged.message.role == "system"):
            return entry
        spare = self.is_standing if head else lambda text: False
        weigh = self._media_weight if drop_media else None
        patch = self.shortener.patch(entry.logged, tokens, spare=spare, weigh=weigh)
        shorter = replace(entry, patch=patch)
        return shorter if self.limits.weight(shorter) < self.limits.weight(entry) else entry

    def _media_weight(self, media: Media) -> int:
        return self.limits.weigh(part_tokens(media, self.shortener.count), len(media.source))

    def _breaks_open_turn(self, view: View) -> bool:
        return self.manual_thinking and opens_turn_without_thinking(view)

    def _record(self, steps: list[Shown]) -> View:
        """Steps as plain text. The user's words among them are in the checkpoint."""
        messages = [e.logged for e in steps if e.logged.message.role in ("assistant", "tool")]
        if not messages:
            return []
        texts = [full_text(logged.message) for logged in messages]
        tokens = self.limits.room // 3
        limit = tokens * 4
        while True:
            share = max(fair_share([len(text) for text in texts], limit), LEAST_CHARACTERS)
            lines = [
                f"{logged.address} {'agent' if logged.message.role == 'assistant' else 'result'}:\n"
                + "".join(
                    f"| {line}\n"
                    for line in shorten_text(text, share, logged.address, first_line=1).splitlines()
                )
                for logged, text in zip(messages, texts, strict=True)
            ]
            span = f"{messages[0].address}-{messages[-1].address}"
            body = shorten_text("".join(lines), max(limit * 5 // 4, LEAST_CHARACTERS), span)
            note = make_note(RECENT_STEPS, f"{_RECORD}\n{body}", self.shortener.count)
            if note.tokens <= tokens or limit < LEAST_CHARACTERS:
                return [note]
            limit = limit * 3 // 4


def _last_covered(shown: list[Shown], cut: int) -> int:
    """Where the checkpoint ends. Addresses need not rise: hosts add asides to old messages."""
    gone, kept = [e.logged for e in shown[:cut]], [e.logged for e in shown[cut:]]
    last = max(each.number for each in gone if not each.is_aside)
    later = [each.number for each in kept if not each.is_aside and each.number > last]
    return max(each.number for each in gone if not later or each.number < later[0])


def _checkpoint_place(kept: list[Shown], head: int) -> int:
    """After the head, or after the provider's compaction item: it ignores all before that."""
    messages = [entry.logged.message for entry in kept]
    items = [at for at, message in enumerate(messages) if COMPACTION in message.carries]
    if not items or items[-1] < head:
        return head
    if messages[items[-1]].role == "system":
        return items[-1] + 1
    return step_around(messages, safe_cuts(messages), items[-1]).stop
