"""gc. Without --apply, it only says what it would do."""

import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Caller, Parameter
from unabridged.actions.admin.export import write_export
from unabridged.actions.admin.files import APPLY, EXPORTS, dated_file, session_folders
from unabridged.actions.results import Result
from unabridged.config import folder_name
from unabridged.store import Store, StoreError
from unabridged.store.records import Session

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@dataclass(frozen=True)
class Retired:
    id: str
    updated: float
    messages: int
    export: str | None


@dataclass(frozen=True)
class Spared:
    id: str
    reason: str


@dataclass(frozen=True)
class Collected(Result):
    applied: bool
    sessions: list[Retired]
    kept: list[Spared]
    folders: list[str]


class _Kept(Exception):
    """Why gc leaves an old session in the store."""


def _remove(folders: Iterable[Path]) -> None:
    for folder in folders:
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise ActionError(f"cannot remove {folder}: {error.strerror or error}") from None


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
    from unabridged.actions.proxies import settings_in_a_proxy

    store, now = caller.store, time.time()
    cutoff, sessions = now - _seconds(older_than), store.sessions()
    old = [caller.named(session)] if session else [s for s in sessions if s.updated < cutoff]
    leased = {*store.upkeep.leased(now), caller.session_id}
    live = [each.id for each in old if each.id in leased or settings_in_a_proxy(each.id)]
    retired, kept = [], [Spared(name, "it is in use") for name in live]
    stored = {folder_name(each.id) for each in sessions}
    strays = (folder for folder in session_folders(caller) if folder.name not in stored)
    folders = {folder for folder in strays if not session and _last_change(folder) < cutoff}
    for idle in (each for each in old if each.id not in live):
        messages = store.counts(idle.id)["messages"]
        try:
            export = _retire(store, idle) if apply else None
        except _Kept as reason:
            kept.append(Spared(idle.id, str(reason)))
            continue
        retired.append(Retired(idle.id, idle.updated, messages, export))
        folders |= session_folders(caller, idle.id, idle.last_turn.settings.get("mirror_dir"))
    if apply:
        _remove(sorted(folders))
        if retired:
            _scrub(store)
    return Collected(apply, retired, kept, list(map(str, sorted(folders))))


def _retire(store: Store, session: Session) -> str:
    """Deletes it once its export has been read back, and returns that file."""
    from unabridged.actions.admin.export_file import parse_export
    from unabridged.transcripts import TranscriptError

    target = dated_file(EXPORTS, folder_name(session.id), ".jsonl")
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
)
