"""backup: the whole store as one file."""

from dataclasses import dataclass

from unabridged.actions.action import Action, ActionError, Caller, Parameter
from unabridged.actions.admin.files import FORCE, dated_file
from unabridged.actions.files import named_file
from unabridged.actions.results import Result
from unabridged.store.files import BACKUPS


@dataclass(frozen=True)
class BackedUp(Result):
    file: str
    bytes: int


def run_backup(caller: Caller, path: str | None, force: bool) -> BackedUp:
    if caller.store.is_temporary:
        raise ActionError("nothing is stored yet")
    if path:
        target = named_file(caller.folder, path, replace=force)
    else:
        target = dated_file(BACKUPS, "store", ".db")
    caller.store.upkeep.back_up(target)
    return BackedUp(str(target), target.stat().st_size)


ACTION = Action(
    "backup",
    "Copy the whole store to a file. It is safe while proxies run.",
    run_backup,
    parameters=(
        Parameter("path", "Default: under backups in the data folder.", positional=True),
        FORCE,
    ),
    on_session=False,
)
