"""The command line. A command's modules are imported only when it is asked for."""

import re
from importlib import import_module
from typing import Any

import click

from unabridged.actions import SHELL_ACTIONS
from unabridged.cli.actions import command_for
from unabridged.cli.options import UnlistedOption
from unabridged.core.errors import PlainError
from unabridged.core.settings.table import TABLE
from unabridged.core.text import printable
from unabridged.present.guide import ENTRIES, GROUPS, example_of

# The commands that are more than a row of the table, by their modules.
_OWN = {
    "run": ("run", "mcp"),
    "install": ("install", "uninstall"),
    "serve": ("serve",),
    "replay": ("replay",),
    "panel": ("panel",),
    "token": ("token",),
}
_PASSWORD = re.compile(r"(postgres[\w+]*:/+[^:/@\s]*:).*(?=@)|(password=)\S+")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(ENTRIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, ENTRIES))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), e.summary) for name, e in group.items()])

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
        command.short_help, command.epilog = ENTRIES[cmd_name].summary, _epilog(command, cmd_name)
        command.params.sort(key=lambda each: each.name in TABLE)
        if ctx and ctx.resilient_parsing:
            from unabridged.cli.completion import add_completion

            add_completion(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlainError as error:
            raise click.ClickException(_without_password(printable(str(error)))) from None
        except click.UsageError as error:
            raise click.UsageError(_without_password(error.format_message()), error.ctx) from None


def _without_password(message: str) -> str:
    """An error repeats what was typed, which may be the store's URL in the wrong place."""
    return _PASSWORD.sub(r"\1\2***", message)


def _epilog(command: click.Command, name: str) -> str:
    # Click leaves a paragraph that starts with \b unwrapped.
    example = f"\b\nExample:\n  {example_of(name)}"
    if unlisted := [each for each in command.params if isinstance(each, UnlistedOption)]:
        return (
            f"More settings work as flags too, such as {unlisted[0].opts[0]}. `unabridged config` "
            f"lists the settings, and `unabridged config KEY` explains one.\n\n{example}"
        )
    return example


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`unabridged COMMAND --help` shows a command's options and an example.",
)
@click.version_option(package_name="unabridged")
def main() -> None:
    """Keep a coding agent's requests inside a budget, and every word retrievable."""
