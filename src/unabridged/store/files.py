"""Files on the disk: writing one whole or not at all, knowing one again, and taking turns."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial"
BACKUPS = "backups"
"""The folder of that name lies beside the store."""


@contextmanager
def whole_file(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """An empty file of mode 0600 to fill. It takes the target's name once it is on the disk."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(PARTIAL, dir=target.parent)
    try:
        # Windows renames and deletes no file that is open.
        with os.fdopen(descriptor, "wb"):
            yield Path(name)
            if durable:
                os.fsync(descriptor)
        Path(name).replace(target)
        if durable:
            _sync_folder(target.parent)
    finally:
        Path(name).unlink(missing_ok=True)


def file_identity(path: str | Path) -> tuple[int, int] | None:
    """It stays the same until the path names another file, or none."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


if sys.platform == "win32":
    # A folder cannot be opened there, and an open file cannot be deleted.
    @contextmanager
    def locked_folder(folder: Path) -> Iterator[None]:
        yield

    def _sync_folder(folder: Path) -> None:
        pass

else:
    import fcntl

    @contextmanager
    def locked_folder(folder: Path) -> Iterator[None]:
        """Waits for any other holder, in this process or another."""
        with _descriptor(folder) as descriptor:
            # Not every file system can lock a folder.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def _sync_folder(folder: Path) -> None:
        """Else a power cut could take a new name back. Not every folder allows it."""
        with suppress(OSError), _descriptor(folder) as descriptor:
            os.fsync(descriptor)

    @contextmanager
    def _descriptor(folder: Path) -> Iterator[int]:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
