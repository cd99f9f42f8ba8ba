"""panel: on a terminal the live pages, and elsewhere one page as text."""

import sys
from contextlib import closing
from pathlib import Path

import click

from unabridged.actions.caller import Caller
from unabridged.actions.pages import PAGES, read_page
from unabridged.cli.options import chosen_user, session_option, store_option, user_option
from unabridged.cli.output import show
from unabridged.config import load_config, store_place
from unabridged.config.scope import Scope
from unabridged.present import as_text
from unabridged.store import open_store


@click.command(params=[session_option(), store_option(), user_option()])
@click.argument("page", type=click.Choice(PAGES), default=PAGES[0])
@click.argument("revision", required=False)
@click.option("--text", is_flag=True, help="Print the page and exit, as it does into a pipe.")
def panel(
    page: str,
    revision: str | None,
    session: str | None,
    store: str | None,
    user: str | None,
    text: bool,
) -> None:
    """Watch a session: its sizes, input, edits, settings, history and rules.

    `panel edits r2` prints the diff of one revision.
    """
    if revision and page != "edits":
        raise click.UsageError("only the page edits takes a revision")
    with closing(open_store(store_place(store), create=False)) as opened:
        caller = chosen_user(
            Caller(opened, Scope.local(load_config({}, Path.cwd())), session), user
        )
        if text or revision or not (sys.stdout.isatty() and sys.stdin.isatty()):
            show(as_text(read_page(page, caller, revision)))
            return
        from unabridged.panel.app import Panel

        app = Panel(caller, page)
        app.run()
    sys.exit(app.return_code)


COMMANDS: tuple[click.Command, ...] = (panel,)
