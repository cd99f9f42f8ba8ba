"""migrate: the store's format."""

from dataclasses import dataclass

from unabridged.actions.action import Action, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.store import storage_at


@dataclass(frozen=True)
class Migration(Result):
    format: int | None
    """The one that was found; None if nothing is stored."""
    latest: int
    applied: bool = False
    backup: str | None = None


def run_migrate(caller: Caller, apply: bool) -> Migration:
    storage = storage_at(caller.place)
    found = storage.format(refuse_newer=True) if storage.exists() else None
    latest = storage.latest_format
    if not apply or found in (None, latest):
        return Migration(found, latest)
    backup = storage.migrate()
    return Migration(found, latest, applied=True, backup=str(backup) if backup else None)


ACTION = Action(
    "migrate",
    "Bring the store to this release's format. Without --apply, it only shows the format. "
    "Any other command that opens an older store migrates it too, also after a backup.",
    run_migrate,
    parameters=(Parameter("apply", "Do it, after a backup.", bool, False),),
    on_session=False,
    opens_store=True,
    shell_only=True,
)
