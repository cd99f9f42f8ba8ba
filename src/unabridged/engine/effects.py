"""Doing what a plan asks for outside the store, once it has been committed."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import assert_never

from unabridged.config.scope import Scope
from unabridged.engine import mirror_file
from unabridged.engine.cache import CachedSession
from unabridged.engine.notices import Notices
from unabridged.engine.plan.inputs import Effect, Tell, WriteMirror
from unabridged.store import Store, StoreError
from unabridged.store.events import NoticeEvent


def perform(
    effects: Sequence[Effect], store: Store, session: CachedSession, scope: Scope, notices: Notices
) -> None:
    for effect in effects:
        match effect:
            case Tell(text, level):
                notices.tell(scope, text, level, session.id)
            case WriteMirror() if scope.is_remote:
                pass
            case WriteMirror(path, text):
                problem = _write_mirror(path, text)
                if problem and problem != session.mirror_problem:
                    notices.tell(scope, problem, session=session.id)
                    with contextlib.suppress(StoreError):
                        store.add_event(session.id, NoticeEvent(problem), time.time())
                session.mirror_problem = problem
            case _:
                assert_never(effect)


def _write_mirror(path: str, text: str) -> str:
    """Returns what went wrong. The turn stands, and the next knows the old file for no edit."""
    try:
        mirror_file.write(Path(path), text)
    except OSError as error:
        return f"cannot write the mirror {path}: {error.strerror}"
    return ""
