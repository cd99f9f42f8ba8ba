"""The goal and the user's words."""

from functools import cached_property

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.reply_parts import answered, excerpt, parts_of
from unabridged.core.checkpoint.sheet import Section
from unabridged.core.ledger import Ledger, between, last_address, phrases, position
from unabridged.core.ledger.facts import Manner, Said
from unabridged.core.ledger.quoting import CUT, clip, quote
from unabridged.core.ledger.worth import Ranking, Sentence
from unabridged.core.summaries.digests import describe_calls

# Lengths in characters.
BRIEF = 100
OPENING = 140
TYPED = 1500
PASTED = 8000
REFERENT = 130
CHARACTERS_PER_TOKEN = 3
_MOST_RULES = 200

_MANNERS: dict[Manner, str] = {
    "typed": "",
    "setting": "",
    "mid-turn": " (while the agent worked)",
    "refusal": " (refusing a tool call)",
    "answer": " (answering a question)",
    "plan": " (handing over a plan)",
}


def write_goal(manuscript: Manuscript) -> None:
    ledger, sheet = manuscript.ledger, manuscript.sheet
    if not (latest := ledger.latest_request):
        return
    number, said = latest
    opening = f"Latest request m{number}{_MANNERS[said.manner]}, {_status(ledger)}:"
    # Conversation or the recent steps have the rest, so a small page does not say it twice.
    length = min(300, max(40, sheet.allowance // 12))
    for most in (40, length):
        sheet.put(Section.GOAL, (0,), f"{opening} {_words(manuscript, number, said, most)}")
    leans = phrases.needs_referent(said.text) or said.manner == "refusal"
    if leans and (before := ledger.referent(number)):
        address, step = before
        parts = parts_of(step.text)
        words = f"{excerpt(parts, answered(parts, said.text))} {describe_calls(step)}".strip()
        for text in (clip(words, REFERENT), words):
            sheet.put(Section.GOAL, (1,), f"It follows m{address}, agent: {text}", 0.25)
    if (leans or said.manner == "mid-turn") and (behind := ledger.request_behind(number)):
        words = _words(manuscript, *behind, min(length, OPENING))
        sheet.put(Section.GOAL, (2,), f"Request before it, m{behind[0]}: {words}", 0.25)
    if ledger.said[0][0] != number:
        sheet.put(Section.GOAL, (4,), f"Opening request: m{ledger.said[0][0]}.", 0.2)
    for asked, reply in reversed(between(ledger.replies, ledger.said[-1][0], manuscript.through)):
        if question := phrases.closing_question(reply):
            text = f"No user message since the agent asked at m{asked}: {clip(question, 240)}"
            sheet.put(Section.GOAL, (3,), text, 0.3)
            break


def _words(manuscript: Manuscript, number: int, said: Said, length: int) -> str:
    if number in manuscript.head:
        return "(shown above)"
    return quote(said.text, length, with_end=length != BRIEF)


def _status(ledger: Ledger) -> str:
    last_step = last_address(ledger.steps)
    stopped = max(last_address(ledger.noted(kind)) for kind in ("interrupted", "refused"))
    if stopped > max(ledger.turn, last_step):
        return f"stopped by the user at m{stopped}"
    if last_step < ledger.turn:
        return "no reply yet"
    if ledger.replies and last_address(ledger.replies) == last_step:
        return f"agent replied at m{last_step}"
    return "unfinished"


def _is_typed(text: str) -> bool:
    """Logs and code come in many lines that end no sentence."""
    lines = [line.strip() for line in text[:TYPED].splitlines() if line.strip()]
    return sum(line[-1] not in ".?!:。" and line[0] not in "-*" for line in lines) < 6


class Conversation:
    """Offers the conversation's lines to the sheet. Later calls add or lengthen, never shorten."""

    def __init__(self, manuscript: Manuscript) -> None:
        self._manuscript = manuscript
        self._ledger, self._sheet = manuscript.ledger, manuscript.sheet
        self._end = position(self._ledger.said, manuscript.through)
        self._lengths: dict[int, int] = {}
        """How much is shown of each message, by its index."""

    @cached_property
    def _ranking(self) -> Ranking:
        messages = [said for _, said in self._ledger.said[: self._end]]
        return Ranking(messages, {rule.text for rule in self._ledger.constraints})

    def open_messages(self, share: float) -> None:
        """The opening of each message: rules first, chat and near-repeats last.

        It stops at the first that does not fit: a skipped message might take back an older one.
        """
        if not self._end:
            return
        said = self._ledger.said
        self._mark_gap()
        # The reader sees the head anyway, so what takes back its rules cannot wait.
        above = [index for index in range(self._end) if said[index][0] in self._manuscript.head]
        for index in above or [0]:
            self._with_amendments(index, share)
        for index in self._ranking.best_first():
            if not self._with_amendments(index, share):
                break
        self._mark_gap()
        shown = len(self._lengths)
        self._manuscript.floor = said[self._end - max(shown, 1)][0] if shown < self._end else 0

    def _with_amendments(self, index: int, share: float) -> bool:
        """A rule is shown only after the later messages that may have changed it."""
        later = (sentence.message for sentence in self._ranking.amendments(index))
        return all(self._user(each, BRIEF, share) for each in (*later, index))

    def _mark_gap(self) -> None:
        said = self._ledger.said
        place = said[0][0], len(said)
        if left := [said[index][0] for index in range(self._end) if index not in self._lengths]:
            span = f"m{left[0]}-m{left[-1]}"
            text = f"[…] {len(left)} of the user's messages, in {span}, do not fit here."
            self._sheet.put(Section.CONVERSATION, place, text)
        else:
            self._sheet.drop(Section.CONVERSATION, place)

    def latest_message(self, share: float) -> None:
        """The newest message, in up to about a share of the page."""
        if not self._end:
            return
        longest = int(share * self._sheet.allowance * CHARACTERS_PER_TOKEN)
        for length in (OPENING, longest // 4, longest // 2, longest):
            self._user(self._end - 1, length)

    def whole_messages(self, length: int, pasted: bool = False) -> None:
        """More of the messages that are shown, those with rule-like sentences first."""
        for index in (each for each in self._ranking.best_first() if each in self._lengths):
            text = self._ledger.said[index][1].text
            if self._sheet.room > 0 and len(text) > BRIEF and (pasted or _is_typed(text)):
                self._user(index, length)

    def newest(self, most: int | None = None) -> list[tuple[int, Said]]:
        """Of the messages that are shown."""
        return [self._ledger.said[index] for index in sorted(self._lengths, reverse=True)[:most]]

    def pastes(self) -> None:
        """All the rest of every message if that fits; else more of each, in half of the room."""
        sheet, reserved = self._sheet, self._sheet.reserved
        longest = sheet.allowance * CHARACTERS_PER_TOKEN * 2
        if self.missing > sheet.room * CHARACTERS_PER_TOKEN:
            sheet.reserved += sheet.room // 2
        for length in (TYPED // 3, TYPED, TYPED * 2, PASTED, longest):
            self.whole_messages(length, pasted=True)
        sheet.reserved = reserved

    @property
    def missing(self) -> int:
        """About how many characters of the user's are not shown."""
        lengths = enumerate(len(said.text) for _, said in self._ledger.said[: self._end])
        return sum(max(0, length - self._lengths.get(index, 0)) for index, length in lengths)

    def focus(self) -> None:
        said, newest_first = self._ledger.said, reversed(range(self._end))
        if self._manuscript.focus:
            for index in self._manuscript.focused(newest_first, lambda i: said[i][1].text):
                self._user(index, TYPED)

    def constraints(self, share: float) -> None:
        """Rule-like sentences that Conversation does not show: the surest, then the newest.

        Before them, and with each, comes what may have changed a rule that is shown.
        """
        shown = self._sheet.text()

        def offer(index: int, text: str) -> bool:
            number, said = self._ledger.said[index]
            if number in self._manuscript.head or (index in self._lengths and text in shown):
                return True
            line = f"m{number} user (excerpt): {quote(text, 400)}"
            return self._sheet.put(Section.CONSTRAINTS, (index, said.text.find(text)), line, share)

        def offer_all(sentences: list[Sentence]) -> bool:
            return all(offer(each.message, each.text) for each in sentences)

        for index in sorted(self._lengths):
            offer_all([each for each in self._ranking.amendments(index) if each.takes_back])
        rules = [r for r in self._ledger.constraints if r.number <= self._manuscript.through]
        latest = {rule.text: rule for rule in rules if rule.text not in shown}
        ranked = sorted(latest.values(), key=lambda rule: (-rule.confidence, -rule.number))
        focused = self._manuscript.focused(ranked, lambda rule: rule.text)
        for rule in [*focused, *ranked][:_MOST_RULES]:
            said = self._ledger.said
            first, end = position(said, rule.number - 1), position(said, rule.number)
            index = next(i for i in range(first, end) if rule.text in said[i][1].text)
            if offer_all(self._ranking.amendments(index, rule.text)):
                offer(index, rule.text)

    def _user(self, index: int, length: int, share: float = 1.0) -> bool:
        number, said = self._ledger.said[index]
        if self._lengths.get(index, 0) >= min(length, len(said.text)):
            return True
        words = _words(self._manuscript, number, said, length)
        text = f"m{number} user{_MANNERS[said.manner]}: {words}"
        if said.question:
            text = f"  m{number} agent asked: {clip(said.question, 200)}\n{text}"
        if fits := self._sheet.put(Section.CONVERSATION, (number, index), text, share):
            is_whole = words.count(CUT) == said.text.count(CUT) or number in self._manuscript.head
            self._lengths[index] = len(said.text) if is_whole else length
        return fits
