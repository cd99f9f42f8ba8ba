"""The messages that changed or read a file, by the ledger's own rules."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from unabridged.core.ledger.facts import Touched
from unabridged.core.ledger.files import is_absolute, relative, resolve
from unabridged.core.text import encodable
from unabridged.recall.addresses import RecallError
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.search import Filter

_CHANGES_FOLDER = re.compile(rb"cd |pushd|popd|Set-Location|Worktree\]|worktree ")
"""A call after which a later command's relative path may mean another file."""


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


def touches(
    store: Store, file: WantedFile, sessions: Sequence[str], log_of: Callable[[str], Log | None]
) -> Iterator[Touch]:
    """On every branch, since a rewind need not undo an edit. The newest of a session first."""
    if not file.path.strip() or not file.name:
        raise RecallError("file takes a path, such as src/app.py")
    name = encodable(file.name).encode()
    for session in sessions:
        replies = list(store.search.newest_first(Filter([session], role="assistant")))
        naming = {row.message for row in replies if name in row.text}
        if naming and (log := log_of(session)):
            # Reading by the rules is slow, so only the steps that can matter are read.
            earlier = (row for row in replies if row.message < max(naming))
            moving = {row.message for row in earlier if _CHANGES_FOLDER.search(row.text)}
            yield from reversed(list(_in_steps(store, log, file, naming | moving)))


def _in_steps(store: Store, log: Log, file: WantedFile, replies: set[int]) -> Iterator[Touch]:
    # Slow to load, and most searches name no file.
    from unabridged.dialects.reader import FactReader

    root, reader = resolve("", log.session.project), FactReader(log.session.project)
    reply_of: dict[int, int] = {}
    for number, row in sorted(log.messages.items()):
        reply = reply_of[number] = (
            number if row.role == "assistant" else reply_of.get(row.parent, 0)
        )
        if reply not in replies:
            continue
        for fact in reader.read(read_message(store, log, number)[0]):
            if isinstance(fact, Touched) and (
                file.is_at(root, fact.path) or file.is_at(root, fact.moved_from)
            ):
                yield Touch(log.session.id, reply, number, fact.action, relative(root, fact.path))
