"""forget: a session and its subagents, out of the store and of every copy in the data folder."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.admin.files import APPLY, home_of, session_folders
from unabridged.actions.admin.forget_user import UserForgotten, forget_user
from unabridged.actions.admin.holders import Holder, holders, reason
from unabridged.actions.caller import Caller
from unabridged.actions.results import NOT_IN_JSON, OMIT_NONE, Result
from unabridged.core.model.rules import Rule
from unabridged.core.text import encodable
from unabridged.store import Store, StoreError
from unabridged.store.records import Listed
from unabridged.store.search import Filter


@dataclass(frozen=True)
class Remains:
    """Where the session's text can stay."""

    forks: list[str]
    parent: list[str]
    files: list[str]


@dataclass(frozen=True)
class Quoter:
    """A session that was sent its words, in a briefing or a list of rules."""

    session: str
    file: str | None
    """None in the store itself."""


@dataclass(frozen=True)
class Forgotten(Result):
    session: str
    applied: bool
    messages: int
    subagents: list[str]
    folders: list[str]
    copies: list[str]
    remains: Remains
    rules: list[int]
    """Those that were said in it, and go with it."""
    rules_kept: list[int]
    """Those that hold its words, but were given elsewhere."""
    quoted_in: list[Quoter]
    user: str | None = field(metadata=OMIT_NONE)
    is_shared: bool = field(metadata=NOT_IN_JSON)
    has_store_flag: bool = field(metadata=NOT_IN_JSON)


def run_forget(caller: Caller, apply: bool, all: bool = False) -> Forgotten | UserForgotten:
    if all:
        return forget_user(caller, apply)
    # Since the dry run, another session may have become the latest.
    if apply and caller.session_id is None:
        raise ActionError("--apply needs --session ID; without --apply, forget prints the command")
    store, home = caller.store, home_of(caller)
    copies = holders(home)
    stored = store.upkeep.listed_sessions()
    known = [*stored, *(session for copy in copies for session in copy.sessions)]
    given = encodable(caller.session_id or "")
    name = _meant(caller, given, known) if given else caller.session().id
    # Otherwise a second run would erase a session whose id starts with the forgotten one.
    if apply and name != given:
        raise ActionError(f"--apply takes a whole id; to erase {name}, give all of that")
    ids = _with_subagents(name, known)
    family = {each for each in known if each.id in ids} | set(map(Listed, ids))
    places = {(each.id, each.mirror_dir) for each in family}
    folders = sorted({path for place in places for path in session_folders(caller, *place)})
    rules = _rules(caller, family)
    quoters = [each for each in _quoters(store, copies, name) if each.session not in ids]
    copies = [copy for copy in copies if copy.may_hold(ids)]
    obstacles = {str(copy.path): why for copy in copies if (why := copy.obstacle(ids))}
    forks = {fork for each in ids for fork in store.upkeep.sharing_replies(each)}
    parents = {each.parent for each in family} & {each.id for each in known}
    result = Forgotten(
        session=name,
        applied=apply,
        messages=sum(store.counts(each)["messages"] for each in ids),
        subagents=sorted(ids - {name}),
        folders=list(map(str, folders)),
        copies=[str(copy.path) for copy in copies if str(copy.path) not in obstacles],
        remains=Remains(
            forks=sorted(forks - ids - parents),
            parent=sorted(parents - ids),
            files=[f"{path} ({why})" for path, why in obstacles.items()],
        ),
        rules=[each.number for each in rules if each.session in ids],
        rules_kept=_repeating(store, name, [each for each in rules if each.session not in ids]),
        quoted_in=quoters,
        user=caller.scope.user or None,
        is_shared=store.is_shared,
        has_store_flag=caller.store_url is not None,
    )
    if apply:
        failures = [_failure(folder, partial(shutil.rmtree, folder)) for folder in folders]
        store.upkeep.erase(ids)
        store.upkeep.note_forgotten(ids)
        unscrubbed = _failure("the store's files", store.upkeep.scrub)
        failures.append(unscrubbed and f"{unscrubbed}, until `unabridged diagnose --repair`")
        failures += _clean_copies(home, ids)
        if any(failures):
            left = "; ".join(filter(None, failures))
            raise ActionError(f"session {name} is forgotten, but its text may remain in {left}")
    return result


def _meant(caller: Caller, given: str, known: Sequence[Listed]) -> str:
    """A session counts while any copy holds it, or a subagent of it."""
    if any(given in (each.id, each.parent) for each in known):
        return given
    started = [each for each in known if each.id.startswith(given) and not caller.in_host]
    ids = {each.id for each in started}
    tops = {each.id for each in started if each.parent not in ids}
    if len(tops) > 1:
        raise ActionError(f"several sessions start with {given!r}: {', '.join(sorted(tops)[:5])}")
    return tops.pop() if tops else caller.session().id


def _with_subagents(name: str, known: Sequence[Listed]) -> set[str]:
    children = defaultdict(set)
    for session in known:
        children[session.parent].add(session.id)
    found, waiting = set(), [name]
    while waiting:
        found.add(parent := waiting.pop())
        waiting += children[parent] - found
    return found


def _rules(caller: Caller, family: set[Listed]) -> list[Rule]:
    folders = {each.project for each in family}
    projects = sorted({*folders, *map(caller.scope.project_of, folders)})
    return [rule for project in projects for rule in caller.store.rules.of(project)]


def _repeating(store: Store, name: str, rules: Sequence[Rule]) -> list[int]:
    said = store.search.newest_first(Filter([name], "user")) if rules else ()
    found = {rule.number for each in said for rule in rules if rule.words.encode() in each.text}
    return sorted(found)


def _quoters(store: Store, copies: Sequence[Holder], name: str) -> Iterator[Quoter]:
    """Whatever is quoted from another session carries its address."""
    addresses = f" {name}:m", f"({name}:m", f"({name}): "
    yield from (Quoter(each, None) for each in sorted(store.upkeep.adding_text(addresses)))
    for copy in copies:
        # One that cannot be read is named for that reason.
        with suppress(OSError, StoreError):
            yield from (Quoter(e, str(copy.path)) for e in sorted(copy.adding_text(addresses)))


def _clean_copies(home: Path, ids: set[str]) -> list[str]:
    """They are looked for again, since a backup may have been made in the meantime."""
    return [
        f"{copy.path} ({why})"
        if (why := copy.obstacle(ids))
        else _failure(copy.path, partial(copy.clean, ids))
        for copy in holders(home)
        if copy.may_hold(ids)
    ]


def _failure(place: object, clean: Callable[[], object]) -> str:
    """Empty if all went well. One place that cannot be cleaned must not spare the others."""
    try:
        clean()
    except (OSError, StoreError) as error:
        return f"{place} ({reason(error)})"
    return ""


ACTION = Action(
    "forget",
    "Erase a session and its subagents, also from backups. A dry run without --apply, which "
    "needs the session's whole id.",
    run_forget,
    parameters=(
        APPLY,
        Parameter("all", "With --user: erase all of that user's data.", bool, False),
    ),
)
