"""panel: on a terminal the live pages, and elsewhere one page as text."""

import sys
from contextlib import closing
from pathlib import Path

import click

from unabridged.actions.action import Caller
from unabridged.actions.pages import PAGES, read_page
from unabridged.cli.output import show
from unabridged.config import data_folder, load_config
from unabridged.config.scope import Scope
from unabridged.present import as_text
from unabridged.store import open_store


@click.command()
@click.argument("page", type=click.Choice(PAGES), default=PAGES[0])
@click.argument("revision", required=False)
@click.option(
    "--session",
    metavar="ID",
    help="A session's id, or its start. Default: the latest in this folder.",
)
@click.option("--text", is_flag=True, help="Print the page and exit, as it does into a pipe.")
def panel(page: str, revision: str | None, session: str | None, text: bool) -> None:
    """Watch a session: its sizes, input, edits, settings, history and rules.

    `panel edits r2` prints the diff of one revision.
    """
    if revision and page != "edits":
        raise click.UsageError("only the page edits takes a revision")
    with closing(open_store(data_folder(), create=False)) as store:
        caller = Caller(store, Scope.local(load_config({}, Path.cwd())), session)
        if text or revision or not (sys.stdout.isatty() and sys.stdin.isatty()):
            show(as_text(read_page(page, caller, revision)))
            return
        from unabridged.panel.app import Panel

        app = Panel(caller, page)
        app.run()
    sys.exit(app.return_code)


COMMANDS: tuple[click.Command, ...] = (panel,)
