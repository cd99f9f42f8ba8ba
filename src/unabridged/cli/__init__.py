"""The command line. A command's modules are imported only when it is asked for."""

from importlib import import_module
from typing import Any

import click

from unabridged.actions import SHELL_ACTIONS
from unabridged.cli.actions import command_for
from unabridged.core.errors import PlainError
from unabridged.core.text import printable

# The commands that are more than a row of the table, by their modules.
_OWN = {
    "run": ("run", "mcp"),
    "install": ("install", "uninstall"),
    "serve": ("serve",),
    "replay": ("replay",),
    "panel": ("panel",),
    "token": ("token",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*SHELL_ACTIONS, *(name for names in _OWN.values() for name in names)})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := next((name for name, own in _OWN.items() if cmd_name in own), None):
            commands: list[click.Command] = import_module(f"{__name__}.{module}").COMMANDS
            command = next(each for each in commands if each.name == cmd_name)
        elif action := SHELL_ACTIONS.get(cmd_name):
            command = command_for(action)
        else:
            # Click takes its guesses at a mistyped name from here.
            self.commands = dict.fromkeys(self.list_commands(ctx), self)
            return None
        if ctx and ctx.resilient_parsing:
            from unabridged.cli.completion import add_completion

            add_completion(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlainError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unabridged")
def main() -> None:
    """Keep a coding agent's requests inside a budget, and every word retrievable."""
