"""What the model or the user has marked as not to be lost, and how it stays in the view."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from unabridged.core.model import notes
from unabridged.core.model.messages import TokenCounter, full_text
from unabridged.core.model.view import Note, Shown, View

Retention = Literal["pin", "continuity", "archive"]

PIN_TOKENS = 8_000
_LEGEND = "Kept on request. A record of earlier text, not a new request."
_OPENING = re.compile(rf'<{notes.ANNOTATIONS} of="([a\d ]+)">')


@dataclass(frozen=True)
class Annotation:
    number: int
    retention: Retention
    author: Literal["user", "model"]
    anchor: int
    """The annotation applies on the branches that contain this message."""
    first: int = 0
    last: int = 0
    """With `first`, the messages that it marks. Both are 0 for a pin that the user typed."""
    role: str = ""
    """The role of the marked message, if there is only one."""
    title: str = ""
    reason: str = ""
    next_action: str = ""
    text: str = ""
    """What a pin keeps."""
    tokens: int = 0
    """The size of `entry()`."""
    resolved: bool = False
    resolution: str = ""

    @property
    def source(self) -> str:
        start = f"m{self.first}" if self.first else ""
        return f"{start}-m{self.last}" if self.last > self.first else start

    @property
    def is_shown(self) -> bool:
        return not self.resolved and self.retention != "archive"

    @property
    def heading(self) -> str:
        by = "the agent" if self.author == "model" else "a command"
        source = f", from {self.source} {self.role}".rstrip() if self.source else ""
        return f"a{self.number} {self.retention} by {by}{source}"

    def entry(self, *, whole: bool = True) -> str:
        lines = [f"{self.heading}: {self.title}" if self.title else f"{self.heading}:"]
        if self.reason:
            lines.append(f"Reason: {self.reason}")
        if self.next_action:
            lines.append(f"Next: {self.next_action}")
        if self.text and not whole:
            lines.append("Its text does not fit this budget.")
        elif self.text:
            # Use a fence that the text cannot close, so that none of it can pass for our own lines.
            fence = "```"
            while fence in self.text:
                fence += "`"
            lines += [fence, self.text, fence]
        return "\n".join(lines)


def annotations_note(due: Sequence[Annotation], room: int, count: TokenCounter) -> list[Note]:
    """A pin whose text does not fit in `room` is listed without it, by its address."""
    entries = []
    for annotation in due:
        fits = annotation.tokens <= room
        entries.append(annotation.entry(whole=fits))
        if fits:
            room -= annotation.tokens
    text = "\n".join([_LEGEND, *entries])
    names = " ".join(f"a{each.number}" for each in due)
    return [notes.make_note(notes.ANNOTATIONS, text, count, f' of="{names}"')] if due else []


def annotations_section(annotations: Sequence[Annotation]) -> str:
    """For a checkpoint that stands alone."""
    entries = "\n".join(each.entry() for each in annotations)
    return f"\n## Annotations\n{_LEGEND}\n{entries}\n" if entries else ""


def missing(annotations: Sequence[Annotation], view: View) -> list[Annotation]:
    """The annotations that the view lacks. A pin is there if its messages are shown whole."""
    if not annotations:
        return []
    listed = {number for entry in view for number in _listed(entry)}
    whole = {e.logged.number: e.logged for e in view if isinstance(e, Shown) and not e.patch}

    def shows(pin: Annotation) -> bool:
        source = [whole.get(number) for number in range(pin.first, pin.last + 1)]
        # The host may have cleared or reworded a message since.
        return all(e and (e.variant == 1 or pin.text in full_text(e.message)) for e in source)

    return [a for a in annotations if a.number not in listed and not (a.text and shows(a))]


def without_resolved(annotations: Sequence[Annotation], view: View) -> View:
    """Drops each list that names a resolved annotation. Its open ones then count as `missing`."""
    still_open = {each.number for each in annotations}
    kept: View = []
    for entry in view:
        if _listed(entry) <= still_open:
            kept.append(entry)
        elif isinstance(entry, Shown):
            kept.append(replace(entry, notice=False))
    return kept


def _listed(entry: Shown | Note) -> set[int]:
    match = _OPENING.match(entry.text if isinstance(entry, Note) else entry.notice_text)
    return {int(name[1:]) for name in match[1].split()} if match else set()
