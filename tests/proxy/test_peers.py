"""Telling whose program holds a connection."""

import os
import shutil
import socket
import sys

import pytest

from unabridged.proxy import peers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
with_lsof = pytest.mark.skipif(not shutil.which("lsof"), reason="lsof is not installed")


@pytest.mark.parametrize(
    "owners",
    [
        pytest.param(peers.owners_by_proc, marks=on_linux),
        pytest.param(peers.owners_by_lsof, marks=with_lsof),
    ],
)
@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_connection_has_an_owner_only_while_its_client_holds_it(owners, address):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection((address, server.getsockname()[1]))
        accepted, source = server.accept()
        with accepted:
            with client:
                assert list(owners(source, server.getsockname())) == [os.geteuid()]
            assert not list(owners(source, server.getsockname()))
