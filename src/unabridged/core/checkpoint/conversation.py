"""The goal, the user's words and the agent's replies."""

from collections.abc import Iterable, Iterator
from itertools import islice

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.progress import step_line
from unabridged.core.checkpoint.sheet import Place, Section
from unabridged.core.ledger import between, phrases, position
from unabridged.core.ledger.facts import Manner
from unabridged.core.ledger.quoting import clip, outline, quote
from unabridged.core.summaries.digests import describe_step

# Lengths in characters.
OPENING = 140
TYPED = 1500
PASTED = 8000
REFERENT = 130
CHARACTERS_PER_TOKEN = 3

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
    opening = f"Latest request m{number}{_MANNERS[said.manner]}, {_status(manuscript)}:"
    for length in (40, OPENING, 300):
        sheet.put(Section.GOAL, (0,), f"{opening} {quote(said.text, length)}")
    leans = phrases.needs_referent(said.text) or said.manner == "refusal"
    if leans and (before := ledger.referent(number)):
        step = before[1]
        words = describe_step(step, REFERENT) if step.calls else outline(step.text, 60, ending=True)
        sheet.put(Section.GOAL, (1,), f"It follows m{before[0]}, agent: {words}", 0.2)
    if (leans or said.manner == "mid-turn") and (behind := ledger.request_behind(number)):
        text = f"Request before it, m{behind[0]}: {quote(behind[1].text, OPENING)}"
        sheet.put(Section.GOAL, (2,), text, 0.2)
    if ledger.said[0][0] != number:
        sheet.put(Section.GOAL, (4,), f"Opening request: m{ledger.said[0][0]}.", 0.2)
    for asked, reply in reversed(between(ledger.replies, ledger.said[-1][0], manuscript.through)):
        if question := phrases.closing_question(reply):
            text = f"No user message since the agent asked at m{asked}: {outline(question, 240)}"
            sheet.put(Section.GOAL, (3,), text, 0.3)
            break


def _status(manuscript: Manuscript) -> str:
    ledger = manuscript.ledger
    last_step = ledger.steps[-1][0] if ledger.steps else 0
    stops = [rows[-1][0] for kind in ("interrupted", "refused") if (rows := ledger.noted(kind))]
    if max(stops, default=0) > max(manuscript.turn, last_step):
        return f"stopped by the user at m{max(stops)}"
    if last_step < manuscript.turn:
        return "no reply yet"
    if ledger.replies and ledger.replies[-1][0] == last_step:
        return f"agent replied at m{last_step}"
    return "unfinished"


def _is_typed(text: str) -> bool:
    """Logs and code come in many lines that end no sentence."""
    lines = [line.strip() for line in text[:TYPED].splitlines() if line.strip()]
    return sum(line[-1] not in ".?!:。" and line[0] not in "-*" for line in lines) < 6


