"""One session's log in memory, without the messages' text, and a batch of changes to it.

A `Log` is a snapshot. Threads share it with no lock, so nothing alters one: `after` makes the next.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, fields

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.events import Event
from unabridged.store.records import (
    BodyRow,
    Content,
    MessageRow,
    ModelFact,
    Proposal,
    Session,
)

BodySource = Content | Callable[[], Content] | str
"""A body's content; or what makes it, so that a large request is not all copied at once; or the id
of a session that has it at the same address."""


@dataclass
class Changes:
    session: Session
    identities: dict[str, int] = field(default_factory=dict)
    messages: list[MessageRow] = field(default_factory=list)
    confirmed: list[int] = field(default_factory=list)
    """Provisional replies that the host has now sent back."""
    bodies: dict[BodyRow, BodySource] = field(default_factory=dict)
    patches: list[tuple[int, Patch]] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    settled: list[int] = field(default_factory=list)
    """The proposals that were committed or refused."""
    model_facts: list[ModelFact] = field(default_factory=list)

    def add(self, later: "Changes") -> None:
        self.session = later.session
        for each in fields(self)[1:]:
            ours, more = getattr(self, each.name), getattr(later, each.name)
            if isinstance(ours, dict):
                ours.update(more)
            else:
                ours.extend(more)


@dataclass(frozen=True)
class Log:
    session: Session
    identities: dict[str, int] = field(default_factory=dict)
    messages: dict[int, MessageRow] = field(default_factory=dict)
    bodies: dict[int, tuple[BodyRow, ...]] = field(default_factory=dict)
    patches: dict[tuple[int, str], Patch] = field(default_factory=dict)
    revisions: list[Revision] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    proposals: dict[int, Proposal] = field(default_factory=dict)
    annotations: list[Annotation] = field(default_factory=list)

    def after(self, changes: Changes) -> "Log":
        """The log once it has these changes. The two share whatever stays the same."""
        messages = {n: self.messages[n]._replace(provisional=False) for n in changes.confirmed}
        messages |= {row.number: row for row in changes.messages}
        bodies: dict[int, tuple[BodyRow, ...]] = {}
        for body in changes.bodies:
            earlier = bodies.get(body.message) or self.bodies.get(body.message, ())
            bodies[body.message] = (*earlier[: body.variant - 1], body)
        patches = {(number, patch.binds): patch for number, patch in changes.patches}
        return Log(
            changes.session,
            self.identities | changes.identities if changes.identities else self.identities,
            self.messages | messages if messages else self.messages,
            self.bodies | bodies if bodies else self.bodies,
            self.patches | patches if patches else self.patches,
            self.revisions + changes.revisions,
            self.summaries + changes.summaries,
            {id: each for id, each in self.proposals.items() if id not in changes.settled},
            self.annotations + changes.annotations,
        )

    @property
    def newest(self) -> int:
        return next(reversed(self.messages), 0)

    @property
    def next_summary(self) -> int:
        return self.summaries[-1].number + 1 if self.summaries else 1

    def revision(self, number: int) -> Revision | None:
        return next((each for each in reversed(self.revisions) if each.number == number), None)

    def body(self, number: int) -> BodyRow:
        """What a bare address means: the first variant, or the run that the live branch saw."""
        variant = self.session.reruns.get(number, (1,))[-1]
        return self.bodies[number][variant - 1]

    def is_other_run(self, number: int, variant: int) -> bool:
        """Whether it is the result of a run that was regenerated."""
        return variant in self.session.reruns.get(number, ())[:-1]

    def live_runs(self) -> dict[int, int]:
        """The variant that the live branch saw at each address that has had more than one run."""
        return {number: variants[-1] for number, variants in self.session.reruns.items()}

    def current_revisions(self) -> list[Revision]:
        """Without those that tell of another run of a call than the live branch saw."""
        if not self.session.reruns:
            return self.revisions
        branch = set(self.branch(self.session.tip))
        return [
            each
            for each in self.revisions
            if self._saw_live_runs(each.variants, self.identities[each.tip], branch)
        ]

    def _saw_live_runs(self, saw: Mapping[int, int], last: int, branch: Container[int]) -> bool:
        return all(
            saw.get(number, 1) == variants[-1]
            for number, variants in self.session.reruns.items()
            if number <= last and number in branch
        )

    def branch(self, tip: int) -> list[int]:
        """The addresses from the root to `tip`, through every epoch, with their asides."""
        chain = {0}
        while tip:
            chain.add(tip)
            tip = self.messages[tip].parent
        return [
            number
            for number, row in self.messages.items()
            if number in chain or (not row.key and row.parent in chain)
        ]

    def live_branch(self) -> list[int]:
        """The branch of the latest request, without asides that it has ceased to hold."""
        sent = set(self.session.last_turn.numbers)
        return [
            number
            for number in self.branch(self.session.tip)
            if (row := self.messages[number]).key or number in sent or row.parent not in sent
        ]

    def open_annotations(self) -> list[Annotation]:
        """Those that belong in the view of the live branch."""
        shown = [each for each in self.annotations if each.is_shown]
        branch = set(self.branch(self.session.tip)) if shown else ()
        return [each for each in shown if each.anchor in branch]

    def handovers_on(self, branch: Iterable[int]) -> list[Summary]:
        """In the order of their spans."""
        held = set(branch)
        found = (each for each in self.summaries if each.is_handover and each.last in held)
        current = (each for each in found if self._saw_live_runs(each.variants, each.last, held))
        return sorted(current, key=lambda each: each.last)

    def summaries_on(self, branch: list[int]) -> list[Summary]:
        """After an undo a span can be cut at another place. The later leaf then wins."""
        held = set(branch)
        found: list[Summary] = []
        reach = 0
        for summary in self.summaries:
            if summary.last not in held or summary.is_handover:
                continue
            if not self._saw_live_runs(summary.variants, summary.last, held):
                continue
            if not summary.children and summary.first <= reach:
                found = [each for each in found if each.last < summary.first]
            found.append(summary)
            reach = max(reach, summary.last)
        return found
