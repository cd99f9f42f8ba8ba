"""For tests that can do without windows and prices, since each look-up starts a process."""

from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def without_the_catalog():
    # Windows are replaced above their cache, which would keep the empty answer for later tests.
    with (
        patch("unabridged.engine.load.look_up_window", return_value=None),
        patch("unabridged.engine.catalog._apart", return_value=None),
    ):
        yield