class Conversation:
    """Offers the conversation's lines to the sheet. Later calls add or lengthen, never shorten."""

    def __init__(self, manuscript: Manuscript) -> None:
        self._draft, self._ledger, self._sheet = manuscript, manuscript.ledger, manuscript.sheet
        self._end = self._start = position(self._ledger.said, manuscript.through)
        """The user's messages from `_start` to `_end` are all shown."""
        self._lengths: dict[Place, int] = {}
        self._answered: set[int] = set()

    def open_messages(self, share: float) -> None:
        """The opening and end of each message, back from the newest.

        It stops at the first that does not fit: a skipped message might take back an older one.
        """
        if not self._end:
            return
        self._user(0, OPENING, share)
        self._mark_gap()
        while self._start and self._user(self._start - 1, OPENING, share):
            self._start -= 1
        self._mark_gap()

    def _mark_gap(self) -> None:
        said = self._ledger.said
        place = said[0][0], len(said)
        first = int((said[0][0], 0) in self._lengths)
        if self._start > first:
            span = f"m{said[first][0]}-m{said[self._start - 1][0]}"
            text = f"[…] {self._start - first} of the user's messages, in {span}, do not fit here."
            self._sheet.put(Section.CONVERSATION, place, text)
        else:
            self._sheet.drop(Section.CONVERSATION, place)

    def latest_message(self, share: float) -> None:
        """The newest message, in up to about a share of the page."""
        longest = int(share * self._sheet.allowance * CHARACTERS_PER_TOKEN)
        for length in (OPENING, longest // 4, longest // 2, longest) if self._end else ():
            self._user(self._end - 1, length)

    def whole_messages(self, length: int, pasted: bool = False) -> None:
        """More of the messages that are shown, those with rule-like sentences first."""
        shown = [*range(self._end - 1, self._start - 1, -1), *range(min(1, self._start))]
        ruled = {rule.number for rule in self._ledger.rules[-500:]}
        shown.sort(key=lambda index: self._ledger.said[index][0] not in ruled)
        for index in shown:
            text = self._ledger.said[index][1].text
            if self._sheet.room > 0 and len(text) > OPENING and (pasted or _is_typed(text)):
                self._user(index, length)

    def referents(self, most: int | None = None) -> None:
        self._sheet.fill(Section.CONVERSATION, self._referents(most))

    def replies(self, length: int, most: int | None = None, editing: bool = False) -> None:
        """Closing replies, newest first; with `editing`, only those of turns that changed files."""
        floor = self._ledger.said[self._start][0] if 0 < self._start < self._end else 0
        rows = between(self._ledger.replies, floor, self._draft.through)
        chosen = islice(
            (row for row in reversed(rows) if not editing or self._edited(row[0])), most
        )
        self._offer_replies((r for r in chosen if not self._draft.is_handed_over(r[0])), length)

    def steps(self, share: float) -> None:
        """The work between the replies, newest first, unless In Progress shows it."""
        floor = self._ledger.said[self._start][0] if 0 < self._start < self._end else 0
        lines = (
            ((number,), f"  m{number} agent, mid-work: {step_line(self._ledger, number, step)}")
            for number, step in reversed(between(self._ledger.steps, floor, self._draft.through))
            if step.calls and not self._sheet.get(Section.IN_PROGRESS, (number,))
            if not self._draft.is_handed_over(number)
        )
        self._sheet.fill(Section.CONVERSATION, lines, share)

    def focus(self) -> None:
        manuscript, said = self._draft, self._ledger.said
        if manuscript.focus:
            for index in manuscript.focused(
                range(self._end - 1, -1, -1), lambda i: said[i][1].text
            ):
                self._user(index, TYPED)
        rows = reversed(between(self._ledger.replies, 0, manuscript.through))
        matching = manuscript.focused(rows, lambda row: row[1])
        self._offer_replies(islice(matching, 6 if manuscript.focus else 2), 600)

    def constraints(self, share: float) -> None:
        """Rule-like sentences that Conversation does not show: the surest, then the newest."""
        shown = self._sheet.text()
        rules = [rule for rule in self._ledger.rules if rule.number <= self._draft.through]
        latest = {rule.text: index for index, rule in enumerate(rules)}
        ranked = sorted(latest.values(), key=lambda index: (-rules[index].confidence, -index))
        ranked = [*self._draft.focused(ranked, lambda index: rules[index].text), *ranked]
        lines = (
            ((index,), f"m{rules[index].number} user (excerpt): {quote(rules[index].text, 400)}")
            for index in ranked
            if rules[index].text not in shown
        )
        self._sheet.fill(Section.CONSTRAINTS, lines, share)

    def _user(self, index: int, length: int, share: float = 1.0) -> bool:
        number, said = self._ledger.said[index]
        if self._lengths.get((number, index), 0) >= min(length, len(said.text)):
            return True
        text = f"m{number} user{_MANNERS[said.manner]}: {quote(said.text, length)}"
        if fits := self._sheet.put(Section.CONVERSATION, (number, index), text, share):
            self._lengths[number, index] = length
        return fits

    def _offer_replies(self, rows: Iterable[tuple[int, str]], length: int) -> None:
        self._sheet.fill(Section.CONVERSATION, self._longer(rows, length))

    def _longer(self, rows: Iterable[tuple[int, str]], length: int) -> Iterator[tuple[Place, str]]:
        for number, reply in rows:
            text = f"  m{number} agent: {outline(reply, length, number in self._answered)}"
            if len(text) > len(self._sheet.get(Section.CONVERSATION, (number,))):
                yield (number,), text

    def _referents(self, most: int | None) -> Iterator[tuple[Place, str]]:
        for number, said in islice(reversed(self._ledger.said[self._start : self._end]), most):
            leans = said.manner == "refusal" or phrases.needs_referent(said.text)
            if said.manner == "answer":
                yield (number,), f"  m{number} agent asked: {clip(said.question, 200)}"
            elif leans and (before := self._ledger.referent(number)):
                address, step = before
                if step.calls:
                    text = step_line(self._ledger, address, step)
                    yield (address,), f"  m{address} agent, mid-work: {text}"
                else:
                    self._answered.add(address)
                    yield from self._longer([(address, step.text)], REFERENT)

    def _edited(self, reply: int) -> bool:
        earlier = position(self._ledger.replies, reply - 1)
        start = self._ledger.replies[earlier - 1][0] if earlier else 0
        changes = self._ledger.files.changes
        return position(changes, reply) > position(changes, start)
