"""Flags made from the table of settings."""

import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import click

from unabridged.config import Config, load_config
from unabridged.core.settings.table import TABLE
from unabridged.core.settings.values import SWITCH


def setting_options(names: Collection[str] = TABLE) -> list[click.Parameter]:
    return [
        _option(name.replace("_", "-"), entry.metadata)
        for name, entry in TABLE.items()
        if name in names
    ]


def _option(flag: str, facts: Mapping[str, Any]) -> click.Option:
    meaning = f"{facts['meaning']} Default: {facts['default']}."
    if facts["kind"] is SWITCH:
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=meaning)
    return click.Option([f"--{flag}"], metavar=facts["kind"].metavar, help=meaning)


def json_option() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


def store_option() -> click.Option:
    """Its value, `store`, is for `config.store_place`."""
    meaning = "A gateway's PostgreSQL database. Default: UNABRIDGED_STORE, else this machine's."
    return click.Option(["--store"], metavar="URL", help=meaning)


def take_config(given: dict[str, Any], *, traces: bool = True) -> Config:
    """Removes the settings' flags from `given`. With `verbose`, the trace goes to stderr."""
    config = load_config({name: given.pop(name, None) for name in TABLE}, Path.cwd())
    if traces and config.settings().verbose:
        from unabridged.cli.tracing import logging_to

        click.get_current_context().with_resource(logging_to(sys.stderr, verbose=True))
    return config
