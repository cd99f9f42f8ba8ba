"""Asking the working model for a handover, by a request of our own that its provider has cached."""

from dataclasses import dataclass, replace

from unabridged.engine.arrival import Arrival
from unabridged.engine.plan import Plan
from unabridged.engine.plan.handovers import first_uncovered, plan_handover, request_text, text_seen
from unabridged.engine.tokenizer import count_tokens
from unabridged.store import Conflict, Store
from unabridged.store.events import HandoverEvent
from unabridged.store.log import Log
from unabridged.summarize.client import Client, Unavailable
from unabridged.summarize.endpoints import Endpoint, repeatable
from unabridged.summarize.reports import WorkReport
from unabridged.summarize.subject import Subject
from unabridged.wire.splice import with_user_message

_HANDOVERS_A_REVISION = 2


def may_ask(store: Store, log: Log) -> bool:
    since = log.revisions[-1].newest if log.revisions else 0
    events = store.events(log.session.id, HandoverEvent)
    asked = [each for each in events if each.route == "request" and each.message >= since]
    return len(asked) < _HANDOVERS_A_REVISION


def as_the_host_asked(host: Endpoint, arrival: Arrival) -> Endpoint:
    """With all of its headers, since beta features and the routing to a cache depend on them."""
    headers = repeatable(arrival.headers)
    is_streamed = arrival.route.is_streamed(arrival.request.fields, "")
    return replace(host, headers=headers, framing=arrival.route.framing if is_streamed else None)


@dataclass(frozen=True)
class HandoverRequest:
    arrival: Arrival
    plan: Plan
    body: bytes
    """As it went upstream. A change would lose the cache, so tools are forbidden only in words."""
    first: int

    async def run(self, subject: Subject, client: Client) -> WorkReport:
        session, log = self.plan.log.session, subject.log
        # Another process may have asked while this one waited for its turn.
        first = first_uncovered(log, self.plan.history, log.revision(session.last_turn.revision))
        if first != self.first or not may_ask(subject.store, log):
            return WorkReport()
        text = request_text(subject.ledger, self.first, session.tip, session.limits())
        body = with_user_message(self.arrival.request.format, self.body, text)
        try:
            answer = await client.send(
                "handover", body, session.last_turn.tokens + count_tokens(text)
            )
        except Unavailable as error:
            problem = str(error)
        else:
            if not answer.message.calls and not answer.cut_off:
                self._keep(subject, answer.text)
                return WorkReport()
            problem = "tool call" if answer.message.calls else "cut off"
        # Reports count these by their text, so the server's own words are kept apart.
        kind, _, reason = problem.partition(": ")
        subject.record(HandoverEvent("request", session.tip, kind, reason=reason))
        return WorkReport(problem=problem)

    def _keep(self, subject: Subject, text: str) -> None:
        """It ends at the request's last message, so it is shown only on branches that hold that."""
        asked, store = self.plan.log, subject.store
        last, source = asked.session.tip, text_seen(self.plan.view, self.arrival)
        log = store.log(asked.session.id, subject.log)
        # The session may have been forgotten, or gone back before the ledger was read.
        while log and last in subject.log.live_branch() and log.messages.get(last):
            changes = plan_handover(log, subject.ledger, text, self.first, last, source, "request")
            changes.summaries = [replace(s, variants=asked.live_runs()) for s in changes.summaries]
            try:
                store.commit(log.session.version, changes)
                return
            except Conflict:
                log = store.log(log.session.id, log)
