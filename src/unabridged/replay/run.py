"""Replaying a session request by request."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from unabridged.actions.caller import Caller
from unabridged.actions.report import facts, page
from unabridged.actions.report.cost import Charge, Size
from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.core.model.view import Revision
from unabridged.engine.engine import Engine
from unabridged.engine.saved.as_a_turn import prepare_saved
from unabridged.engine.saved.requests import ROUTE, requests
from unabridged.store import open_store
from unabridged.transcripts import Transcript, TranscriptError

_SESSION = "replay"


@dataclass
class Replay:
    sizes: list[Size] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    window: int | None = None
    shortened: int = 0
    own_calls: list[Charge] = field(default_factory=list)
    checkpoints: dict[str, str] = field(default_factory=dict)


def replay(
    transcript: Transcript, config: Config, advance: Callable[[], None], *, for_page: bool = False
) -> Replay:
    result = Replay()
    # The engine takes a time of zero to mean that a session has had no turn.
    now = before = 1.0
    store = open_store(None)
    engine, scope = Engine(store, lambda: now), Scope.local(config, transcript.folder)
    with closing(store), closing(engine.jobs):
        for sent in requests(transcript):
            now, before = max(sent.time, now), now
            turn = prepare_saved(engine, scope, sent.body, _SESSION)
            state = turn.state
            expired = now - before > ROUTE.format.cache_seconds
            sizes = state.tokens, state.host_tokens, state.revision, state.budget
            result.sizes.append(Size(*sizes, expired, transcript.model, sent.time))
            if work := engine.schedule.after(store, turn):
                work.result()
            advance()
        if not (log := store.log(_SESSION)):
            raise TranscriptError("the session holds no request")
        result.revisions, result.window = log.revisions, log.session.last_turn.conditions.window
        result.shortened = facts.count_shortened(log)
        result.own_calls = facts.own_calls(store, _SESSION)
        if for_page:
            result.checkpoints = page.checkpoints(Caller(store, scope, _SESSION))
    return result
