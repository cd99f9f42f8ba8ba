"""A command for each row of the table of actions."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.cli.options import json_option, setting_options, take_config
from unabridged.cli.output import show, show_exactly, show_json
from unabridged.cli.replay import open_transcript
from unabridged.config import Config, data_folder
from unabridged.store import Store


def command_for(action: Action) -> click.Command:
    def call(
        as_json: bool, session: str | None = None, file: Path | None = None, **given: Any
    ) -> None:
        if file and session:
            raise click.UsageError("give a FILE or --session, not both")
        config = take_config(given) if action.takes_settings else Config()
        with closing(Store(None) if file else Store.existing(data_folder())) as store:
            if file:
                from unabridged.replay.run import load

                session = load(open_transcript(file), store)
            result = action.run(Caller(store, Path.cwd(), session, config), **given)
        if as_json:
            show_json(result)
        elif result.get("raw"):
            show_exactly(result["text"])
        else:
            show(action.render(result))

    parameters = [_parameter(each) for each in action.parameters]
    if action.reads_transcripts:
        parameters.append(click.Argument(["file"], required=False, type=click.Path(path_type=Path)))
    if action.on_session:
        meaning = "A session's id, or its start. Default: the latest in this folder."
        parameters.append(click.Option(["--session"], metavar="ID", help=meaning))
    if action.takes_settings:
        parameters += setting_options()
    return click.Command(
        action.name, callback=call, params=[*parameters, json_option()], help=action.meaning
    )


def _parameter(parameter: Parameter) -> click.Parameter:
    if parameter.positional:
        return click.Argument([parameter.name], required=parameter.required)
    return click.Option(
        [f"--{parameter.name.replace('_', '-')}"],
        type=click.Choice(parameter.choices) if parameter.choices else parameter.type,
        is_flag=parameter.type is bool,
        default=parameter.default,
        show_default=bool(parameter.default),
        help=parameter.meaning,
    )
