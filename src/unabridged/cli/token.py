"""unabridged token."""

from contextlib import closing

import click

from unabridged.actions.results import Result
from unabridged.actions.tokens import checked_name, create_token, list_users, revoke_token
from unabridged.cli.options import json_option, store_option
from unabridged.cli.output import show_result
from unabridged.config import store_place
from unabridged.store import open_store


@click.command(params=[store_option(), json_option()])
@click.argument("action", type=click.Choice(["create", "list", "revoke"]))
@click.argument("name", required=False)
def token(action: str, name: str | None, store: str | None, as_json: bool) -> None:
    """Let a user into a gateway, or shut one out.

    `create NAME` prints the user's token once; only its hash is kept. `revoke NAME` ends it, and
    keeps their sessions.
    """
    if (action == "list") != (name is None):
        raise click.UsageError("give create NAME, list, or revoke NAME")
    user = "" if name is None else checked_name(name)
    with closing(open_store(store_place(store), create=action == "create")) as opened:
        if action == "list":
            result: Result = list_users(opened)
        else:
            result = (create_token if action == "create" else revoke_token)(opened, user)
    show_result(result, as_json=as_json)


COMMANDS = (token,)
