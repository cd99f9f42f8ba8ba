"""Writing a file that a command names, for this user alone."""

from collections.abc import Iterable
from pathlib import Path

from unabridged.actions.action import ActionError
from unabridged.config import data_folder
from unabridged.store import storage_at
from unabridged.store.files import whole_file


def named_file(folder: Path, name: str, *, replace: bool, how: str = "--force") -> Path:
    """The file that the user means. `how` tells them what would make `replace` true."""
    if "://" in name:
        raise ActionError("give the name of a file to write, not a URL")
    try:
        # `/ctx` has no shell to expand a tilde.
        path = (folder / Path(name).expanduser()).resolve()
        exists = path.exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise ActionError(f"cannot write {name}: {error}") from None
    if path.parent == data_folder().resolve() and path.name.startswith(
        storage_at(path.parent).name
    ):
        raise ActionError(f"{path} is the store itself; give another name")
    if name == "-" or (exists and not path.is_file()):
        raise ActionError(f"{name} is not a file; give the name of a file to write")
    if exists and path.stat().st_size and not replace:
        raise ActionError(f"{path} exists, and is replaced only with {how}")
    return path


def write_lines(target: Path, lines: Iterable[str]) -> None:
    try:
        with whole_file(target) as file, file.open("w", encoding="utf-8", newline="\n") as out:
            out.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise ActionError(f"cannot write {target}: {error.strerror}") from None
