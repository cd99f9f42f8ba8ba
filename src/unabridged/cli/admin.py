"""The commands that cannot be rows of the table of actions."""

from contextlib import closing
from pathlib import Path

import click

from unabridged.actions.action import ActionError
from unabridged.actions.admin import diagnose
from unabridged.cli.actions import command_for
from unabridged.cli.options import json_option
from unabridged.cli.output import show, show_json, warn
from unabridged.config import data_folder
from unabridged.core.text import encodable
from unabridged.store import open_store, storage_at
from unabridged.store.errors import OtherMessages


@click.command("import", params=[json_option()], short_help="Store an export or a saved session.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--session", metavar="ID", help="The id to store it under. Default: its own.")
def import_(file: Path, session: str | None, as_json: bool) -> None:
    """Store an export, a host's saved session, or an export of opencode-lossless.

    All of it is stored or none. A second import adds only what is new.
    """
    from unabridged.replay.importing import rows_to_import

    rows = rows_to_import(file, encodable((session or "").strip()), warn)
    name = rows[0]["id"]
    with closing(open_store(data_folder())) as store:
        try:
            added = store.transfer.add(name, rows)
        except OtherMessages:
            raise ActionError(
                f"session {name} holds other messages, so nothing was imported; "
                "give --session a new id to keep both"
            ) from None
        folder = (stored := store.session(name)) and stored.project
        messages = store.counts(name)["messages"]
    if as_json:
        show_json({"session": name, "project": folder, "messages": messages, "added": added})
    elif added:
        show(f"Imported {added:,} message{'s' * (added > 1)} into session {name}, of {folder}.")
    else:
        show(f"Session {name} already holds these messages.")


@click.command(params=[json_option()], short_help="Bring the store to this release's format.")
@click.option("--apply", is_flag=True, help="Do it, after a backup.")
def migrate(apply: bool, as_json: bool) -> None:
    """Show the store's format, or bring it to this release's.

    Any other command that opens an older store migrates it too, also after a backup.
    """
    storage = storage_at(data_folder())
    found, latest, backup = None, storage.latest_format, None
    if storage.exists():
        found = storage.format(refuse_newer=True)
        backup = storage.migrate() if apply else None
    if as_json:
        applied = apply and found not in (None, latest)
        result = {"format": found, "latest": latest, "applied": applied}
        show_json(result | {"backup": backup and str(backup)})
    elif found is None:
        show("Nothing is stored yet.")
    elif found == latest:
        show(f"The store has format {found}, the latest.")
    elif apply:
        kept = f" The backup is {backup}." if backup else ""
        show(f"Migrated the store from format {found} to {latest}.{kept}")
    else:
        show(f"The store has format {found}; --apply backs it up and migrates it to {latest}.")


def _diagnose(save: bool, repair: bool, as_json: bool) -> None:
    """The table's own command would open the store first, and fail with it."""
    report = diagnose.diagnose(Path.cwd(), save=save, repair=repair)
    if as_json:
        show_json(report)
    else:
        show(diagnose.render(report))
    click.get_current_context().exit(1 if report["problems"] else 0)


_diagnose_command = command_for(diagnose.ACTION)
_diagnose_command.callback = _diagnose

COMMANDS: tuple[click.Command, ...] = (import_, migrate, _diagnose_command)
