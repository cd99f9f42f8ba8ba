"""Adding a host's saved session to the store in one step, with no turn and no model.

The store may hold part of it already: from an earlier import, or as the proxy saw it. A host does
not always send a message as it saves it, so what the proxy saw is recognized by the replies.
"""

import contextlib
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from unabridged.config.scope import storable
from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.model.cuts import head_length
from unabridged.core.model.identity import identities, is_unique, own_key
from unabridged.core.model.view import Logged
from unabridged.core.settings.table import make_settings
from unabridged.core.text import encodable
from unabridged.dialects import gemini
from unabridged.dialects.requests import NAME_NO_SESSION, summary_name
from unabridged.dialects.titles import as_title, opening_title
from unabridged.dialects.words import is_human_turn
from unabridged.engine.plan.matching import append
from unabridged.engine.saved_requests import FILE_ID, ROUTE, entry_of, id_by_content
from unabridged.engine.stored import read_messages
from unabridged.engine.turn import MOST_TRIES
from unabridged.store import Conflict, Store
from unabridged.store.errors import Contended, OtherMessages
from unabridged.store.events import IMPORTED, BranchEvent, ChargeEvent, RequestEvent
from unabridged.store.log import Changes, Log
from unabridged.store.records import LastTurn, RequestTraits, Session, runs
from unabridged.transcripts import Transcript, TranscriptError, read_transcript


class SavedSession:
    def __init__(self, transcript: Transcript, now: float) -> None:
        self.transcript = transcript
        self.entries = [entry_of(record.message) for record in transcript.records]
        self.messages = [entry.message for entry in self.entries]
        self.keys = [entry.key for entry in self.entries]
        self.identities = identities(self.keys)
        self.replies = [at for at, each in enumerate(self.messages) if each.role == "assistant"]
        # A message with no time of its own has that of the one before.
        time = next((record.time for record in transcript.records if record.time), now)
        self.times = [time := record.time or time for record in transcript.records]

    @cached_property
    def own_id(self) -> str:
        return encodable(self.transcript.session.strip()) or id_by_content(self.transcript)

    def id_in(self, store: Store) -> str:
        """Its own, unless the store has the same conversation under another."""
        known = (name for name in [*self.transcript.later_ids, self.own_id] if store.version(name))
        return next(known, None) or next(self._unnamed_twins(store), self.own_id)

    def _unnamed_twins(self, store: Store) -> Iterator[str]:
        """A session with a host's id that shares these messages is a fork, and no twin."""
        for at in reversed(self.replies):
            has_random_id = any(map(is_unique, self.messages[at].calls))
            if has_random_id:
                holders = store.holding_key(self.keys[at])
            else:
                holders = store.holding(self.identities[at])
            for session, reply in holders:
                if not has_random_id and session.project != self.transcript.folder:
                    continue
                if (reply.relayed and session.host in NAME_NO_SESSION) or (
                    not self.transcript.session and self._goes_on_from(store, session)
                ):
                    yield session.id

    def _goes_on_from(self, store: Store, session: Session) -> bool:
        """Whether that is an earlier state of this file, which names no session."""
        if not session.id.startswith(FILE_ID) or session.tip > len(self.identities):
            return False
        holders = store.holding(self.identities[session.tip - 1])
        return any(each.id == session.id for each, _ in holders)


def stored_id(store: Store, file: Path) -> str:
    """Of the session that a host has saved there. Empty if the file holds none yet."""
    with contextlib.suppress(TranscriptError):
        return SavedSession(read_transcript(file), 0).id_in(store)
    return ""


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


def addresses_in(log: Log, saved: SavedSession) -> list[int]:
    """Of each of the file's messages; 0 where the log lacks it."""
    return _Merge(log, saved, {}).numbers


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
        rows = log.messages.values()
        self._proxy_saw_it = bool(log.session.last_turn.request.caller) or any(
            row.relayed for row in rows
        )
        self._children = {(row.parent, row.key): row.number for row in rows if row.key}
        self._replies: dict[str, list[int]] = defaultdict(list)
        for row in rows:
            if row.role == "assistant":
                self._replies[row.key].append(row.number)
        self._identity_of = {number: identity for identity, number in log.identities.items()}
        self.numbers = self._held()
        """The address of each of the file's messages; 0 where the log lacks it."""
        self.is_unrelated = bool(self._replies) and not any(
            self.numbers[at] for at in saved.replies
        )

    def _held(self) -> list[int]:
        saved, numbers, taken = self._saved, [], set[int]()
        parent: int | None = 0
        last_seen_reply = 0
        seen_keys = self._keys_as_the_proxy_saw_them()
        latest = self._latest_addresses(seen_keys)
        for at, message in enumerate(saved.messages):
            number = self._log.identities.get(saved.identities[at], 0)
            for key in filter(None, dict.fromkeys((saved.keys[at], seen_keys[at]))):
                if not number and parent is not None:
                    number = self._children.get((parent, key), 0)
                if not number and message.role == "assistant":
                    # A random call id is found anywhere, and other replies only in their order.
                    if key == saved.keys[at] and any(map(is_unique, message.calls)):
                        number = self._reply_between(key, 0, self._log.newest, taken)
                    else:
                        number = self._reply_between(key, last_seen_reply, latest[at], taken)
            # What an earlier import added has a later address than its place in the conversation.
            was_imported = number and self._log.messages[number].created == saved.times[at]
            if number and message.role == "assistant" and not was_imported:
                last_seen_reply = number
            if saved.keys[at]:
                parent = number or None
            numbers.append(number)
            taken.add(number)
        return numbers

    def _keys_as_the_proxy_saw_them(self) -> list[str]:
        if self._before.last_turn.request.protocol != "gemini":
            return self._saved.keys
        return [own_key(message) for message in gemini.as_logged(self._saved.messages)]

    def _latest_addresses(self, keys: list[str]) -> list[int]:
        """For each message, the latest that it can have, so that no "Done." takes a later one's.

        A reply's address is sure if the log has it after the same message, and the file has that
        pair only once. What precedes it in the file precedes it in the log.
        """
        rows = self._log.messages
        replies = (row for row in rows.values() if row.role == "assistant" and row.parent)
        logged = {(rows[row.parent].key, row.key): row.number for row in replies}
        keyed = [at for at, key in enumerate(keys) if key]
        pairs = {at: (keys[before], keys[at]) for before, at in pairwise(keyed)}
        counts, latest, bound = Counter(pairs.values()), [], self._log.newest
        for at in reversed(range(len(keys))):
            if (pair := pairs.get(at)) and pair in logged and counts[pair] == 1:
                latest.append(logged[pair])
                bound = logged[pair] - 1
            else:
                latest.append(bound)
        return latest[::-1]

    def _reply_between(self, key: str, after: int, latest: int, taken: set[int]) -> int:
        alike = self._replies.get(key, []) if self._proxy_saw_it else []
        places = range(bisect(alike, after), bisect(alike, latest))
        return next((alike[at] for at in places if alike[at] not in taken), 0)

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
