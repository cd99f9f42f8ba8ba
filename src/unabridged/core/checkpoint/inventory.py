"""Files, and the names that the agent is likely to want again."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Place, Section
from unabridged.core.ledger import position
from unabridged.core.ledger.facts import Named
from unabridged.core.ledger.files import File
from unabridged.core.ledger.names import names_in, projects_own, rank
from unabridged.core.ledger.quoting import clip, line

_MOST_FILES = 400
_FILES_READ_SHOWN = 12
_OPEN_FILES = 4
_MENTIONS_RANKED = 600
_OTHER_FILES: Place = (1,)
_DECLARATIONS: Place = (99,)
_NAMES_LINE: Place = (100,)
_NOTES = {"deleted": " (deleted)", "reverted": " (restored by git)"}


def _note(file: File) -> str:
    moved = f" (moved from {clip(file.moved_from, 200)})" if file.moved_from else ""
    worktree = f" (in worktree {clip(file.worktree, 200)})" if file.worktree else ""
    return _NOTES.get(file.state, moved) + worktree


def _by_folder(files: list[File]) -> list[str]:
    folders: dict[str, list[str]] = {}
    for file in files:
        folder, name = posixpath.split(file.path)
        entry = f"{clip(name, 100)} m{file.changed}{_note(file)}"
        folders.setdefault(clip(folder, 200) or ".", []).append(entry)
    return [f"- in {folder}/: {', '.join(names)}" for folder, names in folders.items()]


def _by_name(names: list[str], total: int) -> list[str]:
    lines = [f"- also: {' '.join(names)}"] if names else []
    if total > len(names):
        lines.append(f"[…] Changed files that do not fit here: {total - len(names)}.")
    return lines


class Inventory:
    def __init__(self, manuscript: Manuscript) -> None:
        self._manuscript = manuscript
        self._ledger, self._sheet = manuscript.ledger, manuscript.sheet
        self._places: dict[str, tuple[Section, Place]] = {}
        """The files that have a line of their own."""

    def _ranked(self, files: list[File]) -> list[File]:
        first = self._manuscript.focused(files, lambda file: file.path)
        return [*{file.path: file for file in (*first, *files)}.values()]

    def _own_line(self, section: Section, index: int, file: File, share: float) -> bool:
        text = f"{clip(file.path, 200)} m{file.changed or file.touches[-1]}{_note(file)}"
        # A path cannot open a line if it looks like a heading.
        if fits := self._sheet.put(section, (0, index), f"- {text}", share):
            self._places[file.path] = section, (0, index)
        return fits

    def modified(self, own_share: float, share: float) -> bool:
        """A line for each of the newest files, and the rest by folder. Returns whether that fits.

        If not, the rest go by name alone, first those that took the most work.
        """
        files = self._ranked(self._ledger.files.newest("modified", "deleted", "reverted"))
        self._sheet.drop(Section.MODIFIED, _OTHER_FILES)
        shown = 0
        while shown < len(files):
            if not self._own_line(Section.MODIFIED, shown, files[shown], own_share):
                break
            shown += 1
        rest = files[shown:]
        if len(rest) <= _MOST_FILES and self._put_rest(_by_folder(rest), share):
            return True
        worked = sorted(rest, key=lambda file: -self._work[file.path])[:_MOST_FILES]
        names = [clip(posixpath.basename(f.path), 100) + _NOTES.get(f.state, "") for f in worked]
        count = len(names)
        while count >= 0 and not self._put_rest(_by_name(names[:count], len(rest)), share):
            count -= 1 + count // 10
        return False

    def _put_rest(self, lines: list[str], share: float) -> bool:
        return not lines or self._sheet.put(Section.MODIFIED, _OTHER_FILES, "\n".join(lines), share)

    @cached_property
    def _work(self) -> dict[str, float]:
        """Each message that changed files counts once, shared among them."""
        changes = self._ledger.files.changes
        sizes, work = Counter(number for number, _ in changes), defaultdict[str, float](float)
        for number, path in changes:
            work[path] += 1 / sizes[number]
        return work

    def read(self, share: float) -> None:
        through = self._manuscript.through
        files = [file for file in self._ledger.files.newest("read") if file.touches[-1] <= through]
        for index, file in enumerate(self._ranked(files)[:_FILES_READ_SHOWN]):
            self._own_line(Section.READ, index, file, share)

    def names(self, share: float) -> None:
        """Signatures and names that the view would lack, up to a share of the finished page."""
        sheet, start = self._sheet, self._sheet.used
        tokens = int(min(sheet.room, start * share / (1 - share)))
        sheet.reserved = sheet.room - tokens // 6
        self._declarations()
        sheet.reserved = sheet.allowance - start - tokens
        self._lists()

    def _declarations(self) -> None:
        """From the files last worked on, which the agent may call or edit next."""
        homes = self._ledger.files.homes
        groups: dict[str, tuple[int, list[str]]] = {}
        for name in self._wanted_names():
            if (file := homes.get(name)) and file.state != "deleted":
                index, lines = groups.setdefault(file.path, (len(groups), []))
                lines.append(f"`{clip(file.declarations[name], 120)}`")
                text = f"Declared in {clip(file.path, 200)}, as last seen: {'; '.join(lines)}"
                if not self._sheet.put(Section.CONTEXT, (*_DECLARATIONS, index), text):
                    return

    def _lists(self) -> None:
        sheet, homes = self._sheet, self._ledger.files.homes
        budget = sheet.room - sheet.count("Names in use:")
        groups: dict[tuple[Section, Place], list[str]] = {}
        for name in self._wanted_names():
            budget -= sheet.count(f" {name}")
            home = homes.get(name)
            where = self._places.get(home.path if home else "", (Section.CONTEXT, _NAMES_LINE))
            if where not in groups:
                budget -= 1
            if budget < 0:
                break
            groups.setdefault(where, []).append(name)
        for (section, place), names in groups.items():
            opening = sheet.get(section, place) or "Names in use"
            while names and not sheet.put(section, place, f"{opening}: {line(' '.join(names))}"):
                names.pop()

    def _wanted_names(self) -> Iterator[str]:
        shown = set(names_in(self._sheet.text()))
        return (name for name in self._ranked_names if name not in shown)

    @cached_property
    def _ranked_names(self) -> list[str]:
        ledger, manuscript = self._ledger, self._manuscript
        split = position(ledger.mentions, manuscript.through)
        above = [row for row in ledger.mentions[:20] if row[0] in manuscript.head]
        visible = {name for _, named in (*above, *ledger.mentions[split:]) for name in named.names}
        now = position(ledger.steps, manuscript.through)
        mentions: list[tuple[int, Named]] = [
            (now - position(ledger.steps, number), named)
            for number, named in ledger.mentions[max(0, split - _MENTIONS_RANKED) : split]
        ]
        open_files = {*islice(reversed(ledger.files.by_path), _OPEN_FILES), *manuscript.refetched}
        refetched = (path.rpartition("/")[2] for path in manuscript.refetched)
        wanted = {*names_in(manuscript.focus), *refetched}
        own = projects_own((named for _, named in mentions), ledger.files.homes) | wanted
        own -= visible | ledger.files.removed_names
        return [name for name in rank(mentions, open_files, wanted) if name in own]
