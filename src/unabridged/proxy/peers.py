"""Whose program is at the other end of a connection on loopback.

The system is asked, since a secret in the base URL would not stay one: Codex takes that URL only
on its command line, which every user can read, and agents print their environment.
"""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from unabridged.config.scope import LOCAL_USER

Endpoint = tuple[str, int]
"""Over IPv6 two more numbers follow."""

_UNKNOWN = "another user"
_LSOF = "/usr/sbin/lsof" if sys.platform == "darwin" else "lsof"
_LSOF_SECONDS = 30
# An IPv6 socket that reaches an IPv4 address is listed under ::ffff:ADDRESS.
_TABLES = {"tcp": b"", "tcp6": bytes(10) + b"\xff\xff"}


def user_of(client: Endpoint, server: Endpoint) -> str:
    """Who holds the client's socket. Root can read the store anyway, so it counts as this user."""
    if sys.platform == "win32":
        return _UNKNOWN
    name = _UNKNOWN
    for owner in (owners_by_proc if sys.platform == "linux" else owners_by_lsof)(client, server):
        if owner in (os.geteuid(), 0):
            return LOCAL_USER
        name = f"uid {owner}"
    return name


def can_be_told(address: str) -> bool:
    """Whether this system can say who holds a socket. It is tried on a connection to ourselves."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with (
        socket.create_server((address, 0), family=family) as server,
        socket.create_connection(server.getsockname()[:2]) as client,
    ):
        return user_of(client.getsockname(), server.getsockname()) == LOCAL_USER


def owners_by_proc(client: Endpoint, server: Endpoint) -> Iterator[int]:
    for table, prefix in ({"tcp6": b""} if ":" in server[0] else _TABLES).items():
        ends = [_as_listed(prefix, client), _as_listed(prefix, server)]
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            for line in (each for each in lines if ends[0] in each):
                _, *listed, _, _, _, _, owner, _, inode = line.split()[:10]
                # A socket that its program has closed has no inode, and is listed as root's.
                if listed == ends and inode != "0":
                    yield int(owner)


def _as_listed(prefix: bytes, endpoint: Endpoint) -> str:
    words = memoryview(prefix + ip_address(endpoint[0]).packed).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{endpoint[1]:04X}"


def owners_by_lsof(client: Endpoint, server: Endpoint) -> Iterator[int]:
    """Its output has a line `uUID` for each process, then `nFROM->TO` for each socket."""
    command = [_LSOF, "-bnPw", "-Fun", f"-iTCP:{client[1]}"]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LSOF_SECONDS
        )
        owner = -1
        for line in done.stdout.decode(errors="replace").splitlines():
            if line.startswith("u"):
                owner = int(line[1:])
            elif re.sub(r"[][]", "", line) == "n{}:{}->{}:{}".format(*client[:2], *server[:2]):
                yield owner
