"""Flags made from the table of settings."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from unabridged.actions.caller import Caller
from unabridged.actions.users import as_user, check_user
from unabridged.cli.output import warn
from unabridged.config import Config, data_folder, load_config, store_place
from unabridged.core.settings.table import TABLE
from unabridged.core.settings.values import SWITCH

# The others work too, but would bury a command's own options in its help.
_COMMON = ("budget", "mode", "summarizer_url", "verbose")


class UnlistedOption(click.Option):
    """Unlike a hidden one, a shell still completes it."""

    def get_help_record(self, ctx: click.Context) -> None:
        return None


def setting_options(names: Collection[str] = TABLE) -> list[click.Parameter]:
    return [_option(name) for name in TABLE if name in names]


def _option(name: str) -> click.Option:
    flag, facts = name.replace("_", "-"), TABLE[name].metadata
    option = click.Option if name in _COMMON else UnlistedOption
    meaning = f"{facts['meaning']} Default: {facts['default']}."
    if facts["kind"] is SWITCH:
        return option([f"--{flag}/--no-{flag}"], default=None, help=meaning)
    return option([f"--{flag}"], metavar=facts["kind"].metavar, help=meaning)


def json_option() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


def store_option() -> click.Option:
    """Its value, `store`, is for `config.store_place`."""
    meaning = "A gateway's database, as in UNABRIDGED_STORE."
    return click.Option(["--store"], metavar="URL", help=meaning)


def user_option() -> click.Option:
    return click.Option(["--user"], metavar="NAME", help="On a gateway, whose data.")


def session_option() -> click.Option:
    meaning = "A session's id, or its start. Default: the latest in this folder."
    return click.Option(["--session"], metavar="ID", help=meaning)


def chosen_user(caller: Caller, user: str | None, *, covers_users: bool = False) -> Caller:
    """The caller that `--user` asks for. Without it, no user is passed over in silence."""
    if user is not None:
        check_user(caller.store, user)
        return as_user(caller, user)
    if not covers_users and caller.store.users():
        warn("this leaves out the store's other users; give --user NAME, from `token list`")
    return caller


def refuse_other_store(command: str) -> None:
    """Else its sessions would be in one store, and every other command would look in another."""
    if store_place() != data_folder():
        raise click.ClickException(
            f"{command} keeps sessions on this machine, but UNABRIDGED_STORE names a database; "
            "unset it. To use a gateway, point the agent at the gateway's address"
        )


def take_config(given: dict[str, Any], *, traces: bool = True) -> Config:
    """Removes the settings' flags from `given`. With `verbose`, the trace goes to stderr."""
    config = load_config({name: given.pop(name, None) for name in TABLE}, Path.cwd())
    if traces and config.settings().verbose:
        from unabridged.cli.tracing import logging_to

        click.get_current_context().with_resource(logging_to(sys.stderr, verbose=True))
    return config
