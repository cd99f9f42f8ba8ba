"""forget: a session and its subagents, out of the store and of every copy in the data folder."""

import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from unabridged.actions.action import Action, ActionError, Caller
from unabridged.actions.admin.deleting import APPLY
from unabridged.actions.admin.files import session_folders
from unabridged.actions.admin.holders import holders, reason
from unabridged.core.model.messages import Json
from unabridged.core.text import encodable
from unabridged.store import Store, StoreError
from unabridged.store.records import Listed


def run_forget(caller: Caller, apply: bool) -> Json:
    # The latest session can be another by now than the one that the dry run showed.
    if apply and caller.session_id is None:
        raise ActionError("--apply needs --session ID; without --apply, forget prints the command")
    store = caller.store
    copies = holders(store)
    stored = store.upkeep.listed_sessions()
    known = [*stored, *(session for copy in copies for session in copy.sessions)]
    given = encodable(caller.session_id or "")
    name = _meant(caller, given, known) if given else caller.session().id
    # Run twice, it would otherwise go on to a session whose id starts with the forgotten one.
    if apply and name != given:
        raise ActionError(f"--apply takes a whole id; to erase {name}, give all of that")
    ids = _with_subagents(name, known)
    family = {each for each in known if each.id in ids} | set(map(Listed, ids))
    projects = {each.project for each in family if each.project}
    places = {(each.id, each.mirror_dir) for each in family}
    folders = sorted({path for place in places for path in session_folders(caller, *place)})
    copies = [copy for copy in copies if copy.may_hold(ids, projects)]
    obstacles = {str(copy.path): why for copy in copies if (why := copy.obstacle(ids))}
    forks = {fork for each in ids for fork in store.upkeep.sharing_replies(each)}
    parents = {each.parent for each in family} & {each.id for each in known}
    result = {
        "session": name,
        "applied": apply,
        "messages": sum(caller.store.counts(each)["messages"] for each in ids),
        "subagents": sorted(ids - {name}),
        "folders": list(map(str, folders)),
        "copies": [str(copy.path) for copy in copies if str(copy.path) not in obstacles],
        "remains": {
            "forks": sorted(forks - ids - parents),
            "parent": sorted(parents - ids),
            "files": [f"{path} ({why})" for path, why in obstacles.items()],
        },
    }
    if apply:
        failures = [_failure(folder, partial(shutil.rmtree, folder)) for folder in folders]
        store.upkeep.erase(ids, projects)
        unscrubbed = _failure("the store's files", store.upkeep.scrub)
        failures.append(unscrubbed and f"{unscrubbed}, until `unabridged diagnose --repair`")
        failures += _clean_copies(store, ids, projects)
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


def _clean_copies(store: Store, ids: set[str], projects: set[str]) -> list[str]:
    """They are looked for again, since a backup may have been made in the meantime."""
    return [
        f"{copy.path} ({why})"
        if (why := copy.obstacle(ids))
        else _failure(copy.path, partial(copy.clean, ids, projects))
        for copy in holders(store)
        if copy.may_hold(ids, projects)
    ]


def _failure(place: object, clean: Callable[[], object]) -> str:
    """Empty if all went well. One place that cannot be cleaned must not spare the others."""
    try:
        clean()
    except (OSError, StoreError) as error:
        return f"{place} ({reason(error)})"
    return ""


def render(result: Json) -> str:
    verb, remains = "Forgot" if result["applied"] else "Would forget", result["remains"]
    lines = [
        f"{verb} session {result['session']}: {result['messages']:,} messages in the store, all "
        "that was made from them, and its folder's fingerprint.",
        *(f"  and its subagent {name}" for name in result["subagents"]),
        *(f"  and {folder}" for folder in result["folders"]),
        *(f"  and its copy in {path}" for path in result["copies"]),
        "Its text can remain in:",
        *(f"  fork or handoff {name}" for name in remains["forks"]),
        *(f"  parent {name}" for name in remains["parent"]),
        *(f"  file {path}" for path in remains["files"]),
        "  the host's own saved session, files outside the data folder, and other sessions that "
        "were forked from it or recalled it",
        "If the host goes on with this conversation, the history that it sends is logged again.",
    ]
    if not result["applied"]:
        command = f"unabridged forget --session {shlex.quote(result['session'])} --apply"
        lines.append(f"Nothing was deleted. To do it, run: {command}")
    return "\n".join(lines)


ACTION = Action(
    "forget",
    "Erase a session and its subagents, also from backups. A dry run without --apply, which "
    "needs the session named.",
    run_forget,
    render,
    (APPLY,),
)
