"""Changes to files. They are shown first, and then all are made or none."""

import difflib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from unabridged.core.errors import PlainError
from unabridged.core.secrets import mask_secrets
from unabridged.store.files import whole_file


class Change(NamedTuple):
    path: Path
    before: bytes | None
    """None where there is no file, and likewise `after`."""
    after: bytes | None


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else mask_secrets(str(error))
        raise PlainError(f"cannot change {path}: {cause}. Nothing was changed.") from None


def content_of(path: Path) -> bytes | None:
    with blaming(path), suppress(FileNotFoundError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("it is not a file")
        return path.read_bytes()
    return None


def missing_folders(paths: Iterable[Path]) -> set[Path]:
    return {folder for path in paths for folder in path.parents if not os.path.lexists(folder)}


def check(change: Change) -> None:
    """Refuses a read-only file, which a rename would replace. `os.access` lets root pass."""
    with blaming(change.path):
        target = change.path.resolve()
        folder = next(each for each in target.parents if each.exists())
        for each, name in ((target, "it"), (folder, f"the folder {folder}")):
            if each.exists() and not (os.access(each, os.W_OK) and each.stat().st_mode & 0o200):
                raise ValueError(f"{name} is read-only")
        if content_of(change.path) != change.before:
            raise ValueError("another program has just written it; try again")


def diff(change: Change) -> str:
    """With no lines of context, which could hold a key that masking would miss."""
    before, after = ((each or b"").decode().splitlines() for each in change[1:])
    lines = [*difflib.unified_diff(before, after, lineterm="", n=0)][2:]
    return "\n".join(mask_secrets(line) for line in lines if not line.startswith("@@"))


def apply(changes: Sequence[Change]) -> None:
    for change in changes:
        check(change)
    with ExitStack() as undo:
        undo.callback(remove_empty, missing_folders(change.path for change in changes))
        for change in changes:
            undo.callback(_restore, change)
            with blaming(change.path):
                _write(change.path, change.after)
        undo.pop_all()


def _restore(change: Change) -> None:
    if content_of(change.path) != change.before:
        _write(change.path, change.before)


def _write(path: Path, content: bytes | None) -> None:
    target = path.resolve()
    status = target.stat() if target.exists() else None
    if content is None:
        target.unlink(missing_ok=True)
    elif status and status.st_nlink > 1:
        # A new file would leave the other names with the old text.
        target.write_bytes(content)
    else:
        with whole_file(target) as file:
            file.write_bytes(content)
            if status:
                file.chmod(stat.S_IMODE(status.st_mode))
                with suppress(PermissionError, AttributeError):
                    os.chown(file, status.st_uid, status.st_gid)


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
