from contextlib import closing

import pytest

from unabridged.store import open_store


@pytest.fixture
def store(home):
    with closing(open_store(home)) as opened:
        yield opened
