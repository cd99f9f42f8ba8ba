import gzip
import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def old_store(home):
    """The released format 1, with the sessions work, fork, chat and responses."""
    home.mkdir(0o700)
    (home / "store.db").write_bytes(unpacked("store-1.db"))
    return home / "store.db"


@pytest.fixture
def next_requests():
    return unpacked("next-requests-1.json")


@pytest.fixture
def old_export():
    return FIXTURES / "export-1.jsonl"


def unpacked(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


@pytest.fixture
def store_2(home):
    """The released format 2. make_format_2.py says what its sessions hold."""
    home.mkdir(0o700)
    (home / "store.db").write_bytes(unpacked("store-2.db"))
    return home / "store.db"


@pytest.fixture
def next_requests_2():
    return json.loads(unpacked("next-requests-2.json"))


@pytest.fixture
def exports_2():
    return json.loads(unpacked("exports-2.json"))
