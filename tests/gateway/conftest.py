from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import Gateway


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def either_store(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def open_gateway():
    """Name it after a store's fixture, so that the replicas end first."""
    with ExitStack() as stack:

        def opened(*given, **options):
            # With a window, no process is started to look the model up.
            gateway = Gateway(*given, **{"window": "200k"} | options)
            return stack.enter_context(closing(gateway))

        yield opened
