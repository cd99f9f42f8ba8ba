"""One spelling for each file, however a tool, a shell or a worktree writes its path."""

import re
from dataclasses import replace

from unabridged.core.ledger.facts import Touched

# How Git Bash, Cygwin and WSL write a Windows drive.
_MOUNTED_DRIVE = re.compile(r"(?:/mnt|/cygdrive)?/([A-Za-z])(?=/|$)")
_WINDOWS = re.compile(r"[A-Za-z]:|//")
_MACOS_LINK = re.compile(r"^/private(?=/(?:tmp|var|etc)\b)")
_HOME = re.compile(r"(?:[A-Za-z]:)?/(?:Users|home)/[^/]+|/root(?=/|$)")
_USUAL_WORKTREE = re.compile(r"(.*?)/(?:\.claude/worktrees|\.worktrees)/[^/]+")


def is_windows(path: str) -> bool:
    return bool(_WINDOWS.match(path))


class Spellings:
    def __init__(self, root: str) -> None:
        self._root = root
        self._on_windows = is_windows(root) or root.startswith(("/mnt/c/", "/c/"))
        self._home = home[0] if (home := _HOME.match(root)) else "~"
        self._first_seen: dict[str, str] = {}
        self._worktrees: set[str] = set()
        self.spell(root)
        if inside := _USUAL_WORKTREE.match(root):
            self._worktrees.add(inside[1])

    def _key(self, path: str) -> str:
        """The same for every spelling of a path."""
        if self._on_windows and (drive := _MOUNTED_DRIVE.match(path)):
            path = f"{drive[1]}:{path[drive.end() :]}"
        return path.lower() if is_windows(path) else _MACOS_LINK.sub("", path)

    def spell(self, path: str) -> str:
        """Each folder, and the file, as it was first written."""
        if self._first_seen.get(path) == path:
            return path
        if path.startswith("~/"):
            path = self._home + path[1:]
        names = []
        while (key := self._key(path)) not in self._first_seen and "/" in key.lstrip("/")[1:]:
            path, _, name = path.rpartition("/")
            names.append(name)
        path = self._first_seen.setdefault(key, path)
        for name in reversed(names):
            path = f"{path}/{name}"
            self._first_seen[self._key(path)] = path
        return path

    def add_worktree(self, folder: str) -> None:
        self._worktrees.add(self.spell(folder))

    def _in_root(self, path: str) -> tuple[str, str]:
        """The path that a worktree's file has under the root, and that worktree."""
        folder = path if self._worktrees or "worktrees/" in path else ""
        while (folder := folder.rpartition("/")[0]) and folder != self._root:
            is_usual = "worktrees/" in folder and _USUAL_WORKTREE.fullmatch(folder)
            is_ours = is_usual and (is_usual[1] == self._root or is_usual[1] in self._worktrees)
            if self._root and (is_ours or folder in self._worktrees):
                return self.spell(self._root + path[len(folder) :]), folder
        return path, ""

    def respell(self, fact: Touched) -> Touched:
        source = fact.moved_from and self.spell(fact.moved_from)
        if source and self._key(source) == self._key(fact.path):
            del self._first_seen[self._key(source)]  # The move changes only the name's case.
        path, worktree = self._in_root(self.spell(fact.path))
        if path == fact.path and not source:
            return fact
        return replace(fact, path=path, moved_from=self._in_root(source)[0], worktree=worktree)
