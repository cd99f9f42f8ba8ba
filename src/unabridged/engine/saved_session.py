"""Putting a host's saved session through the engine."""

import hashlib
from collections.abc import Mapping

from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.engine.saved_requests import ROUTE, whole_session
from unabridged.store import Store
from unabridged.transcripts import Transcript, TranscriptError

# Spares looking up the model, where only the log matters.
_ANY_SIZE = {"window": "1m"}


def log_whole(
    transcript: Transcript, store: Store, session: str = "", sizes: Mapping[str, str] = _ANY_SIZE
) -> str:
    """Log a whole session at once, unrevised. Returns its id, by default one for its content."""
    body = whole_session(transcript)
    session = session or f"file-{hashlib.sha256(body).hexdigest()[:8]}"
    scope = Scope.local(Config.of({**sizes, "mode": "record"}), transcript.folder)
    prepare_saved(Engine(store), scope, body, session)
    return session


def prepare_saved(engine: Engine, scope: Scope, body: bytes, session: str) -> Prepared:
    headers = {"x-unabridged-session": session, "x-unabridged-kind": "turn"}
    turn = engine.prepare(scope, ROUTE, body, headers)
    if turn.warning:
        raise TranscriptError(f"the session could not be read in: {turn.warning}")
    return turn
