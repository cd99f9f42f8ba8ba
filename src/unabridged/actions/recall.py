"""grep, describe and expand."""

import time
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import inf

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import FLATTEN, OMIT_NONE, Result
from unabridged.core.model.messages import Json
from unabridged.recall.addresses import Address, parse_address
from unabridged.recall.dates import period
from unabridged.recall.describe import describe, describe_view
from unabridged.recall.descriptions import Description, ViewDescription
from unabridged.recall.expand import Lines, lines_of, original, page_of
from unabridged.recall.grep import Hits, grep
from unabridged.recall.reach import projects_of, same_project
from unabridged.recall.touches import WantedFile
from unabridged.store.log import Log
from unabridged.store.records import Session
from unabridged.store.search import Filter

SCOPE = Parameter("scope", "Where to look.", str, "session", choices=("session", "project", "all"))
MOST_HITS = 1000
MOST_COUNTED = 50


@dataclass(frozen=True)
class Searched(Result):
    found: Hits = field(metadata=FLATTEN)
    narrowed: str | None = field(default=None, metadata=OMIT_NONE)
    """Why fewer sessions were searched than were asked for."""
    in_project: int | None = field(default=None, metadata=OMIT_NONE)
    """With no full hit here: how many better ones the project has, up to `MOST_COUNTED`."""


@dataclass(frozen=True)
class Source:
    session: str
    foreign: bool
    """Whether that is another session than the caller's."""


@dataclass(frozen=True)
class Described(Result):
    description: ViewDescription | Description = field(metadata=FLATTEN)
    source: Source | None = field(default=None, metadata=FLATTEN)


@dataclass(frozen=True)
class Expanded(Result):
    address: str
    source: Source = field(metadata=FLATTEN)
    text: str
    page: int = 1
    pages: int = 1
    raw: bool = False
    wire: list[Json] | None = field(default=None, metadata=OMIT_NONE)
    """With `raw`, the messages as they were sent."""
    lines: Lines | None = field(default=None, metadata=OMIT_NONE)

    @property
    def exact_text(self) -> str | None:
        return self.text if self.raw else None


def run_grep(
    caller: Caller,
    query: str | None,
    *,
    regex: bool,
    literal: bool,
    role: str | None,
    tool: str | None,
    scope: str,
    limit: int,
    since: str | None = None,
    until: str | None = None,
    file: str | None = None,
) -> Searched:
    if query is None and file is None:
        raise ActionError("query is missing: give keywords or a sentence, or else a file")
    if caller.confined and scope != "session":
        raise ActionError(caller.restriction())
    if regex and literal:
        raise ActionError("a query is a regex or literal, not both")
    if not 1 <= limit <= MOST_HITS:
        raise ActionError(f"limit takes a number from 1 to {MOST_HITS}")
    readable = cache(caller.readable)
    if has_home(caller, scope):
        home = caller.session()
        sessions = [home] if scope == "session" else readable()
        if scope == "project":
            sessions = same_project(home, sessions, caller.scope)
        names, home_id = [each.id for each in sessions], home.id
    else:
        names, home_id = [each.id for each in readable()], ""
    where = Filter(names, role or "", tool or "", *_between(since, until))
    search = partial(
        grep,
        caller.store,
        query,
        how="regex" if regex else "literal" if literal else "words",
        home=home_id,
        mask=lambda session, text: caller.shown(text, foreign=session != home_id),
        file=None if file is None else WantedFile(file, caller.folder.as_posix()),
    )
    found = search(where, limit=limit)
    if found.hits and not (caller.is_remote_host and scope == "session"):
        found = _with_projects(caller, found, readable())
    if scope == "session" and all(hit.partial for hit in found.hits) and not caller.confined:
        others = [
            each.id for each in same_project(home, readable(), caller.scope) if each.id != home_id
        ]
        elsewhere = search(
            replace(where, sessions=others), limit=MOST_COUNTED, takes_partial=not found.hits
        )
        return Searched(found, in_project=len(elsewhere.hits))
    return Searched(found, narrowed=caller.restriction() if scope == "all" else None)


