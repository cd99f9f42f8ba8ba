"""The files of the data folder that hold sessions, besides the store, known by their content."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from unabridged.actions.admin.export import MARKDOWN_TITLE
from unabridged.actions.admin.files import EXPORTS
from unabridged.config import (
    dumps_folder,
    folder_name,
    launches_folder,
    mirrors_folder,
)
from unabridged.config.places import gateway_folder
from unabridged.core.settings.table import Settings
from unabridged.store import StoreError, storage_at
from unabridged.store.codec import in_json
from unabridged.store.files import BACKUPS, PARTIAL
from unabridged.store.records import Listed

_SESSION_ROW = re.compile(rb'\{.{0,40}"row": ?"session"')
_ADDED_ROW = re.compile(rb'\{.{0,40}"row": ?"(?:patch|revision)"')
_OPENING_BYTES = 2**16


@dataclass(frozen=True)
class Holder:
    path: Path
    kind: Literal["database", "export", "partial", "unreadable"]
    sessions: list[Listed] = field(default_factory=list)
    has_fingerprints: bool = False
    problem: str = ""
    """Why it is unreadable."""

    def may_hold(self, ids: Collection[str]) -> bool:
        return (
            self.kind in ("partial", "unreadable")
            or any(each.id in ids for each in self.sessions)
            or self.has_fingerprints
        )

    def obstacle(self, ids: Collection[str]) -> str:
        """Why the sessions cannot be taken out of it, as far as that shows without trying."""
        if self.kind == "export" and any(each.id not in ids for each in self.sessions):
            return "it holds the export of another session too"
        # What is left of one of gc's exports still has the name that gc gave it.
        if self.path.name.startswith(tuple(f"{folder_name(each)}-" for each in ids)):
            return ""
        return self.problem

    def adding_text(self, texts: Sequence[str]) -> set[str]:
        """Its sessions whose patches or revisions hold any of these."""
        if self.kind == "database":
            with storage_at(self.path.parent).open_copy(self.path) as copy:
                return copy.adding_text(texts) if copy else set()
        if self.kind == "export":
            sought = [in_json(text).encode() for text in texts]
            with self.path.open("rb") as file:
                if any(text in row for row in filter(_ADDED_ROW.match, file) for text in sought):
                    return {each.id for each in self.sessions}
        return set()

    def clean(self, ids: Collection[str]) -> None:
        """A database keeps its other sessions. Any other file is deleted."""
        if self.kind != "database":
            self.path.unlink(missing_ok=True)
            return
        with storage_at(self.path.parent).open_copy(self.path) as copy:
            if copy:
                copy.erase(ids)
                copy.scrub()


def holders(home: Path) -> list[Holder]:
    """Those in a store's folder. Another user's store is no copy of it."""
    found: list[Holder | None] = []
    for path in _files(home, found):
        try:
            if path.exists():
                found.append(_examine(path, home))
        except (OSError, StoreError) as error:
            found.append(_unreadable(path, error))
    return [each for each in found if each]


def reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _unreadable(path: Path, error: Exception) -> Holder:
    return Holder(path, "unreadable", problem=reason(error))


def _files(home: Path, unreadable: list[Holder | None]) -> Iterator[Path]:
    """A link leads out of the data folder, and is followed only in place of a folder of ours."""

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            unreadable.append(_unreadable(Path(error.filename), error))

    without_copies = {
        launches_folder(),
        mirrors_folder(Settings()),
        dumps_folder("").parent,
        gateway_folder(),
    }
    storage = storage_at(home)

    def may_hold_copies(path: Path) -> bool:
        return path not in without_copies and not storage.is_off_limits(path)

    for root in (home, *filter(Path.is_symlink, (home / BACKUPS, home / EXPORTS))):
        for folder, folders, names in os.walk(root, onerror=note):
            folders[:] = sorted(each for each in folders if may_hold_copies(Path(folder, each)))
            paths = (Path(folder, name) for name in sorted(names))
            yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _examine(path: Path, home: Path) -> Holder | None:
    if path.name.removesuffix("-journal").endswith(PARTIAL):
        return Holder(path, "partial")
    if (storage := storage_at(home)).is_off_limits(path):
        return None
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if storage.is_database(opening):
        with storage.open_copy(path) as copy:
            if copy:
                return Holder(path, "database", copy.listed_sessions(), copy.has_fingerprints())
        return None
    if sessions := _exported(path, opening.decode("utf-8-sig", "replace")):
        return Holder(path, "export", sessions)
    # It lies where copies do, so it may be one that was packed or damaged.
    where = path.relative_to(home).parts[0]
    is_among_copies = where in (BACKUPS, EXPORTS) or path.name.startswith(storage.name)
    if is_among_copies and opening and not path.name.startswith("."):
        return Holder(path, "unreadable", problem="it is no store or export that can be read")
    return None


def _exported(path: Path, opening: str) -> list[Listed]:
    from unabridged.transcripts import is_our_export

    if opening.startswith(MARKDOWN_TITLE):
        return [Listed(name) for name in re.findall("(?m)^Session (.*?)\r?$", opening)[:1]]
    if not is_our_export(opening):
        return []
    try:
        with path.open("rb") as file:
            rows = [json.loads(line) for line in file if _SESSION_ROW.match(line)]
        return [Listed(str(row["id"]), str(row["parent"]), str(row["project"])) for row in rows]
    except (ValueError, KeyError, RecursionError):
        return []
