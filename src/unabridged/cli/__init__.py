"""The command line. Heavy modules are imported by the commands that use them."""

from typing import Any

import click

from unabridged.actions import ACTIONS
from unabridged.actions.action import ActionError
from unabridged.cli.actions import command_for
from unabridged.cli.output import printable
from unabridged.cli.replay import replay
from unabridged.cli.serve import serve
from unabridged.core.settings import SettingError
from unabridged.recall.addresses import RecallError
from unabridged.store import StoreError
from unabridged.transcripts.model import TranscriptError
from unabridged.wire.request import Refused


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (
            ActionError,
            RecallError,
            Refused,
            SettingError,
            StoreError,
            TranscriptError,
        ) as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unabridged")
def main() -> None:
    """Keep a coding agent's requests inside a budget, and every word retrievable."""


for _command in (serve, replay, *map(command_for, ACTIONS.values())):
    main.add_command(_command)
