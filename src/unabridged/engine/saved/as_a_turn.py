"""Putting a host's saved session through the engine."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.engine.saved.requests import ROUTE, id_by_content, whole_session
from unabridged.store import Store
from unabridged.transcripts import Transcript, TranscriptError, opencode_database, read_transcript
from unabridged.transcripts.repair import sendable

# Spares looking up the model, where only the log matters.
_ANY_SIZE = {"window": "1m"}


def log_whole(
    transcript: Transcript, store: Store, session: str = "", sizes: Mapping[str, str] = _ANY_SIZE
) -> str:
    """Log a whole session at once, unrevised. Returns its id, by default one for its content."""
    session = session or id_by_content(transcript)
    scope = Scope.local(Config.of({**sizes, "mode": "record"}), transcript.folder)
    prepare_saved(Engine(store), scope, whole_session(transcript), session)
    return session


def prepare_saved(engine: Engine, scope: Scope, body: bytes, session: str) -> Prepared:
    headers = {"x-unabridged-session": session, "x-unabridged-kind": "turn"}
    turn = engine.prepare(scope, ROUTE, body, headers)
    if turn.warning:
        raise TranscriptError(f"the session could not be read in: {turn.warning}")
    return turn


def _saved(path: Path, session: str) -> Transcript:
    if path.suffix == ".db":
        return opencode_database.read(path, session, opencode_database.sessions_in(path)[session])
    return read_transcript(path)


def import_before_compaction(path: Path | None, store: Store, session: str) -> None:
    """What followed the host's last compaction comes with its request."""
    if path and (transcript := sendable(_saved(path, session), keep_ids=True)).compactions:
        records = transcript.records[: transcript.compactions[-1].position]
        if records:
            log_whole(replace(transcript, records=records), store, session)
