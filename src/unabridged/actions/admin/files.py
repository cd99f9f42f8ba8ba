"""Files and folders of our own: a session's, and new ones in the data folder."""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from unabridged.actions.action import ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.config import data_folder, dumps_folder, folder_name, load_config, mirrors_folder
from unabridged.config.places import gateway_folder
from unabridged.core.settings.table import Settings

APPLY = Parameter("apply", "Do it. Without this, only say what would be done.", bool, False)
FORCE = Parameter("force", "Replace the file if it exists.", bool, False)
EXPORTS = "exports"
# mirror_dir can be a folder with the user's own files, so only names that we make are touched.
_PROJECT, _SESSION = "[0-9a-f]" * 8, "[0-9a-f]" * 12


def home_of(caller: Caller) -> Path:
    """Where the copies of its sessions are kept. Two stores or users can have the same ids."""
    if not caller.store.is_shared:
        return caller.store.folder or data_folder()
    user = caller.scope.user
    return gateway_folder() / (f"users/{quote(user, safe='')}" if user else "own")


def session_folders(
    caller: Caller, session_id: str | None = None, mirror_dir: str | None = None
) -> set[Path]:
    """The mirrors and request dumps of one session, or of all.

    An import can name any mirror_dir, so the one that a session names is searched for it alone,
    and only if the session is this machine's.
    """
    configured = (load_config({}, caller.folder).values(), caller.scope.settings.values())
    given = {
        None,
        mirror_dir if caller.is_local else None,
        *(each.get("mirror_dir") for each in configured),
    }
    name = _SESSION if session_id is None else folder_name(session_id, caller.scope.user)
    roots = {mirrors_folder(Settings(mirror_dir=each)) for each in given}
    found = [path for root in roots for path in root.glob(f"{_PROJECT}/{name}")]
    return set(filter(Path.is_dir, [*found, *dumps_folder("").parent.glob(name)]))


def remove_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise ActionError(f"cannot remove {folder}: {error.strerror or error}") from None


def dated_file(folder: Path, stem: str, suffix: str) -> Path:
    """A name that no file has yet."""
    name, number = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}", 1
    path = folder / f"{name}{suffix}"
    while path.exists():
        path = path.with_name(f"{name}-{(number := number + 1)}{suffix}")
    return path
