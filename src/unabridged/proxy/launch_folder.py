"""A running proxy's private folder: its address, its token and the files made for its host."""

import functools
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from unabridged.config import launches_folder
from unabridged.core.errors import PlainError
from unabridged.wire.network import is_loopback


class LaunchFolder:
    def __init__(self, path: Path, locks: ExitStack) -> None:
        self.path, self._locks = path, locks
        self.token = secrets.token_urlsafe(32)
        self._files: dict[str, str] = {}
        locks.enter_context(_locked(path))

    def publish(self, token: str, url: str) -> None:
        self._files = {"token": token, "url": url}
        for name, text in self._files.items():
            (self.path / name).touch(0o600)
            (self.path / name).write_text(text)
        # So that other proxies look again.
        os.utime(self.path.parent)

    def restore(self) -> None:
        """If the data folder was deleted, hooks and commands need to find the proxy again."""
        with suppress(OSError):
            if all((self.path / name).exists() for name in self._files):
                return
            for folder in (self.path.parents[1], self.path.parent, self.path):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._locks.enter_context(_locked(self.path))
            self.publish(**self._files)


@contextmanager
def launch_folder() -> Iterator[LaunchFolder]:
    """It goes when the proxy ends or, after a kill -9, when the next one starts."""
    root = launches_folder()
    root.mkdir(mode=0o700, exist_ok=True)
    # A proxy locks its folder before it writes `url`, so one that we can lock has lost its proxy.
    for address in root.glob("*/url"):
        with _locked(address.parent) as abandoned:
            if abandoned:
                shutil.rmtree(address.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=root) as name, ExitStack() as locks:
        yield LaunchFolder(Path(name), locks)


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlainError(f"cannot write in {launches_folder()}: {error.strerror}") from None


def is_a_proxy(origin: str) -> bool:
    """Whether a proxy of this data folder is running at `http://HOST:PORT`."""
    if not is_loopback(origin):
        return False
    with suppress(OSError):
        root = launches_folder()
        if folder := _by_port(root, root.stat().st_mtime_ns).get(origin.rpartition(":")[2]):
            with _locked(folder) as abandoned:
                return not abandoned and folder.exists()
    return False


@functools.lru_cache(1)
def _by_port(root: Path, changed_at: int) -> dict[str, Path]:
    return {str(urlsplit(url.read_text()).port): url.parent for url in root.glob("*/url")}


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Whether we got the lock, which the system frees when its process dies."""
    with ExitStack() as stack:
        taken = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                taken = True
        yield taken
