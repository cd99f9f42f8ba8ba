"""The session that is being summarized, and what a summarizer is told beside a span."""

import logging
import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unabridged.core.checkpoint.handovers import is_covered, showable
from unabridged.core.ledger import Ledger, MessageFacts, between
from unabridged.core.ledger.facts import Fact, Said, Touched
from unabridged.core.ledger.phrases import needs_referent
from unabridged.core.ledger.quoting import clip
from unabridged.core.model.messages import Message, full_text
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.tree import Summary
from unabridged.core.summaries.verification import Evidence, gather_evidence
from unabridged.dialects.tools import is_note
from unabridged.recall.describe import find_summary
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.codec import event_detail
from unabridged.store.events import Event
from unabridged.store.log import Log

logger = logging.getLogger("unabridged")


@dataclass
class Subject:
    store: Store
    log: Log
    ledger: Ledger
    focus: str = ""

    def summaries(self) -> list[Summary]:
        """Those that a summarizer may write: no handover, and none that a handover covers."""
        return self._uncovered(self.log.summaries_on(self.log.live_branch()))

    def summary(self, number: int) -> Summary:
        return find_summary(self.log, number)

    def children(self, parent: Summary) -> list[Summary]:
        return self._uncovered([self.summary(number) for number in parent.children])

    def _uncovered(self, summaries: list[Summary]) -> list[Summary]:
        handovers = self.log.handovers_on(self.log.live_branch())
        return [each for each in summaries if not is_covered(each, handovers)]

    def wanted_by_checkpoint(self) -> list[Summary]:
        """The newest roots, and the newest leaves, which a parent may yet be written from."""
        branch, allowance = self.log.live_branch(), self.log.session.limits().checkpoint
        summaries, handovers = self.log.summaries_on(branch), self.log.handovers_on(branch)
        leaves = [each for each in summaries if not each.children]
        shown = showable(summaries, handovers, allowance) + showable(leaves, handovers, allowance)
        numbers = {each.number for each in shown}
        return [each for each in summaries if each.number in numbers]

    def save(self, summary: Summary) -> None:
        """A parent written from the old text is derived from then on."""
        changed = {summary.number: summary}
        rewritten = summary.written != self.summary(summary.number).written
        for parent in self.log.summaries if rewritten else ():
            if parent.written and changed.keys() & set(parent.children):
                changed[parent.number] = replace(parent, quality="derived")
        self.store.update_summaries(self.log.session.id, list(changed.values()))
        summaries = [changed.get(each.number, each) for each in self.log.summaries]
        self.log = replace(self.log, summaries=summaries)

    def note(self, event: Event) -> None:
        self.store.add_event(self.log.session.id, event, time.time())

    def record(self, event: Event) -> None:
        """An event for the report, which is also a line of the trace."""
        self.note(event)
        self.trace(event.KIND, **event_detail(event))

    def trace(self, stage: str, **facts: object) -> None:
        """Figures and our own words only: never a session's text, a URL or a credential."""
        line = ", ".join(f"{name} {value}" for name, value in facts.items() if value != "")
        logger.debug("%s: %s", stage, line, extra={"session": self.log.session.id})

    def entries(self, first: int, last: int) -> Sequence[MessageFacts]:
        return between(self.ledger.entries, first - 1, last)

    def tokens(self, summary: Summary) -> int:
        return sum(entry.tokens for entry in self.entries(summary.first, summary.last))

    def messages(self, first: int, last: int) -> dict[int, Message]:
        numbers = (entry.number for entry in self.entries(first, last))
        return {n: read_message(self.store, self.log, n)[0] for n in numbers}

    def evidence(
        self, summary: Summary, messages: dict[int, Message], look_back: int | None = None
    ) -> Evidence:
        source = "\n".join(
            each.text if any(map(is_note, each.calls)) else full_text(each)
            for each in messages.values()
        )
        return gather_evidence(self.ledger, summary.first, summary.last, source, look_back)

    def background(self, first: int) -> str:
        """The focus, the request in hand and earlier decisions."""
        ledger = self.ledger
        request = ledger.request_behind(first)
        decided = [
            each for each in ledger.remarks if each.kind == "decision" and each.number < first
        ]
        lines = [
            self.focus and f"Say most about: {_short(self.focus, 300)}",
            request and f"Earlier, m{request[0]} user: {_short(request[1].text, 200)}",
            *(f"Earlier, m{each.number} user: {_short(each.text, 120)}" for each in decided[-2:]),
        ]
        return "\n".join(dict.fromkeys(line for line in lines if isinstance(line, str) and line))

    def is_simple(self, first: int, last: int) -> bool:
        """At most 3 topics, 1 open error, 2 decisions and 2 folders: nothing to explore."""
        facts: list[Fact] = [fact for entry in self.entries(first, last) for fact in entry.facts]
        said = [fact for fact in facts if isinstance(fact, Said)]
        topics = sum(each.manner == "typed" and not needs_referent(each.text) for each in said)
        decisions = sum(each.manner in ("answer", "plan") for each in said) + sum(
            each.kind == "decision" and first <= each.number <= last for each in self.ledger.remarks
        )
        errors = sum(
            first <= each.first <= last and not 0 < each.closed <= last
            for each in self.ledger.checks.failures
        )
        changed = (f.path for f in facts if isinstance(f, Touched) and f.action != "read")
        folders = len({posixpath.dirname(path) for path in changed})
        return topics <= 3 and errors <= 1 and decisions <= 2 and folders <= 2


def _short(text: str, length: int) -> str:
    return clip(mask_secrets(text), length)
