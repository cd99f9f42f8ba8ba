from contextlib import ExitStack

import pytest

from tests.summarize.models import honest
from tests.support.provider import Provider, serving


@pytest.fixture(autouse=True)
def summarizers_on(home, monkeypatch):
    monkeypatch.setenv("UNABRIDGED_HANDOVER", "off")
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")


@pytest.fixture
def writer():
    """A second provider, which only the summarizer calls. Its base URL is `url`."""
    with ExitStack() as stack:
        provider = Provider(script=honest)
        provider.url = stack.enter_context(serving(provider)) + "/v1"
        yield provider
