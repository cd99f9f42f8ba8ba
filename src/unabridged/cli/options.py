"""Flags made from the table of settings."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from unabridged.config import Config, load_config
from unabridged.core.settings import TABLE


def setting_options(names: Collection[str] = TABLE) -> list[click.Parameter]:
    return [
        click.Option(
            [f"--{name.replace('_', '-')}"],
            metavar=entry.metadata["kind"].metavar,
            help=f"{entry.metadata['meaning']} Default: {entry.metadata['default']}.",
        )
        for name, entry in TABLE.items()
        if name in names
    ]


def json_option() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


def take_config(given: dict[str, Any]) -> Config:
    """Removes the settings' flags from `given`."""
    return load_config({name: given.pop(name, None) for name in TABLE}, Path.cwd())
