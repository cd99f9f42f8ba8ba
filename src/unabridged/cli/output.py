"""Writing to the terminal. Stored text stays text."""

import json
import sys

import click

from unabridged.actions import results
from unabridged.core.text import printable
from unabridged.present import as_text


def show_result(result: results.Result, *, as_json: bool) -> None:
    for warning in result.warnings:
        warn(as_text(warning))
    if as_json:
        click.echo(json.dumps(results.as_json(result), indent=2))
    elif result.exact_text is not None:
        _show_exactly(result.exact_text)
    else:
        show(as_text(result))
    if result.failed:
        sys.exit(1)


def show(text: str) -> None:
    _show_exactly(printable(text).removesuffix("\n") + "\n")


def _show_exactly(text: str) -> None:
    sys.stdout.buffer.write(text.encode("utf-8", "surrogatepass"))
    sys.stdout.flush()


def warn(text: str) -> None:
    click.echo(f"unabridged: {printable(text)}", err=True)
