"""Showing what the engine logs, with secrets masked."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from unabridged.core.secrets import mask_secrets
from unabridged.core.text import printable

_LOG_BYTES = 2**20


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(mask_secrets(super().format(record)))


@contextmanager
def logging_to(stream: TextIO, *, verbose: bool) -> Iterator[None]:
    """What the engine has to say; with `verbose`, each stage too, and when."""
    layout = "%(session)s: %(message)s"
    if verbose:
        layout = f"%(asctime)s.%(msecs)03d {layout}"
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Lines(layout, "%H:%M:%S", defaults={"session": "unabridged"}))
    logger = logging.getLogger("unabridged")
    level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def log_to_file(path: Path, *, verbose: bool) -> None:
    """For the rest of the process. It names no session, so `forget` leaves nothing in it."""
    from logging.handlers import RotatingFileHandler

    handler = RotatingFileHandler(path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_Lines("%(asctime)s %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("unabridged").setLevel(logging.DEBUG if verbose else logging.INFO)
