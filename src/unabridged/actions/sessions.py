"""sessions: the list of them, each under a short id."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from unabridged.actions.action import Action, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import NOT_IN_JSON, Result
from unabridged.recall.reach import projects_of
from unabridged.store.records import Session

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
    is_widened: bool = field(default=False, metadata=NOT_IN_JSON)
    """Whether all are listed because this project has none."""


def session_facts(caller: Caller, session: Session) -> SessionFacts:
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
        tokens=turn.best_count,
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
            **vars(session_facts(caller, each)),
            short_id=names[each.id],
            project_root=projects[each.id],
        )
        for each in everywhere
        if each.id in near or not near
    ]
    return SessionList(
        listed, elsewhere=len(everywhere) - len(listed), is_widened=not (all or near)
    )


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


ACTIONS = (
    Action(
        "sessions",
        "List the sessions of this project, the latest first.",
        run_sessions,
        parameters=(Parameter("all", "List the sessions of every project.", bool, False),),
        on_session=False,
    ),
)