def has_home(caller: Caller, scope: str) -> bool:
    """Whether the search starts from a session. Only one of all projects can do without."""
    if caller.session_id is not None or caller.in_project():
        return True
    if scope == "all":
        return False
    if caller.store.sessions():
        raise ActionError(f"no session in {caller.folder}; --scope all searches every project")
    raise ActionError(
        "no session is stored yet; `unabridged import --all` brings in your hosts' own"
    )


def _with_projects(caller: Caller, found: Hits, sessions: list[Session]) -> Hits:
    """Only all the sessions together tell which project a folder that is gone belonged to."""
    projects = projects_of(sessions, caller.scope)
    hits = [
        replace(hit, project=projects.get(hit.session, hit.project)) if hit.project else hit
        for hit in found.hits
    ]
    return replace(found, hits=hits)


def _between(since: str | None, until: str | None) -> tuple[float, float]:
    now = time.time()
    start = -inf if since is None else period("since", since, now)[0]
    end = inf if until is None else period("until", until, now)[1]
    if start > end:
        raise ActionError(f"since {since} is later than until {until}")
    return start, end


def run_describe(caller: Caller, address: str | None) -> Described:
    if address is None:
        return Described(describe_view(caller.store, caller.log(), caller.shown))
    parsed = parse_address(address)
    log = caller.log(parsed.session)
    source = _source(caller, parsed, log)
    mask = partial(caller.shown, foreign=source.foreign)
    return Described(describe(caller.store, log, parsed, mask), source)


def run_expand(
    caller: Caller, address: str, *, page: int, lines: str | None = None, raw: bool = False
) -> Expanded:
    parsed = parse_address(address)
    log = caller.log(parsed.session)
    source = _source(caller, parsed, log)
    text, wire = original(caller.store, log, parsed)
    if not raw:
        text = caller.shown(text, foreign=source.foreign)
    text, taken = (text, None) if lines is None else lines_of(text, lines)
    if raw:
        return Expanded(address.strip(), source, text, raw=True, wire=wire, lines=taken)
    text, pages = page_of(text, page)
    return Expanded(address.strip(), source, text, page, pages, lines=taken)


def _source(caller: Caller, address: Address, log: Log) -> Source:
    foreign = bool(address.session) and log.session.id != caller.session_id
    return Source(log.session.id, foreign)


ACTIONS = (
    Action(
        "grep",
        "Search every message of the session, including those that have left the view.",
        run_grep,
        parameters=(
            Parameter("query", "Keywords or a sentence.", positional=True),
            Parameter("regex", "The query is an RE2 pattern.", bool, False),
            Parameter("literal", "The query is exact text; case counts.", bool, False),
            Parameter("role", "Only this role.", choices=("user", "assistant", "tool", "system")),
            Parameter("tool", "Only calls and results of this tool."),
            SCOPE,
            Parameter("since", "From when: 7d, yesterday or a date."),
            Parameter("until", "Up to when."),
            Parameter("file", "Only messages that changed or read this file."),
            Parameter("limit", "The most hits.", int, 20),
        ),
        is_tool=True,
        read_only=True,
    ),
    Action(
        "describe",
        "Outline a summary (s3), messages (m41, m41-m58) or, with no address, the current view.",
        run_describe,
        parameters=(Parameter("address", "What to outline.", positional=True),),
        is_tool=True,
        read_only=True,
    ),
    Action(
        "expand",
        "Fetch the original text of a message (m41), a range (m41-m58) or a summary (s3).",
        run_expand,
        parameters=(
            Parameter("address", "What to fetch.", positional=True, required=True),
            Parameter("lines", "Only these lines, such as 40-60."),
            Parameter("page", "Which page of a long text.", int, 1),
            Parameter(
                "raw", "The exact text, whole, with nothing added.", bool, False, for_model=False
            ),
        ),
        is_tool=True,
        read_only=True,
    ),
)
