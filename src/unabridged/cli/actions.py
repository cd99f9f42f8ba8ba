"""A command for each row of the table of actions."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import click

from unabridged.actions.action import Action, Parameter
from unabridged.actions.arguments import read_value
from unabridged.actions.caller import Caller
from unabridged.cli.options import (
    chosen_user,
    json_option,
    session_option,
    setting_options,
    store_option,
    take_config,
    user_option,
)
from unabridged.cli.output import show_result
from unabridged.config import Config, store_place
from unabridged.config.scope import Scope
from unabridged.present.calls import run_action
from unabridged.present.guide import ENTRIES
from unabridged.store import open_store
from unabridged.store.events import ModelCallEvent


def command_for(action: Action[Any]) -> click.Command:
    def call(as_json: bool, **given: Any) -> None:
        session = given.pop("session") if action.on_session else None
        file = given.pop("file") if action.reads_transcripts else None
        url, user = given.pop("store"), given.pop("user", None)
        if file and (session or user):
            raise click.UsageError(f"give a FILE or --{'session' if session else 'user'}, not both")
        config = take_config(given) if action.settings else Config()
        place = None if file or action.opens_store else store_place(url)
        with closing(open_store(place, create=action.creates_store and user is None)) as store:
            if file:
                from unabridged.cli.replay import open_transcript
                from unabridged.engine.saved.as_a_turn import log_whole

                session = log_whole(open_transcript(file), store)
            caller = Caller(store, Scope.local(config), session, flags=config.flags, store_url=url)
            covers_users = action.covers_users and not given.get("session")
            caller = chosen_user(caller, user, covers_users=covers_users)
            with _progress(caller) if action.settings else nullcontext(), _bar() as show:
                result = run_action(replace(caller, show_progress=show), action, given)
        show_result(result, as_json=as_json)

    parameters = [_parameter(each) for each in action.parameters]
    if action.reads_transcripts:
        parameters.append(click.Argument(["file"], required=False, type=click.Path(path_type=Path)))
    if action.on_session:
        parameters.append(session_option())
    parameters += [*setting_options(action.settings), store_option()]
    if not action.opens_store:
        parameters.append(user_option())
    entry = ENTRIES[action.name]
    meaning = f"{entry.summary} {entry.details}" if entry.details else action.meaning
    return click.Command(
        action.name, callback=call, params=[*parameters, json_option()], help=meaning
    )


@contextmanager
def _progress(caller: Caller) -> Iterator[None]:
    """The calls may be made in another process, so they are counted in the store."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    session, started, spinner = caller.session().id, time.time(), Spinner("dots")

    def line() -> Spinner:
        calls = sum(event.time > started for event in caller.store.events(session, ModelCallEvent))
        spinner.update(text=f"Working; {calls} model calls so far" if calls else "Working")
        return spinner

    with Live(console=Console(stderr=True), get_renderable=line, transient=True):
        yield


@contextmanager
def _bar() -> Iterator[Callable[[int, int], None]]:
    """It appears on a terminal, once the action tells how far it is."""
    with ExitStack() as stack:

        @cache
        def start(total: int) -> Callable[[int], None]:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            bar = stack.enter_context(
                Progress(*columns, console=Console(stderr=True), transient=True)
            )
            task = bar.add_task("Working", total=total)
            return lambda done: bar.update(task, completed=done)

        yield lambda done, total: start(total)(done) if sys.stderr.isatty() else None


def _parameter(parameter: Parameter) -> click.Parameter:
    if parameter.type is tuple:
        return click.Argument([parameter.name], nargs=-1)
    if parameter.positional:
        return click.Argument(
            [parameter.name],
            required=parameter.required,
            callback=lambda context, _, given: read_value(parameter, given),
        )
    return click.Option(
        [f"--{parameter.name.replace('_', '-')}"],
        type=click.Choice(parameter.choices) if parameter.choices else parameter.type,
        is_flag=parameter.type is bool,
        default=parameter.default,
        show_default=bool(parameter.default) and "Default" not in parameter.meaning,
        help=parameter.meaning,
    )
