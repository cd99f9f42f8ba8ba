from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import Gateway


@pytest.fixture
def open_gateway():
    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(closing(Gateway(*given, **options)))
