"""Reading and writing the file in which the model edits its context."""

from pathlib import Path

from unabridged.core.model.messages import stable_hash
from unabridged.core.text import decoded
from unabridged.engine.plan.inputs import MirrorFile
from unabridged.store.files import whole_file

_MOST_BYTES = 64 * 2**20


def read(path: Path) -> MirrorFile | None:
    """None if there is no file."""
    stamp = "unreadable"
    try:
        status = path.lstat()
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
        # Through a link, a sandboxed model could have us read a file that it may not.
        if any(each.is_symlink() for each in (path, *path.parents[:2])) or not path.is_file():
            return MirrorFile(stamp, problem="it is no longer a plain file")
        if status.st_size > _MOST_BYTES:
            return MirrorFile(stamp, problem="it is larger than any context")
        text = decoded(path.read_bytes())
        return MirrorFile(stable_hash(stamp, text), text)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except UnicodeDecodeError:
        return MirrorFile(stamp, problem="it is not UTF-8 text")
    except OSError as error:
        return MirrorFile(stamp, problem=f"it cannot be read ({error.strerror})")


def write(path: Path, text: str) -> None:
    for folder in reversed(path.parents[:2]):
        if folder.is_symlink():
            folder.unlink()
    for folder in reversed(path.parents[:3]):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Each turn writes it anew, so it need not survive a power cut.
    with whole_file(path, durable=False) as file:
        file.write_bytes(text.encode())
