"""Choosing a file to write, writing it for this user alone, and finding a session's folders."""

import time
from collections.abc import Iterable
from pathlib import Path

from unabridged.actions.action import ActionError, Caller
from unabridged.config import data_folder, dumps_folder, folder_name, load_config, mirrors_folder
from unabridged.core.settings.table import Settings
from unabridged.store import storage_at
from unabridged.store.files import whole_file

EXPORTS = "exports"
# mirror_dir can be a folder with the user's own files, so only names that we make are touched.
_PROJECT, _SESSION = "[0-9a-f]" * 8, "[0-9a-f]" * 12


def session_folders(
    caller: Caller, session_id: str | None = None, mirror_dir: str | None = None
) -> set[Path]:
    """The mirrors and request dumps of one session, or of all.

    An import can name any mirror_dir, so the one that a session names is searched for it alone.
    """
    configured = (load_config({}, caller.folder).values(), caller.scope.settings.values())
    given = {None, mirror_dir, *(each.get("mirror_dir") for each in configured)}
    name = _SESSION if session_id is None else folder_name(session_id)
    roots = {mirrors_folder(Settings(mirror_dir=each)) for each in given}
    found = [path for root in roots for path in root.glob(f"{_PROJECT}/{name}")]
    return set(filter(Path.is_dir, [*found, *dumps_folder("").parent.glob(name)]))


def dated_file(folder: str, stem: str, suffix: str) -> Path:
    """A name in the data folder that no file has yet."""
    name, number = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}", 1
    path = data_folder() / folder / f"{name}{suffix}"
    while path.exists():
        path = path.with_name(f"{name}-{(number := number + 1)}{suffix}")
    return path


def named_file(folder: Path, name: str, *, replace: bool, how: str = "--force") -> Path:
    """The file that the user means. `how` tells them what would make `replace` true."""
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
