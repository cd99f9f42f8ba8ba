"""unabridged run, and unabridged mcp."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from unabridged.actions.caller import Caller
from unabridged.cli.options import refuse_other_store, setting_options, take_config
from unabridged.cli.output import warn
from unabridged.cli.tracing import logging_to
from unabridged.config import data_folder
from unabridged.config.scope import Scope
from unabridged.store import Store, open_store


@click.command(params=setting_options(), context_settings={"allow_interspersed_args": False})
@click.option(
    "--from",
    "source",
    metavar="SESSION|FILE",
    help="Start the new conversation with the checkpoint and log of this one, from any host.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...], source: str | None, **given: Any) -> None:
    """Run opencode, pi, claude, codex, gemini or any other COMMAND behind the proxy."""
    from unabridged.hosts import launcher
    from unabridged.hosts.launch import LaunchError

    refuse_other_store("run")
    config = take_config(given, traces=False)
    if config.settings().verbose:
        _trace_to_a_file()
    with closing(open_store(data_folder())) as store:
        handoff = _stored(source, store) if source else ""
        try:
            code = launcher.run(command, store, config, handoff, warn)
        except LaunchError as error:
            warn(str(error))
            code = 127
    raise SystemExit(code)


def _trace_to_a_file() -> None:
    """The host has the terminal."""
    from tempfile import mkstemp

    descriptor, path = mkstemp(prefix="unabridged-", suffix=".log")
    context = click.get_current_context()
    file = context.with_resource(os.fdopen(descriptor, "w", encoding="utf-8"))
    context.with_resource(logging_to(file, verbose=True))
    warn(f"the trace is in {path}")


def _stored(source: str, store: Store) -> str:
    from unabridged.cli.replay import open_transcript
    from unabridged.engine.saved.as_a_turn import log_whole

    names_a_file = Path(source).is_file() or "/" in source or source.endswith((".json", ".jsonl"))
    if names_a_file and not store.session(source):
        return log_whole(open_transcript(Path(source)), store)
    return Caller(store, Scope.local()).named(source).id


@click.command()
def mcp() -> None:
    """Serve the model's tools over MCP, on standard input and output."""
    import asyncio

    from unabridged.mcp_server import serve

    asyncio.run(serve())


COMMANDS = (run, mcp)
