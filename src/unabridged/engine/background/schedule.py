"""When a model is called unasked: as history is about to leave the view, or has left it."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from unabridged.config.scope import Scope
from unabridged.core.budget.policy import make_limits
from unabridged.core.model.cuts import head_length, safe_cuts
from unabridged.engine.background.handover import HandoverRequest, as_the_host_asked, may_ask
from unabridged.engine.background.jobs import Job, Jobs
from unabridged.engine.cache import CachedSession, SessionKey
from unabridged.engine.notices import Notices
from unabridged.engine.plan import Plan
from unabridged.engine.plan.handovers import first_uncovered, is_cut_near
from unabridged.engine.prepared import Prepared
from unabridged.engine.recent import Recent
from unabridged.store import Store
from unabridged.store.events import BillingEvent, NoticeEvent
from unabridged.store.records import Session
from unabridged.summarize.client import Client
from unabridged.summarize.endpoints import Endpoint, chain, hosts_endpoint
from unabridged.summarize.passes import SMALLEST_LEAF, run_pass
from unabridged.summarize.reports import PassReport, WorkReport
from unabridged.summarize.spending import stored_billing
from unabridged.summarize.subject import Subject

# How far ahead of `swap_at` the work starts, and the least that is worth a leaf of its own then.
_AHEAD, _EARLY_LEAF = 0.75, 12_000
_MOST_ENDPOINTS = 1000


class Schedule:
    def __init__(self, jobs: Jobs, notices: Notices) -> None:
        self._jobs, self._notices = jobs, notices
        self.endpoints: Recent[SessionKey, Endpoint] = Recent(_MOST_ENDPOINTS)
        """How each recent session reaches its model. That includes a key, so it is never stored."""
        self.handovers_in_flight: set[Future[Any]] = set()

    def after(
        self, store: Store, prepared: Prepared, *, agent_has_stopped: bool = False
    ) -> Future[Any] | None:
        """Called once the provider has answered a turn. Returns the work that it starts, if any."""
        cached, scope = prepared.session, prepared.scope
        inputs, plan = prepared.inputs, prepared.plan
        if not (cached and inputs and plan) or prepared.arrival.kind != "turn":
            return None
        key, session = SessionKey(scope.user, cached.id), plan.log.session
        settings, host = inputs.settings, self._hold_credentials(store, key, prepared)
        if settings.mode != "auto" or (
            cached.background_work and not cached.background_work.done()
        ):
            return None
        is_named = settings.summarizer_url or {*settings.summarizer} - {"auto", "session", "none"}
        is_unasked = (
            settings.summarizer == ("auto",) and not is_named and settings.handover != "request"
        )
        if is_unasked and host.billing == "metered" and _is_due_only_by_project(session, scope):
            return None

        handover = None
        if inputs.handover_route == "request":
            handover = _handover_if_due(store, prepared, cached, plan, agent_has_stopped)
        job: Job[Any] | None = handover
        models = chain(settings, host, session.last_turn.model)
        if handover:
            models = [as_the_host_asked(host, prepared.arrival)]
        elif (is_named or inputs.handover_route == "off") and not all(
            map(self._jobs.servers[prepared.scope.user].is_paused, models)
        ):
            through = _soon_to_leave(plan)
            if through or plan.log.next_summary - 1 > cached.newest_summary_done:
                job = Job(partial(self._summarize, cached, scope), through)
        if not job:
            return None
        work = self._jobs.submit(job, store, key, models, settings, cached.ledger_cache)
        if job is handover:
            self.handovers_in_flight.add(work)
            work.add_done_callback(self.handovers_in_flight.discard)
        cached.background_work = work
        return work

    def _hold_credentials(self, store: Store, key: SessionKey, prepared: Prepared) -> Endpoint:
        arrival = prepared.arrival
        request, target = arrival.request, arrival.target
        host = hosts_endpoint(
            arrival.route, target.url, request.model, arrival.headers, request.fields, target.sign
        )
        before = self.endpoints.get(key)
        self.endpoints.put(key, host)
        # Other processes cannot see the credentials, and `status` says what they allow.
        if host.billing != (before.billing if before else stored_billing(store, key.id)):
            store.add_event(key.id, BillingEvent(host.billing), arrival.time)
        return host

    async def _summarize(
        self, cached: CachedSession, scope: Scope, subject: Subject, client: Client
    ) -> PassReport:
        try:
            report = await run_pass(subject, client, unasked=True)
        except Exception as error:
            report = PassReport(problem=f"internal {type(error).__name__}")
        # A round that was paid for and wrote nothing would do the same at every turn.
        if not report.left or (client.expenses.output and not report.written):
            cached.newest_summary_done = subject.log.next_summary - 1
        if report.problem:
            text = f"summaries are left as digests for now: {report.problem}"
            self._notices.tell(scope, text, session=cached.id)
            subject.note(NoticeEvent(text))
        return report


def _handover_if_due(
    store: Store, prepared: Prepared, cached: CachedSession, plan: Plan, agent_has_stopped: bool
) -> Job[WorkReport] | None:
    log = cached.log or plan.log
    limits, revision = log.session.limits(), plan.log.session.last_turn.revision
    # The user's next message would bring a cut. In a run of steps none comes before `recut`, and
    # what follows the handover by then still fits among the recent steps.
    cut_at, lead = (limits.swap, 0) if agent_has_stopped else (limits.recut, limits.recent)
    if limits.load(plan.view) + limits.room // 4 < cut_at:
        return None
    first = first_uncovered(log, plan.history, log.revision(revision))
    if (
        not is_cut_near(plan.view, limits, cut_at, first, lead)
        or prepared.arrival.request.forces_form
        or not may_ask(store, log)
    ):
        return None
    request = HandoverRequest(prepared.arrival, plan, prepared.body, first)
    return Job(request.run, tokens=2 * limits.budget, work="handover")


def _is_due_only_by_project(session: Session, scope: Scope) -> bool:
    """Whether the user's own settings would not summarize yet. A project's file may not spend."""
    turn, conditions = session.last_turn, session.last_turn.conditions
    users_scope = replace(scope, settings=scope.settings.without_project())
    own = users_scope.settings_for(turn.model, session.settings)
    if own.window != session.turn_settings().window:
        conditions = replace(conditions, window=own.window)
    swap = make_limits(own, conditions).swap
    return session.limits().swap < swap and turn.host_tokens / conditions.factor < swap * _AHEAD


def _soon_to_leave(plan: Plan) -> int:
    """The last address that the next revision is sure to drop, once enough has gathered."""
    limits, history = plan.log.session.limits(), plan.history
    if plan.counted < limits.fixed + (limits.swap - limits.fixed) * _AHEAD:
        return 0
    summaries = plan.log.summaries_on([logged.number for logged in history])
    covered = max((summary.last for summary in summaries), default=0)
    head = head_length([logged.message for logged in history])
    new = [logged for logged in history[head:] if logged.number > covered]
    enough = max(min(_EARLY_LEAF, limits.room // 4), SMALLEST_LEAF)
    end, recent = len(new), 0
    for cut in reversed(safe_cuts([logged.message for logged in new])):
        recent, end = recent + sum(logged.tokens for logged in new[cut:end]), cut
        if cut and recent >= limits.recent:
            return new[cut - 1].number if sum(each.tokens for each in new[:cut]) >= enough else 0
    return 0
