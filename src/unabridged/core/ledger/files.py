"""The files that a session touched, under one spelling each."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

from unabridged.core.ledger.facts import FileAction, Touched

_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")
_SCRATCH = re.compile(
    r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev/shm)/|.*/(?:AppData/Local|Windows)/Temp/",
    re.IGNORECASE,
)
# Limits that bound the work: a path costs its length times its depth, and moving a folder touches
# every known file.
_LONGEST_PATH = 1024
_DEEPEST_PATH = 64
_FOLDERS_FOLLOWED_PER_MESSAGE = 50


def is_absolute(path: str) -> bool:
    return bool(_ABSOLUTE.match(path))


def resolve(folder: str, path: str) -> str:
    """Nothing for a path that is longer or deeper than a project's files are."""
    # The cache must not hold more than it takes to tell that one is too long.
    return _resolve(folder[: 2 * _LONGEST_PATH], path[: 2 * _LONGEST_PATH])


@lru_cache(maxsize=1024)
def _resolve(folder: str, path: str) -> str:
    path = path.replace("\\", "/").removeprefix("//?/")
    folder = "" if is_absolute(path) else folder
    if len(folder) + len(path) > _LONGEST_PATH:
        return ""
    path = posixpath.normpath(posixpath.join(folder, path))
    return path if path.count("/") <= _DEEPEST_PATH else ""


def relative(root: str, path: str) -> str:
    """Paths outside the root stay absolute."""
    return path.removeprefix(root + "/") if root else path


def is_in_project(root: str, path: str) -> bool:
    """For a path as `relative` gives it. With no root, only a temporary file is surely outside."""
    return not (is_absolute(path) if root else _SCRATCH.match(path))


@dataclass(slots=True)
class File:
    path: str
    state: FileAction = "read"
    changed: int = 0
    """The address of the last change, or 0."""
    touches: list[int] = field(default_factory=list)
    moved_from: str = ""
    worktree: str = ""
    """The checkout in which it last changed, unless that is the root."""
    declarations: dict[str, str] = field(default_factory=dict)
    """The line that declared each name, when last seen."""


class Files:
    def __init__(self) -> None:
        self.by_path: dict[str, File] = {}
        """The most recently touched comes last."""
        self.changes: list[tuple[int, str]] = []
        self.homes: dict[str, File] = {}
        """The file in which each name was last seen declared."""
        self.removed_names: set[str] = set()
        self._folders: set[str] = set()
        self._folders_followed: Counter[int] = Counter()

    def add(self, number: int, fact: Touched) -> None:
        if fact.path in self._folders and fact.action == "modified":
            # A file went into this folder. Only a move says which.
            name = posixpath.basename(fact.moved_from)
            if not name:
                return
            if posixpath.splitext(name)[1]:
                fact = replace(fact, path=f"{fact.path}/{name}")
        if fact.moved_from:
            self._move(number, fact.moved_from, fact.path, fact.worktree)
        elif fact.action == "deleted":
            for path in self._under(number, fact.path) or [fact.path]:
                self._touch(number, path, "deleted", fact.worktree)
            return
        else:
            self._touch(number, fact.path, fact.action, fact.worktree)
        if file := self.by_path.get(fact.path):
            for name in fact.removed:
                file.declarations.pop(name, None)
                if self.homes.setdefault(name, file) is file:
                    del self.homes[name]
                    self.removed_names.add(name)
            for name, line in fact.declared:
                self.homes[name], file.declarations[name] = file, line
                self.removed_names.discard(name)

    def newest(self, *states: FileAction) -> list[File]:
        files = [file for file in reversed(self.by_path.values()) if file.state in states]
        return sorted(files, key=lambda file: -file.changed)

    def _under(self, number: int, path: str) -> list[str]:
        followed = self._folders_followed
        if path not in self._folders or followed[number] == _FOLDERS_FOLLOWED_PER_MESSAGE:
            return [path]
        followed[number] += 1
        return [known for known in self.by_path if known.startswith(path + "/")]

    def _move(self, number: int, source: str, target: str, worktree: str) -> None:
        for old in self._under(number, source) or [source]:
            file = self.by_path.pop(old, File(old))
            if file.state == "deleted" and old != source:
                self.by_path[old] = file
                continue
            file.path, file.moved_from = target + old[len(source) :], old
            if resolve("", file.path):
                self.by_path[file.path] = file
                self._touch(number, file.path, "modified", worktree)

    def _touch(self, number: int, path: str, action: FileAction, worktree: str) -> None:
        file = self.by_path[path] = self.by_path.pop(path, File(path))
        file.touches.append(number)
        folder = path
        while (folder := folder.rpartition("/")[0]) and folder not in self._folders:
            self._folders.add(folder)
        # A folder that was deleted is there again once a file in it is.
        folder = path if action != "deleted" else ""
        while folder := folder.rpartition("/")[0]:
            if folder in self.by_path and self.by_path[folder].state == "deleted":
                del self.by_path[folder]
        if action != "read":
            file.state, file.changed, file.worktree = action, number, worktree
            self.changes.append((number, path))
        elif file.state == "deleted" and file.worktree == worktree:
            file.state = "modified"
