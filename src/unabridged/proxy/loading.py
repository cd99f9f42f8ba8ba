"""Loading the proxy quickly, since `run` does so at every launch."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


@contextmanager
def loading_the_proxy() -> Iterator[None]:
    """For the block that imports it. Searching modules for garbage takes a quarter of the time."""
    gc.disable()
    # On import, aiohttp reads all certificates twice, for defaults that our client does not use.
    given = {name: os.environ[name] for name in _CERTIFICATE_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_CERTIFICATE_VARIABLES, os.devnull))
    try:
        yield
    finally:
        for name in _CERTIFICATE_VARIABLES:
            del os.environ[name]
        os.environ.update(given)
        gc.freeze()
        gc.enable()
