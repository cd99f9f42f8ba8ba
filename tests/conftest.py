import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own store and config, and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith("UNABRIDGED_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UNABRIDGED_HOME", str(tmp_path / "home"))
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return tmp_path / "home"


@pytest.fixture
def shared():
    return Path(os.environ["SHARED_INPUT"])
