"""Adding a host's saved session to the store in one step, with no turn and no model."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from unabridged.config.scope import storable
from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.model.cuts import head_length
from unabridged.core.model.identity import identities
from unabridged.core.model.view import Logged
from unabridged.core.settings.table import make_settings
from unabridged.core.text import encodable
from unabridged.dialects.requests import NAME_NO_SESSION, summary_name
from unabridged.dialects.titles import as_title, opening_title
from unabridged.dialects.words import is_human_turn
from unabridged.engine.plan.matching import append
from unabridged.engine.saved.addresses import addresses_in, came_by_proxy
from unabridged.engine.saved.requests import ROUTE
from unabridged.engine.saved.session import SavedSession
from unabridged.engine.stored import read_messages
from unabridged.engine.turn import MOST_TRIES
from unabridged.store import Conflict, Store
from unabridged.store.errors import Contended, OtherMessages
from unabridged.store.events import IMPORTED, BranchEvent, ChargeEvent, RequestEvent
from unabridged.store.log import Changes, Log
from unabridged.store.records import LastTurn, RequestTraits, Session, runs


def add_saved(
    store: Store, saved: SavedSession, name: str, values: Mapping[str, str], *, is_hosts_own: bool
) -> int:
    """Returns how many messages are new. `values` are the user's settings.

    Raises `OtherMessages` if the session has replies and none of them is in the file, unless the
    file `is_hosts_own`, whose id is beyond doubt.
    """
    transcript, folder = saved.transcript, encodable(saved.transcript.folder)
    new = Session(name, transcript.parent, transcript.host, folder, folder, min(saved.times))
    for _ in range(MOST_TRIES):
        log = store.log(name) or Log(new)
        merge = _Merge(log, saved, values)
        changes = merge.changes()
        is_doubtful = changes.messages and merge.is_unrelated and not is_hosts_own
        if is_doubtful and not _ends_the_only_reply(store, log, saved):
            raise OtherMessages
        changes.events += _new_charges(store, saved, name)
        with contextlib.suppress(Conflict):
            if changes.messages or changes.events or changes.session != log.session:
                store.commit(log.session.version, changes)
            return len(changes.messages)
    raise Contended


def _ends_the_only_reply(store: Store, log: Log, saved: SavedSession) -> bool:
    """Whether the log is of this file, read while the host was writing its first reply."""
    held = [log.body(row.number) for row in log.messages.values() if row.role == "assistant"]
    if len(held) != 1 or not saved.replies:
        return False
    [begun], whole = read_messages(store, log.session.id, held), saved.messages[saved.replies[0]]
    return (
        log.session.created == min(saved.times)
        and whole.text.startswith(begun.text)
        and [call.id for call in begun.calls]
        == [call.id for call in whole.calls][: len(begun.calls)]
    )


def _new_charges(store: Store, saved: SavedSession, name: str) -> list[ChargeEvent]:
    held, model = set(store.events(name, ChargeEvent)), saved.transcript.model
    charges = (
        ChargeEvent(each.reply, each.model or model, each.usage, time=each.time or saved.times[-1])
        for each in saved.transcript.charges
    )
    return [each for each in charges if each.bounded() not in held]


class _Merge:
    def __init__(self, log: Log, saved: SavedSession, values: Mapping[str, str]) -> None:
        self._before, self._log, self._saved = log.session, log, saved
        self._values, self._settings = values, make_settings(values)
        self._conditions = Conditions(window=self._settings.window or None)
        self._budget = make_limits(self._settings, self._conditions).budget
        self._proxy_saw_it = came_by_proxy(log)
        self._identity_of = {number: identity for identity, number in log.identities.items()}
        self.numbers = addresses_in(log, saved)
        """The address of each of the file's messages; 0 where the log lacks it."""
        has_replies = any(row.role == "assistant" for row in log.messages.values())
        self.is_unrelated = has_replies and not any(self.numbers[at] for at in saved.replies)

    def _gaps(self) -> Iterator[range]:
        """The stretches to add."""
        saved, start = self._saved, None
        for at, number in enumerate([*self.numbers, -1]):
            is_aside = at < len(saved.keys) and not saved.keys[at]
            # The proxy has its own asides, so none of the file's opens a gap there.
            if start is None and not number and not (is_aside and self._proxy_saw_it):
                start = at
            elif start is not None and number:
                roles = {message.role for message in saved.messages[start:at]}
                # Between two replies that the proxy saw, it has what was really sent.
                if "assistant" in roles or not self._proxy_saw_it:
                    yield range(start, at)
                start = None

    def changes(self) -> Changes:
        changes, saved = Changes(self._before), self._saved
        for gap in list(self._gaps()):
            changes.add(self._added(gap))
        session = replace(
            self._before,
            title=as_title(saved.transcript.title)
            or self._before.title
            or opening_title(saved.messages),
            traces=tuple(dict.fromkeys([*self._before.traces, *saved.transcript.traces])),
        )
        if saved.transcript.compactions and saved.transcript.host in NAME_NO_SESSION:
            named = summary_name(saved.transcript.compactions[-1].summary)
            session = replace(session, host_summary=named)
        if changes.messages:
            session = replace(session, updated=max(session.updated, *saved.times))
            if branch := encodable(saved.transcript.branch):
                changes.events.append(BranchEvent(branch))
            last = next((n for n in reversed(self.numbers) if n and self._log.messages[n].key), 0)
            if not self._proxy_saw_it:
                session = replace(session, tip=last, last_turn=self._last_turn())
            elif self._is_later(last):
                session = replace(session, tip=last)
        changes.session = session
        return changes

    def _is_later(self, last: int) -> bool:
        """Whether the host went on without the proxy."""
        continues = self._before.tip in self._log.branch(last)
        return continues or self._saved.times[-1] > self._before.updated

    def _added(self, gap: range) -> Changes:
        saved, keys = self._saved, self._saved.keys[gap.start : gap.stop]
        step = self._step_before(gap.start)
        # The chain goes on from the log's, which is the one that a resumed host would continue.
        after = self._identity_of.get(step[-1].number, "") if step else ""
        new = [
            Logged(at, saved.messages[at], identity, key)
            for at, key, identity in zip(gap, keys, identities(keys, after=after), strict=True)
        ]
        changes, history, _ = append(
            self._log, [*step, *new], saved.entries, ROUTE.format.name, 0, start=len(step)
        )
        for logged in history[len(step) :]:
            self.numbers[logged.position] = logged.number
        changes.messages = [
            row._replace(created=saved.times[at])
            for at, row in zip(gap, changes.messages, strict=True)
        ]
        self._log = self._log.after(changes)
        changes.events = list(self._requests(gap))
        return changes

    def _step_before(self, end: int) -> list[Logged]:
        """The held messages that lead up to a position, from the last reply on."""
        saved, step = self._saved, []
        for at in reversed(range(end)):
            if number := self.numbers[at]:
                step.append(Logged(at, saved.messages[at], "", saved.keys[at], number))
                if saved.messages[at].role == "assistant":
                    break
        return step[::-1]

    def _requests(self, gap: range) -> Iterator[RequestEvent]:
        saved = self._saved
        for at in gap:
            if at and self.numbers[at - 1] and (usage := saved.transcript.records[at].usage):
                yield RequestEvent(
                    message=self.numbers[at - 1],
                    model=saved.transcript.records[at].model or saved.transcript.model,
                    revision=0,
                    budget=self._budget,
                    tokens=usage.input,
                    host_tokens=usage.input,
                    usage=usage,
                    human_turn=is_human_turn(saved.messages[at - 1]),
                    mode=IMPORTED,
                    time=saved.times[at],
                )

    def _last_turn(self) -> LastTurn:
        """As if the whole file had been a request, so that commands can work on the session."""
        saved = self._saved
        sizes = [self._log.body(number).tokens for number in self.numbers]
        head = range(head_length(saved.messages))
        fixed = sum(sizes[at] for at in head if saved.messages[at].role == "system")
        conditions = replace(self._conditions, fixed=fixed)
        return LastTurn(
            model=saved.transcript.model,
            time=saved.times[-1],
            path=runs(self.numbers),
            request=RequestTraits(ROUTE.format.name),
            settings=storable(self._values),
            conditions=conditions,
            budget=make_limits(self._settings, conditions).budget,
            tokens=sum(sizes),
            host_tokens=sum(sizes),
        )
