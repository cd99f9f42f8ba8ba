"""The messages that changed or read a file, by the ledger's own rules."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from unabridged.core.ledger.facts import Touched
from unabridged.core.ledger.files import is_absolute, relative, resolve
from unabridged.core.text import encodable
from unabridged.recall.addresses import RecallError
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.search import Filter


class WantedFile(NamedTuple):
    path: str
    folder: str
    """Where it was named."""

    @property
    def name(self) -> str:
        return posixpath.basename(resolve(self.folder, self.path))

    def is_at(self, root: str, path: str) -> bool:
        """A bare path is the end of any. A whole one is also found in another checkout."""
        given = self.path.replace("\\", "/")
        if is_absolute(given) or given.startswith(("./", "../")):
            whole = resolve(self.folder, given)
            return whole == path or relative(self.folder, whole) == relative(root, path)
        return f"/{path}".endswith(f"/{posixpath.normpath(given)}")


class Touch(NamedTuple):
    session: str
    call: int
    result: int
    action: str
    path: str


def touches(store: Store, file: WantedFile, where: Filter) -> Iterator[Touch]:
    """On each session's live branch, the newest first."""
    if not file.path.strip() or not file.name:
        raise RecallError("file takes a path, such as src/app.py")
    name = encodable(file.name).encode()
    for session in where.sessions:
        # Reading a session by the rules is slow, and most never name the file.
        rows = store.search.newest_first(replace(where, sessions=[session], role="", tool=""))
        if any(name in row.text for row in rows) and (log := store.log(session)):
            yield from reversed(list(_in_session(store, log, file)))


def _in_session(store: Store, log: Log, file: WantedFile) -> Iterator[Touch]:
    # Slow to load, and most searches name no file.
    from unabridged.dialects.reader import FactReader

    root = resolve("", log.session.project)
    reader, calls = FactReader(log.session.project), {}
    for number in log.live_branch():
        message, _ = read_message(store, log, number)
        calls.update({call.id: number for call in message.calls})
        for fact in reader.read(number, message):
            if isinstance(fact, Touched) and (
                file.is_at(root, fact.path) or file.is_at(root, fact.moved_from)
            ):
                call = calls.get(message.call_id, number)
                yield Touch(log.session.id, call, number, fact.action, relative(root, fact.path))
