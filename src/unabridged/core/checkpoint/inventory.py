"""Files, and the names that the agent is likely to want again."""

import posixpath
from collections.abc import Iterator
from functools import cached_property

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Place, Section
from unabridged.core.ledger import position
from unabridged.core.ledger.facts import Named
from unabridged.core.ledger.files import File
from unabridged.core.ledger.names import names_in, rank
from unabridged.core.ledger.quoting import clip, line

_MOST_FILES = 400
_FILES_READ_SHOWN = 12
_OPEN_FILES = 4
_MENTIONS_RANKED = 600
_DECLARATIONS: Place = (99,)
_NAMES_LINE: Place = (100,)
_NOTES = {"deleted": " (deleted)", "reverted": " (restored by git)"}


def _note(file: File) -> str:
    moved = f" (moved from {clip(file.moved_from, 200)})" if file.moved_from else ""
    return _NOTES.get(file.state, moved)


def _more(count: int) -> str:
    return f"[…] Changed files that do not fit here: {count}."


class Inventory:
    def __init__(self, manuscript: Manuscript) -> None:
        self._draft, self._ledger, self._sheet = manuscript, manuscript.ledger, manuscript.sheet
        self._places: dict[str, tuple[Section, Place]] = {}
        """The files that have a line of their own."""

    def _ranked(self, files: list[File]) -> list[File]:
        first = self._draft.focused(files, lambda file: file.path)
        return [*{file.path: file for file in (*first, *files)}.values()]

    def _own_line(self, section: Section, index: int, file: File, share: float) -> bool:
        text = f"{clip(file.path, 200)} m{file.changed or file.touches[-1]}{_note(file)}"
        # A path cannot open a line if it looks like a heading.
        if fits := self._sheet.put(section, (0, index), f"- {text}", share):
            self._places[file.path] = section, (0, index)
        return fits

    def modified(self, own_share: float, share: float) -> None:
        """A line for each of the newest files; the rest by folder, which takes far less room."""
        files = self._ranked(self._ledger.files.newest("modified", "deleted", "reverted"))
        shown = 0
        while shown < len(files):
            if not self._own_line(Section.MODIFIED, shown, files[shown], own_share):
                break
            shown += 1
        folders: dict[str, tuple[int, list[str]]] = {}
        for file in files[shown:_MOST_FILES]:
            self._sheet.put(Section.MODIFIED, (2,), _more(len(files) - shown), share)
            folder, name = posixpath.split(file.path)
            index, names = folders.setdefault(folder, (len(folders), []))
            names.append(f"{clip(name, 100)} m{file.changed}{_NOTES.get(file.state, '')}")
            text = f"- in {clip(folder, 200) or '.'}/: {', '.join(names)}"
            if not self._sheet.put(Section.MODIFIED, (1, index), text, share):
                break
            shown += 1
        if shown == len(files):
            self._sheet.drop(Section.MODIFIED, (2,))
        else:
            self._sheet.put(Section.MODIFIED, (2,), _more(len(files) - shown), share)

    def read(self, share: float) -> None:
        through = self._draft.through
        files = [file for file in self._ledger.files.newest("read") if file.touches[-1] <= through]
        for index, file in enumerate(self._ranked(files)[:_FILES_READ_SHOWN]):
            self._own_line(Section.READ, index, file, share)

    def declarations(self, share: float) -> None:
        """Signatures from the files last worked on, which the agent may call or edit next."""
        homes = self._ledger.files.homes
        groups: dict[str, tuple[int, list[str]]] = {}
        for name in self._wanted_names():
            if (file := homes.get(name)) and file.state != "deleted":
                index, lines = groups.setdefault(file.path, (len(groups), []))
                lines.append(f"`{clip(file.declarations[name], 120)}`")
                text = f"Declared in {clip(file.path, 200)}, as last seen: {'; '.join(lines)}"
                if not self._sheet.put(Section.CONTEXT, (*_DECLARATIONS, index), text, share):
                    return

    def names(self, share: float) -> None:
        """Names that the view would otherwise lack, up to a share of the finished page."""
        sheet, homes = self._sheet, self._ledger.files.homes
        budget = min(sheet.room, sheet.used * share / (1 - share)) - sheet.count("Names in use:")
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
        ledger, manuscript = self._ledger, self._draft
        split = position(ledger.mentions, manuscript.through)
        recent = (name for _, named in ledger.mentions[split:] for name in named.names)
        visible = {*recent, *ledger.files.removed_names}
        now = position(ledger.steps, manuscript.through)
        mentions: list[tuple[int, Named]] = [
            (now - position(ledger.steps, number), named)
            for number, named in ledger.mentions[max(0, split - _MENTIONS_RANKED) : split]
            if not manuscript.is_handed_over(number)
        ]
        newest = zip(reversed(ledger.files.by_path), range(_OPEN_FILES), strict=False)
        open_files = {*(path for path, _ in newest), *manuscript.refetched}
        wanted = {
            *names_in(manuscript.focus),
            *(name.rpartition("/")[2] for name in manuscript.refetched),
        }
        return [name for name in rank(mentions, open_files, wanted) if name not in visible]
