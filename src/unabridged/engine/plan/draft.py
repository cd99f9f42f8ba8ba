"""A plan in the making: the session as it would be, and the changes that would make it so."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any

from unabridged.core.budget.policy import Limits, make_limits
from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import Message
from unabridged.core.model.view import (
    Logged,
    Patch,
    Revision,
    View,
    active_revision,
    make_view,
    view_tokens,
)
from unabridged.engine.plan.checkpoints import held_messages
from unabridged.engine.plan.inputs import Effect, Inputs, MessagesNeeded, Tell
from unabridged.store.events import Event, NoticeEvent
from unabridged.store.log import Changes
from unabridged.store.records import BodyRow, LastTurn, Session


class Draft:
    def __init__(self, inputs: Inputs, now: float, *, is_preview: bool = False) -> None:
        self.inputs, self.settings, self.now = inputs, inputs.settings, now
        self.is_preview = is_preview
        self.previous_turn = inputs.log.session.last_turn
        self.log = inputs.log
        self.changes = Changes(inputs.log.session)
        self.effects: list[Effect] = []
        self.history: list[Logged] = []
        """The request's messages with their addresses."""
        self.unsent: list[int] = []
        """The positions of those that the model has not seen, and that can take a patch."""
        self.new_replies: list[Logged] = []
        """Those that the host sends for the first time."""
        self.for_the_model = list(inputs.log.session.told.untold)
        """What it is to be told."""
        self.has_revised = False
        self.update_session(updated=now)

    @property
    def session(self) -> Session:
        return self.log.session

    @property
    def this_turn(self) -> LastTurn:
        """What will be stored as the last turn. It is `previous_turn` until `measure_request`."""
        return self.session.last_turn

    @property
    def limits(self) -> Limits:
        return make_limits(self.settings, self.this_turn.conditions)

    @cached_property
    def active(self) -> Revision | None:
        return active_revision(self.history, self.log.current_revisions())

    @cached_property
    def view(self) -> View:
        return make_view(self.history, self.active)

    @cached_property
    def _view_tokens(self) -> int:
        return view_tokens(self.view)

    @property
    def provider_tokens(self) -> int:
        """The size of the view as the provider will count it. Other sizes here are by our count."""
        conditions = self.this_turn.conditions
        return round((conditions.overhead + self._view_tokens) * conditions.factor)

    def add(self, changes: Changes) -> None:
        self.changes.add(changes)
        self.log = self.log.after(changes)
        if changes.revisions or changes.patches:
            for outdated in ("active", "view", "_view_tokens"):
                vars(self).pop(outdated, None)

    def update_session(self, **fields: Any) -> None:
        self.changes.session = replace(self.session, **fields)
        self.log = replace(self.log, session=self.changes.session)

    def update_told(self, **fields: Any) -> None:
        self.update_session(told=replace(self.session.told, **fields))

    def attach(self, patches: Mapping[int, Patch]) -> None:
        """By position. A patch shortens its message, or follows it as a notice."""
        for at, patch in patches.items():
            logged = self.history[at]
            self.history[at] = (
                replace(logged, patch=patch) if patch.binds else replace(logged, notice=patch)
            )
        if patches:
            stored = [(self.history[at].number, patch) for at, patch in patches.items()]
            self.add(Changes(self.session, patches=stored))

    def record(self, event: Event) -> None:
        self.changes.events.append(event)

    def tell_user(self, text: str, *, keep: bool = True) -> None:
        """What is kept shows in `status` too."""
        self.effects.append(Tell(text))
        if keep:
            self.record(NoticeEvent(text))

    def trace(self, text: str) -> None:
        self.effects.append(Tell(text, logging.DEBUG))

    def measure_view(self) -> None:
        revision = self.active.number if self.active else 0
        last_turn = replace(self.this_turn, revision=revision, tokens=self.provider_tokens)
        self.update_session(last_turn=last_turn)

    def ledger(self) -> AbstractContextManager[Ledger]:
        """Raises `MessagesNeeded` if it has yet to read messages that the request lacks."""
        held, loaded = held_messages(self.history), self.inputs.originals

        def fetch(bodies: Sequence[BodyRow]) -> list[Message]:
            found = {body: held(body) or loaded.get(body) for body in bodies}
            if lacking := [body for body, message in found.items() if not message]:
                raise MessagesNeeded(lacking)
            return [message for message in found.values() if message]

        return self.inputs.ledger_cache.ledger(self.log, fetch)
