"""Keeping the port when the service's process ends, so that nobody else can take it.

A waiting shell shares the listening socket. When the service dies, the shell becomes the next
service, and callers queue meanwhile. Windows has no such shell, so there the port falls free.
"""

import os
import shlex
import socket
import subprocess
import sys
from contextlib import suppress

from unabridged.service.state import LOOPBACK, Service

_SOCKET = "UNABRIDGED_SOCKET"
# `read` returns when the service dies. A variable hides the next one's command from `ps`.
_WAITING = ["/bin/sh", "-c", 'read -r _; eval "exec $NEXT"', "unabridged-standby"]


def take_the_port(service: Service) -> socket.socket:
    """From our predecessor, if there was one and the service has not moved since."""
    if number := os.environ.get(_SOCKET):
        with socket.socket(fileno=int(number)) as inherited:
            if inherited.getsockname() == (LOOPBACK, service.port):
                return inherited.dup()
    return socket.create_server((LOOPBACK, service.port), backlog=socket.SOMAXCONN)


class Standby:
    def __init__(self, service: Service, listener: socket.socket) -> None:
        self._service, self._listener = service, listener
        self._shell: subprocess.Popen[bytes] | None = None

    def keep(self) -> None:
        """Starts the waiting shell, unless it runs."""
        if not self._shell or self._shell.poll() is not None:
            self._shell = self._start(_WAITING, NEXT=shlex.join(self._service.daemon_command))

    def hand_over(self) -> None:
        """At an upgrade, starts the next service itself: the shell has the old command."""
        self._start(Service(self._service.folder).daemon_command)
        self.dismiss()

    def dismiss(self) -> None:
        if self._shell:
            self._shell.kill()
            self._shell.communicate()
            self._shell = None

    def _start(self, command: list[str], **variables: str) -> "subprocess.Popen[bytes] | None":
        if sys.platform != "win32":
            with suppress(OSError):
                number = self._listener.fileno()
                return subprocess.Popen(
                    command,
                    env=self._service.environment() | variables | {_SOCKET: str(number)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[number],
                    start_new_session=True,
                )
        return None
