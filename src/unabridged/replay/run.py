"""Replaying a session request by request, and pricing what was sent."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from unabridged.config import Config
from unabridged.core.view import Revision
from unabridged.engine.loop import Engine
from unabridged.engine.turn import Turn
from unabridged.replay.requests import PROTOCOL, requests, whole_session
from unabridged.store import Store
from unabridged.transcripts import Transcript, TranscriptError, read_transcript
from unabridged.transcripts.repair import sendable

CACHE_READ, CACHE_WRITE = 0.1, 1.25


@dataclass(frozen=True)
class Size:
    tokens: int
    host_tokens: int
    revision: int
    cache_expired: bool


@dataclass
class Replay:
    budget: int = 0
    sizes: list[Size] = field(default_factory=list)
    revisions: list[tuple[int, Revision]] = field(default_factory=list)
    """Each with the number of the request that made it."""
    messages: int = 0
    shortened: int = 0
    summarizer_tokens: int = 0

    def cost(self, *, proxied: bool) -> float:
        """In input tokens at full price. A revision or an idle cache loses all that was cached."""
        total, cached, revision = 0.0, 0, 0
        for size in self.sizes:
            tokens = size.tokens if proxied else size.host_tokens
            if size.cache_expired or (proxied and size.revision != revision):
                cached = 0
            total += cached * CACHE_READ + (tokens - cached) * CACHE_WRITE
            cached, revision = tokens, size.revision
        return total + self.summarizer_tokens * proxied


def replay(transcript: Transcript, config: Config, advance: Callable[[], None]) -> Replay:
    result = Replay()
    # The engine takes a time of zero to mean that a session has had no turn.
    now = before = 1.0
    with closing(Store(None)) as store:
        engine = Engine(store, config, transcript.folder, lambda: now)
        for sent in requests(transcript):
            now, before = max(sent.time, now), now
            turn = _prepare(engine, sent.body)
            state = turn.state
            expired = now - before > PROTOCOL.cache_seconds
            result.sizes.append(Size(state.tokens, state.host_tokens, state.revision, expired))
            result.budget = max(result.budget, state.budget)
            if turn.held:
                log = turn.held.log
                new = log.revisions[len(result.revisions) :]
                result.revisions += [(len(result.sizes), revision) for revision in new]
                result.shortened = len(log.patches)
            if work := engine.summarizers.after(turn):
                spent = work.result()
                result.summarizer_tokens += spent["input_tokens"]
            advance()
    result.messages = len(transcript.records)
    return result


def load(transcript: Transcript, store: Store, session: str = "") -> str:
    """Log a whole session at once, unrevised. Returns its id, by default one for its content."""
    body = whole_session(transcript)
    session = session or f"file-{hashlib.sha256(body).hexdigest()[:8]}"
    engine = Engine(store, Config.of({"mode": "record", "window": "1m"}), transcript.folder)
    _prepare(engine, body, session)
    return session


def import_before_compaction(path: Path | None, store: Store, session: str) -> None:
    """What followed the host's last compaction comes with its request."""
    if path and (transcript := sendable(read_transcript(path))).compactions:
        records = transcript.records[: transcript.compactions[-1].position]
        if records:
            load(replace(transcript, records=records), store, session)


def _prepare(engine: Engine, body: bytes, session: str = "replay") -> Turn:
    headers = {"x-unabridged-session": session, "x-unabridged-kind": "turn"}
    turn = engine.prepare(PROTOCOL, body, headers)
    if turn.warning:
        raise TranscriptError(f"the session could not be read in: {turn.warning}")
    return turn
