"""sessions, status, budget, on and off."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.actions.hosts import Hosts, HostState, host_states
from unabridged.actions.results import FLATTEN, Result
from unabridged.actions.summaries import permission_for
from unabridged.core.settings.table import read_setting
from unabridged.recall.reach import projects_of
from unabridged.store.events import ErrorEvent, ModelCallEvent, NoticeEvent, RequestEvent
from unabridged.store.records import Session
from unabridged.summarize.spending import handover_route, stored_billing

_SHORT_ID = 8


@dataclass(frozen=True)
class SessionFacts:
    id: str
    title: str
    parent: str | None
    host: str | None
    project: str
    model: str
    created: float
    updated: float
    tokens: int
    estimated: bool
    """Whether the provider has yet to confirm `tokens`."""
    budget: int
    revision: int
    messages: int
    revisions: int
    summaries: int
    patches: int
    proposals: int


@dataclass(frozen=True)
class ListedSession(SessionFacts):
    short_id: str
    """The start of its id, which names no other session."""
    project_root: str
    """The folder that names its project. `project` is the one that its host worked in."""


@dataclass(frozen=True)
class SessionList(Result):
    sessions: list[ListedSession]
    elsewhere: int
    """How many more there are in other projects."""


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


@dataclass(frozen=True)
class StatusLine(Result):
    mode: str
    session: SessionFacts | None
    """None before its first request."""


@dataclass(frozen=True)
class Budget(Result):
    session: str
    budget: int | None
    """None once it has gone back to the configured one."""


@dataclass(frozen=True)
class Switched(Result):
    session: str
    mode: str


def _facts(caller: Caller, session: Session) -> SessionFacts:
    turn = session.last_turn
    return SessionFacts(
        id=session.id,
        title=session.title,
        parent=session.parent or None,
        host=session.host or None,
        project=session.project,
        model=turn.model,
        created=session.created,
        updated=session.updated,
        tokens=turn.reported or turn.tokens,
        estimated=not turn.reported,
        budget=turn.budget,
        revision=turn.revision,
        **caller.store.counts(session.id),
    )


def run_sessions(caller: Caller, *, all: bool) -> SessionList:
    everywhere = caller.store.sessions()
    near = set() if all else {each.id for each in (*caller.in_project(), *caller.of_project())}
    names, projects = short_ids(everywhere), projects_of(everywhere, caller.scope)
    listed = [
        ListedSession(
            **vars(_facts(caller, each)), short_id=names[each.id], project_root=projects[each.id]
        )
        for each in everywhere
        if each.id in near or not near
    ]
    return SessionList(listed, elsewhere=len(everywhere) - len(listed))


def short_ids(sessions: Sequence[Session]) -> dict[str, str]:
    """A prefix that a session shares only with its own subagents names that session."""
    ordered, names = sorted(sessions, key=lambda each: each.id), {}
    for at, session in enumerate(ordered):
        later = (ordered[n] for n in range(at + 1, len(ordered)))
        rivals = [*ordered[max(at - 1, 0) : at]]
        rivals += islice((each for each in later if not _is_named_after(each, session)), 1)
        shared = max((_shared_start(session.id, each.id) for each in rivals), default=0)
        length = max(shared + 1, _SHORT_ID)
        names[session.id] = session.id if len(session.id) <= 2 * _SHORT_ID else session.id[:length]
        if session.parent in names and session.id.startswith(f"{session.parent}."):
            # Its id is its parent's and then its own, and each part is cut.
            start = len(session.parent)
            own = session.id[start : max(length, start + 1 + _SHORT_ID)]
            names[session.id] = names[session.parent] + own
    return names


def _shared_start(first: str, second: str) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _is_named_after(session: Session, parent: Session) -> bool:
    return session.parent == parent.id and session.id.startswith(parent.id)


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
        session=_facts(caller, session),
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
    )


def status_line(caller: Caller) -> StatusLine:
    session = caller.store.session(caller.session_id or "")
    mode = caller.scope.settings_for("", session.settings if session else None).mode
    return StatusLine(mode, _facts(caller, session) if session else None)


def run_budget(caller: Caller, value: str | None) -> Budget:
    session = caller.session()
    if value == "default":
        caller.store.set_setting(session.id, "budget", None)
        return Budget(session.id, None)
    if value:
        read_setting("budget", value)
        caller.store.set_setting(session.id, "budget", value)
    return Budget(session.id, session.limits({"budget": value} if value else None).budget)


def _switch(caller: Caller, mode: str) -> Switched:
    session = caller.session()
    caller.store.set_setting(session.id, "mode", mode)
    return Switched(session.id, mode)


def run_on(caller: Caller) -> Switched:
    """In the mode that the session last ran in, if that was one that keeps a budget."""
    requests = caller.store.events(caller.session().id, RequestEvent)
    modes = [each.mode for each in requests if each.mode in ("auto", "mirror", "manual")]
    return _switch(caller, modes[-1] if modes else "auto")


ACTIONS = (
    Action(
        "sessions",
        "List the sessions of this project, the latest first.",
        run_sessions,
        parameters=(Parameter("all", "List the sessions of every project.", bool, False),),
        on_session=False,
    ),
    Action("status", "Show a session's size, budget and log.", run_status),
    Action(
        "budget",
        "Show a session's budget, or set it: 64k, 50%, window or default.",
        run_budget,
        parameters=(Parameter("value", "The new budget.", positional=True),),
    ),
    Action("on", "Keep a session inside its budget again.", run_on),
    Action(
        "off",
        "Send a session's whole history, and stop logging it.",
        lambda caller: _switch(caller, "off"),
    ),
)
