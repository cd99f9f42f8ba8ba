"""import: an export or a saved session, into the store."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Caller, Parameter
from unabridged.actions.results import Result
from unabridged.config import data_folder
from unabridged.core.text import encodable
from unabridged.store import open_store
from unabridged.store.errors import OtherMessages


@dataclass(frozen=True)
class Imported(Result):
    session: str
    project: str | None
    messages: int
    added: int


def run_import(caller: Caller, file: str, session: str | None) -> Imported:
    from unabridged.actions.admin.import_rows import rows_to_import

    warnings: list[str] = []
    rows = rows_to_import(Path(file), encodable((session or "").strip()), warnings.append)
    name = rows[0]["id"]
    # Only now, so that a bad file makes no store.
    with closing(open_store(data_folder())) as store:
        try:
            added = store.transfer.add(name, rows)
        except OtherMessages:
            raise ActionError(
                f"session {name} holds other messages, so nothing was imported; "
                "give --session a new id to keep both"
            ) from None
        stored, messages = store.session(name), store.counts(name)["messages"]
    project = stored.project if stored else None
    return Imported(name, project, messages, added, warnings=tuple(warnings))


ACTION = Action(
    "import",
    "Store an export or a saved session. An export of opencode-lossless will do too. "
    "All of it is stored or none. A second import adds only what is new.",
    run_import,
    parameters=(
        Parameter("file", "The file to read.", positional=True, required=True),
        Parameter("session", "The id to store it under. Default: its own."),
    ),
    on_session=False,
    opens_store=True,
    shell_only=True,
)
