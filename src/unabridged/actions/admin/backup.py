"""backup: the whole store as one file."""

from dataclasses import dataclass, field
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.admin.files import FORCE, dated_file, home_of
from unabridged.actions.caller import Caller
from unabridged.actions.files import named_file
from unabridged.actions.results import OMIT_NONE, Result
from unabridged.actions.users import everyone
from unabridged.store.files import BACKUPS


@dataclass(frozen=True)
class BackedUp(Result):
    file: str
    bytes: int
    users: dict[str, str] | None = field(default=None, metadata=OMIT_NONE)
    """Each has a store of their own, and so a file."""


def run_backup(caller: Caller, path: str | None, force: bool) -> BackedUp:
    if caller.store.is_temporary:
        raise ActionError("nothing is stored yet")
    if caller.store.is_shared:
        raise ActionError(
            "PostgreSQL makes its own backups: run `pg_dump --schema unabridged DATABASE`"
        )
    own, *others = everyone(caller)
    target = _back_up(own, named_file(caller.folder, path, replace=force) if path else None)
    users = {each.scope.user: str(_back_up(each)) for each in others}
    return BackedUp(str(target), target.stat().st_size, users or None)


def _back_up(caller: Caller, target: Path | None = None) -> Path:
    target = target or dated_file(home_of(caller) / BACKUPS, "store", ".db")
    caller.store.upkeep.back_up(target)
    return target


ACTION = Action(
    "backup",
    "Copy the whole store to a file. It is safe while proxies run.",
    run_backup,
    parameters=(
        Parameter("path", "Default: under backups in the data folder.", positional=True),
        FORCE,
    ),
    on_session=False,
    covers_users=True,
)
