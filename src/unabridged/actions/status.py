"""status, and the line of it that hosts show."""

from dataclasses import dataclass, field

from unabridged.actions.action import Action
from unabridged.actions.caller import Caller
from unabridged.actions.hosts import Hosts, HostState, host_states
from unabridged.actions.results import FLATTEN, NOT_IN_JSON, Result
from unabridged.actions.sessions import SessionFacts, session_facts
from unabridged.actions.summaries import permission_for
from unabridged.store.events import IMPORTED, ErrorEvent, ModelCallEvent, NoticeEvent, RequestEvent
from unabridged.store.records import Session
from unabridged.summarize.spending import handover_route, stored_billing


@dataclass(frozen=True)
class Steering:
    name: str
    hash: str


@dataclass(frozen=True)
class OwnCalls:
    """Which models we may call for a session and why, and what we have spent on it."""

    models: tuple[str, ...]
    basis: str
    reason: str
    calls: int
    failed: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class DatedNotice:
    time: float
    text: str


@dataclass(frozen=True)
class Status(Result):
    session: SessionFacts = field(metadata=FLATTEN)
    mode: str
    profile: str
    protocol: str
    mirror: str | None
    steering: Steering | None
    window: int | None
    budget_raised: bool
    fixed_tokens: int
    host_tokens: int
    calibration: float
    summarizer: OwnCalls
    handover: str
    """How the working model is asked for one: request, tool or off."""
    notices: list[DatedNotice]
    hosts: list[HostState]
    imported_tokens: int = field(metadata=NOT_IN_JSON)
    """The provider's count of the last request, if that was imported. Else 0."""


@dataclass(frozen=True)
class StatusLine(Result):
    mode: str
    session: SessionFacts | None
    """None before its first request."""


def run_status(caller: Caller) -> Status | Hosts:
    hosts = host_states(try_the_port=caller.session_id is None) if caller.is_local else []
    if hosts and caller.session_id is None and not caller.in_project():
        return Hosts(hosts, warnings=(f"no session in {caller.folder} yet",))
    session = caller.session()
    turn, section, settings = session.last_turn, session.system_section, session.turn_settings()
    calls = caller.store.events(session.id, ModelCallEvent)
    notices: list[NoticeEvent | ErrorEvent]
    notices = caller.store.events(session.id, NoticeEvent, ErrorEvent)
    return Status(
        session=session_facts(caller, session),
        mode=settings.mode,
        profile=settings.profile,
        protocol=turn.request.protocol,
        mirror=section.mirror or None,
        steering=Steering(section.steering, section.steering_hash) if section.steering else None,
        window=turn.conditions.window,
        budget_raised=session.told.budget_raised,
        fixed_tokens=round(turn.conditions.fixed * turn.conditions.factor),
        host_tokens=turn.host_tokens,
        calibration=round(turn.conditions.factor, 3),
        summarizer=OwnCalls(
            *permission_for(caller, session, settings),
            calls=len(calls),
            failed=sum(call.failed for call in calls),
            input_tokens=sum(call.input for call in calls),
            output_tokens=sum(call.output for call in calls),
        ),
        handover=handover_route(settings, stored_billing(caller.store, session.id)),
        notices=[DatedNotice(event.time, event.text) for event in notices[-3:]],
        hosts=hosts,
        imported_tokens=_imported_tokens(caller, session),
    )


def _imported_tokens(caller: Caller, session: Session) -> int:
    if session.last_turn.request.caller:
        return 0
    requests = caller.store.events(session.id, RequestEvent)
    return requests[-1].tokens if requests and requests[-1].mode == IMPORTED else 0


def status_line(caller: Caller) -> StatusLine:
    session = caller.store.session(caller.session_id or "")
    mode = caller.scope.settings_for("", session.settings if session else None).mode
    return StatusLine(mode, session_facts(caller, session) if session else None)


ACTIONS = (Action("status", "Show a session's size, budget and log.", run_status),)
