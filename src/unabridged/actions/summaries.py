"""summarize and heal, and the way to a model for any action that needs one."""

import time
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from unabridged.actions.action import MODEL_SETTINGS, Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import FLATTEN, Result
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.store.events import ModelCallEvent
from unabridged.store.records import Session
from unabridged.summarize.reports import HealPlan, HealReport, PassReport, WorkReport

if TYPE_CHECKING:
    from unabridged.engine.background.jobs import Job
    from unabridged.summarize.client import Client
    from unabridged.summarize.endpoints import Endpoint
    from unabridged.summarize.spending import Permission
    from unabridged.summarize.subject import Subject

R = TypeVar("R", bound=WorkReport)


@dataclass(frozen=True)
class Summarized(Result):
    report: PassReport = field(metadata=FLATTEN)


@dataclass(frozen=True)
class Healed(Result):
    report: HealPlan | HealReport = field(metadata=FLATTEN)


@dataclass(frozen=True)
class Problem(Result):
    """What stopped some of a model's work."""

    text: str


@dataclass(frozen=True)
class Spent(Result):
    report: WorkReport


def permission_for(caller: Caller, session: Session, settings: Settings) -> "Permission":
    from unabridged.summarize.spending import permission, stored_billing

    return permission(settings, stored_billing(caller.store, session.id), session.last_turn.model)


def _no_model(caller: Caller) -> str:
    session = caller.session()
    allowed = permission_for(caller, session, caller.settings(session))
    no_proxy = "keep the session's proxy running, or set --summarizer-url"
    return f"no model is available: {no_proxy if allowed.models else allowed.reason}"


def models_for(caller: Caller) -> list["Endpoint"]:
    """Those that this process can call for the session, in order."""
    from unabridged.summarize.endpoints import chain

    session = caller.session()
    return chain(caller.settings(session), caller.host(), session.last_turn.model)


def with_a_model(
    caller: Caller, name: str, arguments: Json, job: "Job[R]", reports: type[R]
) -> R | None:
    """Do the job here if this process can call a model, else in the proxy that can."""
    session, engine = caller.session(), caller.engine
    settings = caller.settings(session)
    if engine or settings.summarizer_url:
        from unabridged.engine.background.jobs import Jobs
        from unabridged.engine.cache import SessionKey

        if not (models := models_for(caller)):
            return None
        key = SessionKey(caller.scope.user, session.id)
        cached = engine.sessions.get(key) if engine else None
        with nullcontext(engine.jobs) if engine else closing(Jobs()) as jobs:
            cache = cached.ledger_cache if cached else None
            return jobs.wait(jobs.submit(job, caller.store, key, models, settings, cache))
    if settings.summarizer == ("none",) or caller.store.is_temporary or not caller.is_local:
        return None
    from unabridged.actions.proxies import run_in_a_proxy

    return run_in_a_proxy(name, session.id, arguments, caller.flags, reports)


def summarize(caller: Caller, *, focus: str | None = None, through: int = 0) -> PassReport | None:
    from unabridged.engine.background.jobs import Job

    async def job(subject: "Subject", client: "Client") -> PassReport:
        from unabridged.summarize.passes import run_pass

        # On a command, a session's only digest is summarized however short it is.
        alone = len(subject.summaries()) == 1
        return await (run_pass(subject, client, 0) if alone else run_pass(subject, client))

    through = through or _before_the_recent_steps(caller)
    arguments = {"focus": focus, "through": through}
    return with_a_model(caller, "summarize", arguments, Job(job, through, focus or ""), PassReport)


def summarize_first(
    caller: Caller, *, focus: str | None = None, through: int = 0
) -> tuple[str | Result, ...]:
    """A pass before another command. Returns that command's warnings.

    In a host it is left to the background, unless that has other models or does no work.
    """
    is_left = (
        "summarizer" not in caller.flags
        and caller.in_host
        and caller.session().turn_settings().mode != "manual"
    )
    if is_left or caller.is_model:
        return ()
    if report := summarize(caller, focus=focus, through=through):
        return problem_and_cost(report) if report.calls or report.problem else ()
    asked = caller.flags.get("summarizer", "none") != "none"
    return (_no_model(caller),) if asked else ()


def problem_and_cost(report: WorkReport) -> tuple[Result, ...]:
    return (Problem(report.problem), Spent(report)) if report.problem else (Spent(report),)


def _before_the_recent_steps(caller: Caller) -> int:
    log = caller.log()
    branch, room = log.live_branch(), log.session.limits().recent
    for at in reversed(range(1, len(branch))):
        room -= log.bodies[branch[at]][0].tokens
        if room < 0 and log.messages[branch[at]].role == "assistant":
            return branch[at - 1]
    return branch[-1]


def run_summarize(caller: Caller, *, focus: str | None, through: int = 0) -> Summarized:
    if report := summarize(caller, focus=focus, through=through):
        return Summarized(report)
    raise ActionError(_no_model(caller))


def run_heal(caller: Caller, *, apply: bool, max_nodes: int) -> Healed:
    from unabridged.engine.background.jobs import Job, load_subject
    from unabridged.engine.tokenizer import count_tokens
    from unabridged.summarize import heal

    store, session = caller.store, caller.session()
    settings = caller.settings(session)
    if max_nodes < 1:
        raise ActionError("max-nodes takes a number from 1 up")
    if not apply:
        subject = load_subject(store, session.id)
        return Healed(heal.plan(subject, settings, count_tokens, max_nodes))

    async def job(subject: "Subject", client: "Client") -> HealReport:
        seconds, note = client.settings.summarizer_timeout * 2, client.note

        def note_and_renew(call: ModelCallEvent) -> None:
            note(call)
            store.lease(session.id, "heal", time.time() + seconds)

        if not store.lease(session.id, "heal", time.time() + seconds, unless_after=time.time()):
            raise ActionError(f"another heal of session {session.id} is running")
        try:
            return await heal.heal(subject, replace(client, note=note_and_renew), max_nodes)
        finally:
            store.lease(session.id, "heal", 0)

    arguments = {"apply": True, "max_nodes": max_nodes}
    healing = Job(job, tokens=settings.max_heal_tokens, exclusive=False)
    if report := with_a_model(caller, "heal", arguments, healing, HealReport):
        return Healed(report)
    raise ActionError(_no_model(caller))


ACTIONS = (
    Action(
        "summarize",
        "Have a model write the summaries of old history now.",
        run_summarize,
        parameters=(Parameter("focus", "What the summaries should say most about."),),
        settings=MODEL_SETTINGS,
    ),
    Action(
        "heal",
        "List the summaries that are not clean, or with --apply write them again.",
        run_heal,
        parameters=(
            Parameter("apply", "Call the model and store the results.", bool, False),
            Parameter("max_nodes", "The most summaries in one run.", int, 32),
        ),
        settings=MODEL_SETTINGS,
    ),
)
