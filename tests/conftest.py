import gc
import os
from contextlib import ExitStack, closing
from pathlib import Path

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.host import PROTOCOLS  # noqa: E402
from tests.support.postgres import Server  # noqa: E402
from tests.support.rig import Rig  # noqa: E402
from unabridged.store import open_store  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    # Or each full collection of garbage goes through every test and library.
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own store and config, and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith("UNABRIDGED_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UNABRIDGED_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UNABRIDGED_SUMMARIZER", "none")
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A HOME of its own, so that `import --all` finds none of the developer's sessions."""
    for name in list(os.environ):
        hosts = ("CLAUDE_CONFIG", "CODEX_", "OPENCODE_", "PI_CODING", "GEMINI_", "GOOGLE_")
        if name.startswith((*hosts, "XDG_DATA", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def shared():
    return Path(os.environ["SHARED_INPUT"])


@pytest.fixture
def start():
    """Starts a proxy with these settings in front of a provider, and stops both afterwards."""
    with ExitStack() as stack:
        yield lambda *given, **settings: stack.enter_context(closing(Rig(*given, **settings)))


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def store(home):
    with closing(open_store(home)) as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres_server():
    with closing(Server()) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """Of an empty database. A test that uses it is marked `postgres`."""
    with postgres_server.database() as url:
        yield url
