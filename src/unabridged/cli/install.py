"""unabridged install, and unabridged uninstall."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from unabridged.cli.options import refuse_other_store
from unabridged.cli.output import show
from unabridged.config import data_folder
from unabridged.config.installation import HOSTS, read_installation
from unabridged.config.layers import read_config
from unabridged.core.errors import PlainError

if TYPE_CHECKING:
    from unabridged.hosts.install.installer import Plan

_hosts = click.argument(
    "names", nargs=-1, metavar="[HOST]...", type=click.Choice([*HOSTS], case_sensitive=False)
)
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


@click.command()
@_hosts
@_yes
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.pass_context
def install(context: click.Context, names: tuple[str, ...], yes: bool, dry_run: bool) -> None:
    """Set up claude, codex, gemini, opencode and pi to use the proxy under their plain names.

    With no HOST it takes those that it finds. It shows each change to your files, and asks.
    """
    from unabridged.hosts.install import installer
    from unabridged.hosts.launch import host_named
    from unabridged.service.units import unit_for

    refuse_other_store("install")
    chosen = names or installer.hosts_found()
    if not chosen and not read_installation().hosts:
        raise PlainError(f"no host was found; name the one to set up: {', '.join(HOSTS)}")
    # In that folder no project's settings apply.
    settings = read_config({}, data_folder()).settings()
    plan = installer.plan_install(chosen, settings, is_dry_run=dry_run)
    if changes := _changes(plan):
        if (unit := unit_for(plan.service)) and not unit.path.exists():
            changes.append(f"Add {_short(unit.path)}, which starts the service at login")
        show("\n".join(changes))
    else:
        show("The hosts' files need no change.")
    if dry_run:
        return
    if changes:
        _confirm(yes)
    unit_file = installer.carry_out(plan)
    starts = "at login" if unit_file else "on demand"
    show(f"\nThe service runs at {plan.service.base_url}, and starts {starts}.")
    for name, installed in plan.record.hosts.items():
        host = host_named(name)
        state = f"is not routed: {installed.bypass}." if installed.bypass else "is set up."
        show(f"{host.title} {state} {host.caveat}".strip())
    show("Restart each host that is open. `unabridged uninstall` takes all this back.\n")
    _offer_import(context, ask=not yes)


@click.command()
@_hosts
@_yes
def uninstall(names: tuple[str, ...], yes: bool) -> None:
    """Give the hosts' files back, and stop the service with the last of them. The history stays.

    With no HOST it takes all that are installed.
    """
    from unabridged.hosts.install import installer

    plan = installer.plan_uninstall(names)
    if changes := _changes(plan):
        show("\n".join(changes))
        _confirm(yes)
    installer.carry_out(plan)
    if plan.removed:
        stopped = "" if plan.record.hosts else " The service is stopped."
        show(f"Removed from {', '.join(plan.removed)}; restart each host that is open.{stopped}")
    else:
        show(f"Nothing is installed{' for ' + ', '.join(names) if names else ''}.")
    show(f"Your history stays in {plan.service.folder.parent}.")


def _changes(plan: "Plan") -> list[str]:
    from unabridged.hosts.install.changes import diff

    lines = []
    for change in plan.own_changes:
        # A plugin's folder is named once.
        folders = (each for each in change.path.parents[:3] if each.name == "unabridged")
        lines.append(f"{_verb(*change[1:])} {_short(next(folders, change.path))}")
    lines = [*dict.fromkeys(lines)]
    for change in plan.edits:
        lines.append(f"{_verb(*change[1:])} {_short(change.path)}")
        lines += [f"    {line}" for line in diff(change).splitlines()]
    return lines


def _verb(before: bytes | None, after: bytes | None) -> str:
    if before is None:
        return "Add"
    return "Remove" if after is None else "Change"


def _short(path: Path) -> str:
    return str("~" / path.relative_to(Path.home()) if Path.home() in path.parents else path)


def _confirm(yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise PlainError("nothing was changed, since there is no terminal to ask; pass --yes")
    if not yes and not click.confirm("Make these changes?"):
        raise PlainError("nothing was changed")


def _offer_import(context: click.Context, ask: bool) -> None:
    from unabridged.actions import SHELL_ACTIONS
    from unabridged.cli.actions import command_for

    show("`unabridged import --all` makes your earlier sessions searchable too.")
    if ask and sys.stdin.isatty() and click.confirm("Run it now?"):
        command = command_for(SHELL_ACTIONS["import"])
        with command.make_context("import", ["--all"], context) as inner:
            command.invoke(inner)


COMMANDS = (install, uninstall)
