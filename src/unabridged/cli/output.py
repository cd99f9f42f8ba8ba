"""Writing to the terminal. Stored text stays text."""

import json
import re
import sys

import click

from unabridged.core.text import encodable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Control characters are shown, not obeyed."""
    text = encodable(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def show(text: str) -> None:
    show_exactly(printable(text).removesuffix("\n") + "\n")


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def show_exactly(text: str) -> None:
    sys.stdout.buffer.write(text.encode("utf-8", "surrogatepass"))
    sys.stdout.flush()


def warn(text: str) -> None:
    click.echo(f"unabridged: {printable(text)}", err=True)
