"""A saved session as the log would hold it, and the id that it has there."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from unabridged.core.model.identity import identities, is_unique
from unabridged.core.text import encodable
from unabridged.dialects.requests import NAME_NO_SESSION
from unabridged.engine.saved.requests import FILE_ID, entry_of, id_by_content
from unabridged.store import Store
from unabridged.store.records import Session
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
