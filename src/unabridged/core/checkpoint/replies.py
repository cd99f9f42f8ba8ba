"""The agent's words and steps: of all its sentences, those that tell the most."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from heapq import heapify, heappop, heappush
from itertools import islice

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.progress import calls_of
from unabridged.core.checkpoint.reply_parts import (
    ReplyPart,
    answered,
    excerpt,
    opening,
    parts_of,
    stems_in,
    with_context,
)
from unabridged.core.checkpoint.sheet import Section
from unabridged.core.ledger import between, last_address, phrases
from unabridged.core.ledger.facts import Said

_SCANNED_CHARACTERS_PER_TOKEN = 25
_MISSES_BEFORE_STOPPING = 8
# A sentence counts half after this many later messages of the agent's, or of its own message's
# sentences that are shown already.
_HALF_WORTH_AGE, _HALF_WORTH_SHOWN = 80, 14
_MID_WORK_FACTOR = 0.75
_FEWEST_WORDS_MID_WORK = 4
_SENTENCE_OVERHEAD = 40


class Replies:
    """Every method offers more sentences; none takes one away."""

    def __init__(self, manuscript: Manuscript) -> None:
        self._manuscript = manuscript
        self._ledger, self._sheet = manuscript.ledger, manuscript.sheet
        self._steps = dict(self._ledger.steps)
        self._closing = dict(between(self._ledger.replies, 0, manuscript.through))
        self._closed = last_address(self._ledger.replies)
        """The steps after this address are those of the unfinished turn."""
        self._with_calls: set[int] = set()
        self._chosen: dict[int, set[int]] = defaultdict(set)

    def referents(self, messages: list[tuple[int, Said]]) -> None:
        """What each of the user's short messages answers."""
        for number, said in messages:
            leans = said.manner == "refusal" or phrases.needs_referent(said.text)
            if leans and said.manner != "answer" and (before := self._ledger.referent(number)):
                address, step = before
                self._show(address, answered(parts_of(step.text), said.text), calls=True)

    def openings(self) -> None:
        """The opening of each closing reply, newest first, or its request would look unanswered."""
        for number in self._last():
            if not self._show(number, opening(self._parts(number))):
                return

    def latest(self, most: int, share: float) -> None:
        self._best(self._last(most), int(share * self._sheet.allowance))

    def focus(self) -> None:
        matching = self._manuscript.focused(reversed(self._closing), self._closing.__getitem__)
        for number in islice(matching, 6 if self._manuscript.focus else 2):
            self._best([number], 150)

    def conclusions(self, tokens: int, handed_over: bool = False) -> None:
        """The most telling sentences of the messages that no handover covers, or that one does."""
        numbers = [n for n in self._recent if self._manuscript.is_handed_over(n) == handed_over]
        self._best(numbers, tokens)

    def steps(self, share: float, unfinished: bool = False) -> None:
        """The calls between the replies, newest first; or only those of the unfinished turn."""
        after = self._closed if unfinished else self._manuscript.floor
        misses = 0
        for number, step in reversed(between(self._ledger.steps, after, self._manuscript.through)):
            if (step.text or step.calls) and not self._manuscript.is_handed_over(number):
                more = self._chosen[number] or opening(self._parts(number))
                misses += not self._show(number, more, calls=True, share=share)
            if misses == _MISSES_BEFORE_STOPPING:
                return

    def _last(self, most: int | None = None) -> list[int]:
        closing = islice((number for number in self._recent if number in self._closing), most)
        return [number for number in closing if not self._manuscript.is_handed_over(number)]

    @cached_property
    def _recent(self) -> list[int]:
        """The agent's messages, newest first. A long session costs no more than a full page."""
        found, left = [], self._sheet.allowance * _SCANNED_CHARACTERS_PER_TOKEN
        steps = between(self._ledger.steps, self._manuscript.floor, self._manuscript.through)
        for number, step in reversed(steps):
            if left < 0:
                break
            if step.text:
                found.append(number)
                left -= min(len(step.text), self._sheet.allowance * 4)
        return found

    def _parts(self, number: int) -> tuple[ReplyPart, ...]:
        return parts_of(self._steps[number].text)

    def _show(self, number: int, more: set[int], calls: bool = False, share: float = 1.0) -> bool:
        chosen, step = self._chosen[number] | more, self._steps[number]
        if number in self._closing:
            section, label = Section.CONVERSATION, f"  m{number} agent:"
        elif number > self._closed:
            section, label = Section.IN_PROGRESS, f"m{number} agent:"
        else:
            section, label = Section.CONVERSATION, f"  m{number} agent, mid-work:"
        calls = calls or number in self._with_calls
        done = calls_of(self._ledger, number, step) if calls else ""
        text = " ".join(filter(None, (label, excerpt(self._parts(number), chosen), done)))
        if fits := self._sheet.put(section, (number,), text, share):
            self._chosen[number] = chosen
            if calls:
                self._with_calls.add(number)
        return fits

    def _best(self, numbers: list[int], tokens: int) -> None:
        """Adds the sentence that tells most for its length, again and again."""
        if tokens <= 0:
            return
        known, until = set(stems_in(self._sheet.text())), self._sheet.used + tokens

        def value(age: int, number: int, index: int) -> float:
            parts, chosen = self._parts(number), self._chosen[number]
            length = sum(len(parts[each].text) for each in with_context(parts, index) - chosen)
            # Words that the page has already count a little: they may be put to a new use.
            words = parts[index].words
            news = len(words - known) + len(words) / 3
            fading = (1 + age / _HALF_WORTH_AGE) * (1 + len(chosen) / _HALF_WORTH_SHOWN)
            factor = 1 if number in self._closing else _MID_WORK_FACTOR
            return parts[index].worth * factor * news / (length + _SENTENCE_OVERHEAD) / fading

        queue = [(-value(*each), each) for each in self._candidates(numbers)]
        heapify(queue)
        misses = 0
        while queue and self._sheet.used < until and misses < _MISSES_BEFORE_STOPPING:
            _, each = heappop(queue)
            _, number, index = each
            parts, now = self._parts(number), value(*each)
            if index in self._chosen[number]:
                continue
            # What was added since it was weighed may have said the same.
            if queue and now < -queue[0][0] * 0.9:
                heappush(queue, (-now, each))
            elif self._show(number, with_context(parts, index)):
                known |= parts[index].words
            else:
                misses += 1

    def _candidates(self, numbers: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each one's age, address and place in its message."""
        for age, number in enumerate(numbers):
            parts, said = self._parts(number), set()
            for index, part in enumerate(parts):
                # A title or a lead-in comes with what stands under it, unless it gives a reason.
                is_label = part.introduces and part.worth < 2
                least = 1 if number in self._closing else _FEWEST_WORDS_MID_WORK
                is_telling = part.worth and len(part.words) >= least and not is_label
                if is_telling and part.text not in said:
                    yield age, number, index
                said.add(part.text)
