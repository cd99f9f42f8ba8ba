"""Revisions, patches, and the view that they make of a request.

A recipe holds addresses and stored text, nothing else. Kept messages come from the request, so
the same request and revision give the same view in any process and any later release.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from unabridged.core.model.messages import Media, Message

Author = Literal["engine", "user", "model"]
RevisionKind = Literal["cut", "withhold", "edit", "undo", "reset", "switch off", "system section"]


@dataclass(frozen=True)
class Patch:
    binds: str
    """The content hash of the body that it shortens."""
    texts: Mapping[int, str]
    """New text by part. An empty one removes the part."""
    saves: int


def notice_patch(text: str, tokens: int) -> Patch:
    """Text that follows a message. It binds to no body, and so stays when the host rewords one."""
    return Patch("", {0: text}, -tokens)


STALE = -1
"""As `made_under`: the reply was written under a system prompt that we have since changed."""


@dataclass(frozen=True, slots=True)
class Logged:
    """A message of a request, with what the log knows of it."""

    position: int
    message: Message
    identity: str
    key: str
    number: int = 0
    """Zero while the log does not hold it."""
    variant: int = 1
    tokens: int = 0
    bound_tokens: int = 0
    """The share of `tokens` that is bound thinking."""
    made_under: int = 0
    """The revision that shaped the view when the model wrote it."""
    patch: Patch | None = None
    notice: Patch | None = None
    keeps_thinking: bool = False
    """Whether its provider wants its thinking back whatever a revision says."""
    binds_thinking: bool = False
    """Whether its provider has refused signed thinking, all of which then counts as bound."""

    @property
    def is_aside(self) -> bool:
        """A system message or a bare reminder: hosts add and reword these, so they have no key."""
        return not self.key

    @property
    def address(self) -> str:
        return message_address(self.number, self.variant)


def message_address(number: int, variant: int = 1, live_variant: int = 1) -> str:
    return f"m{number}" if variant == live_variant else f"m{number}.{variant}"


@dataclass(frozen=True)
class Note:
    """Text that is no message of the host's. It is sent at the end of the user's turn before it."""

    text: str
    tokens: int


@dataclass(frozen=True)
class Keep:
    number: int
    patch: Patch | None = None
    thinking: bool = True
    notice: bool = True


Recipe = tuple[Keep | Note, ...]


@dataclass(frozen=True)
class Revision:
    number: int
    tip: str
    """The identity of the last message at its commit. It applies to requests that hold it."""
    recipe: Recipe
    author: Author
    kind: RevisionKind
    reason: str
    """Why it was made, in words for the user."""
    through: int = 0
    """The last message that its checkpoint stands in for."""
    base: int = 0
    """The revision that an undo goes back to."""
    newest: int = 0
    """The newest address at its commit."""
    tokens_before: int = 0
    tokens_after: int = 0
    variants: dict[int, int] = field(default_factory=dict)
    """For each tool result whose call was run again, the variant that it was made with."""

    @property
    def restores(self) -> bool:
        return self.kind in ("undo", "reset")


@dataclass(slots=True)
class Shown:
    logged: Logged
    patch: Patch | None = None
    thinking: bool = True
    """False when its bound thinking is left out."""
    notice: bool = True

    def patched(self, texts: Mapping[int, str], saves: int) -> "Shown":
        """With these parts replaced as well, which saves so many more tokens."""
        old = self.patch or Patch(self.logged.message.content_hash, {}, 0)
        return replace(self, patch=Patch(old.binds, {**old.texts, **texts}, old.saves + saves))

    @property
    def notice_text(self) -> str:
        return self.logged.notice.texts[0] if self.logged.notice and self.notice else ""

    @property
    def has_briefing(self) -> bool:
        return "</project-briefing>" in self.notice_text

    @property
    def tokens(self) -> int:
        saved = self.patch.saves if self.patch else 0
        saved += self.logged.notice.saves if self.logged.notice and self.notice else 0
        has_thinking = self.thinking or self.logged.keeps_thinking
        return self.logged.tokens - saved - (0 if has_thinking else self.logged.bound_tokens)

    @property
    def changed(self) -> bool:
        return self.patch is not None or self.loses_thinking or bool(self.notice_text)

    @property
    def loses_thinking(self) -> bool:
        if self.thinking or self.logged.keeps_thinking:
            return False
        if self.logged.binds_thinking:
            return self.logged.message.has_signed_thinking
        return self.logged.message.has_bound_thinking

    @property
    def media_bytes(self) -> int:
        removed = self.patch.texts if self.patch else ()
        return sum(
            len(part.source)
            for index, part in enumerate(self.logged.message.parts)
            if isinstance(part, Media) and index not in removed
        )


View = list[Shown | Note]


def view_tokens(view: Sequence[Shown | Note]) -> int:
    return sum(entry.tokens for entry in view)


def active_revision(history: Sequence[Logged], revisions: Sequence[Revision]) -> Revision | None:
    """The newest revision made on this branch."""
    if not revisions:
        return None
    # As a rule it is the newest of all, which is found without a pass over the whole history.
    if _end_of(history, revisions[-1]):
        return revisions[-1]
    held = {logged.identity for logged in history}
    return next((revision for revision in reversed(revisions) if revision.tip in held), None)


def _end_of(history: Sequence[Logged], revision: Revision) -> int:
    """The position after the revision's tip; zero if the history does not hold the tip."""
    ends = (each.position + 1 for each in reversed(history) if each.identity == revision.tip)
    return next(ends, 0)


def make_view(history: Sequence[Logged], revision: Revision | None) -> View:
    """The revision's recipe, then the later messages with their patches."""
    view: View = []
    later = history
    if revision:
        end = _end_of(history, revision)
        while end < len(history) and not history[end].key:
            end += 1
        view = follow(revision.recipe, history[:end])
        later = history[end:]
    return view + as_first_sent(later, revision.number if revision else 0)


def as_first_sent(later: Sequence[Logged], revision: int) -> View:
    """Messages that came after a revision, as its view holds them."""
    return [
        Shown(logged, logged.patch, not logged.number or logged.made_under == revision)
        for logged in later
    ]


def follow(recipe: Recipe, history: Sequence[Logged]) -> View:
    """The view that a recipe makes of the messages up to its revision."""
    kept = {step.number for step in recipe if isinstance(step, Keep)}
    by_number = {logged.number: logged for logged in history if logged.number in kept}
    # An aside that the recipe does not name, perhaps because the host added it later, goes
    # wherever its parent goes.
    followers: dict[int, list[Shown]] = {}
    for aside in [each for each in history if not each.key and each.number not in kept]:
        before = range(aside.position - 1, -1, -1)
        parent = next((history[at].number for at in before if history[at].key), None)
        if parent is None or parent in kept or not aside.number:
            leader = next((history[at].number for at in before if history[at].number in kept), 0)
            followers.setdefault(leader, []).append(Shown(aside, aside.patch))
    view: View = [*followers.get(0, ())]
    for step in recipe:
        if isinstance(step, Note):
            view.append(step)
        elif found := by_number.get(step.number):
            binds = step.patch and step.patch.binds == found.message.content_hash
            thinking = step.thinking and found.made_under != STALE
            view.append(Shown(found, step.patch if binds else None, thinking, step.notice))
            view += followers.get(step.number, ())
    return view


def make_recipe(view: View) -> Recipe:
    return tuple(
        entry
        if isinstance(entry, Note)
        else Keep(entry.logged.number, entry.patch, entry.thinking, entry.notice)
        for entry in view
    )
