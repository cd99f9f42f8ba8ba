"""gc. Without --apply, it only says what it would do."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.admin.export import write_export
from unabridged.actions.admin.files import (
    APPLY,
    EXPORTS,
    dated_file,
    home_of,
    remove_folders,
    session_folders,
)
from unabridged.actions.caller import Caller
from unabridged.actions.results import NOT_IN_JSON, OMIT_NONE, Result
from unabridged.actions.users import everyone
from unabridged.config import folder_name
from unabridged.config.scope import LOCAL_USER
from unabridged.store import Store, StoreError
from unabridged.store.records import Session

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@dataclass(frozen=True)
class Retired:
    id: str
    updated: float
    messages: int
    export: str | None
    user: str | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class Spared:
    id: str
    reason: str
    user: str | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class Collected(Result):
    applied: bool
    sessions: list[Retired]
    kept: list[Spared]
    folders: list[str]
    is_shared: bool = field(metadata=NOT_IN_JSON)


class _Kept(Exception):
    """Why gc leaves an old session in the store."""


def _scrub(store: Store) -> None:
    try:
        store.upkeep.scrub()
    except StoreError as error:
        raise ActionError(
            f"deleted, but the text is still in the store's files ({error}); "
            "`unabridged diagnose --repair` clears it"
        ) from None


def _seconds(age: str) -> float:
    spelled = r"(\d{1,9}(?:\.\d+)?) ?(s|m|h|d|w|(?:second|minute|hour|day|week)s?)"
    if not (match := re.fullmatch(spelled, age.strip().lower())):
        raise ActionError(f"--older-than takes an age such as 30d, 12h or 2w, not {age!r}")
    return float(match[1]) * _UNITS[match[2][0]]


def run_gc(caller: Caller, older_than: str, apply: bool, session: str | None = None) -> Collected:
    cutoff = time.time() - _seconds(older_than)
    owners = [caller] if session else list(everyone(caller))
    folders = _strays(caller, owners, cutoff) if caller.is_local and not session else set()
    retired, kept = [], []
    for owner in owners:
        user, store = owner.scope.user or None, owner.store
        old = [each for each in store.sessions() if each.updated < cutoff]
        for idle in [owner.named(session)] if session else old:
            messages = store.counts(idle.id)["messages"]
            try:
                _check_unused(owner, idle.id)
                export = _retire(owner, idle) if apply else None
            except _Kept as reason:
                kept.append(Spared(idle.id, str(reason), user))
                continue
            retired.append(Retired(idle.id, idle.updated, messages, export, user))
            folders |= session_folders(owner, idle.id, idle.last_turn.settings.get("mirror_dir"))
    if apply:
        remove_folders(sorted(folders))
        users = {each.user or LOCAL_USER for each in retired}
        for owner in (each for each in owners if each.scope.user in users):
            _scrub(owner.store)
    return Collected(apply, retired, kept, list(map(str, sorted(folders))), caller.store.is_shared)


def _strays(caller: Caller, owners: Iterable[Caller], cutoff: float) -> set[Path]:
    """The old folders of no stored session."""
    stored = {folder_name(s.id, each.scope.user) for each in owners for s in each.store.sessions()}
    strays = (folder for folder in session_folders(caller) if folder.name not in stored)
    return {folder for folder in strays if _last_change(folder) < cutoff}


def _check_unused(caller: Caller, name: str) -> None:
    from unabridged.actions.proxies import settings_in_a_proxy

    is_leased = name in caller.store.upkeep.leased(time.time())
    if is_leased or (caller.is_local and (name == caller.session_id or settings_in_a_proxy(name))):
        raise _Kept("it is in use")


def _retire(caller: Caller, session: Session) -> str:
    """Deletes it once its export has been read back, and returns that file."""
    from unabridged.actions.admin.export_file import parse_export
    from unabridged.transcripts import TranscriptError

    store = caller.store
    target = dated_file(home_of(caller) / EXPORTS, folder_name(session.id), ".jsonl")
    write_export(store, session.id, target)
    try:
        parse_export(target.read_text())
    except TranscriptError:
        target.unlink()
        raise _Kept("its export could not be imported; see `unabridged diagnose`") from None
    if not store.upkeep.delete_unless_changed(session):
        target.unlink()
        raise _Kept("it is in use")
    return str(target)


def _last_change(folder: Path) -> float:
    return max(path.lstat().st_mtime for path in (folder, *folder.iterdir()))


ACTION = Action(
    "gc",
    "Export old sessions, then delete them. A dry run without --apply.",
    run_gc,
    parameters=(
        Parameter("older_than", "How long unused, such as 30d, 12h or 2w.", str, "30d"),
        Parameter("session", "Only this one, whatever its age."),
        APPLY,
    ),
    on_session=False,
    covers_users=True,
)
