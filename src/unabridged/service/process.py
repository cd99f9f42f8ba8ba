"""Finding out what holds the service's port, and starting, replacing and stopping the service."""

import hashlib
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from unabridged.service.state import LOOPBACK, PREFIX, Service, ServiceError

if TYPE_CHECKING:
    from subprocess import Popen

Json = dict[str, Any]

# A service that is starting holds the port already, and answers once it has loaded.
PATIENCE_SECONDS = 20
# Below those that systems give to outgoing connections.
_PORTS = range(20_000, 32_000)
_MOST_BYTES = 2**26
_WAY_OUT = "To work without it, run `unabridged uninstall`."


class _Stranger(ServiceError):
    def __init__(self, port: int) -> None:
        super().__init__(
            f"port {port} is held by a program that does not answer as the service. "
            "Run `unabridged install` to move to another port."
        )


def ensure(service: Service) -> None:
    """Returns once the service of this installed code holds the port.

    It ends within `PATIENCE_SECONDS`, since a host goes on with the prompt if its hook times out.
    """
    if not service.is_set_up:
        raise ServiceError(
            f"the service is not set up in {service.folder}. Run `unabridged install`."
        )
    started, deadline = None, _deadline()
    running = _running_version(service, deadline)
    if running == version_of(service):
        return
    if running:
        _order(service, "retire", {"version": running}, deadline)
    while time.monotonic() < deadline:
        # A copy also ends if another won the port, so the port is asked after this is noted.
        has_ended = started is not None and started.poll() is not None
        if _running_version(service, deadline):
            return
        if started and has_ended:
            if started.returncode == 0 and not _is_free(service.port):
                raise _Stranger(service.port)
            said = started.communicate()[1].decode(errors="replace").strip()
            cause = said.rpartition("\n")[2] or f"it ended with code {started.returncode}"
            raise ServiceError(f"the service cannot start: {cause}. {_WAY_OUT}")
        if not started:
            started = _start(service)
        time.sleep(0.01)
    raise ServiceError(f"the service did not start in {PATIENCE_SECONDS} seconds. {_WAY_OUT}")


def is_running(service: Service) -> bool:
    try:
        return bool(service.port and _running_version(service, _deadline()))
    except _Stranger:
        return False


def stop(service: Service) -> None:
    """Returns when the process has ended. Requests in flight are cut off."""
    if is_running(service):
        _order(service, "stop", {}, _deadline())


def choose_port(service: Service) -> None:
    """Keeps the port, unless there is none or something else holds it. Writes nothing."""
    import random

    if service.port and (is_running(service) or _is_free(service.port)):
        return
    service.move_to(next(filter(_is_free, random.sample(_PORTS, len(_PORTS)))))


def set_up(service: Service) -> None:
    """Saves the port and the caller's variables, and starts the service with them."""
    from unabridged.service import certificate

    choose_port(service)
    service.save()
    if not certificate.why_not_trusted(service):
        if not certificate.has_certificate(service):
            certificate.make_certificate(service)
            # It reads its key as it starts.
            stop(service)
        certificate.write_trusted(service)
    ensure(service)


def take_down(service: Service) -> None:
    """The history stays. A hook of a host that is still open cannot start the service again."""
    import shutil

    (service.folder / "state.json").unlink(missing_ok=True)
    stop(service)
    shutil.rmtree(service.folder, ignore_errors=True)


def _order(service: Service, route: str, body: Json, deadline: float) -> None:
    """It sends the token, so the listener must just have proved itself. It may be gone by now."""
    with suppress(OSError):
        post(service.control_url, route, body, deadline, service.token)


def version_of(service: Service) -> str:
    """It changes with the service's variables and with any file of ours, so with any upgrade."""
    files = sorted(_files_in(str(Path(__file__).parents[1])))
    return hashlib.sha256(ascii((files, service.environment())).encode()).hexdigest()


def _files_in(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _files_in(entry.path)


def _running_version(service: Service, deadline: float) -> str | None:
    """What `version_of` gave when the service started. None if nothing holds the port."""
    challenge = os.urandom(16).hex()
    try:
        health = post(service.control_url, "health", {"challenge": challenge}, deadline)
        if health.get("proof") == service.proof(challenge):
            return str(health["version"])
    except ConnectionError:
        # A hang-up too, as from a service that is dying. If the port is held, a start will say so.
        return None
    except OSError:
        pass
    raise _Stranger(service.port)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def post(
    url: str, route: str, body: Json, deadline: float | None, token: str = "", project: str = ""
) -> Json:
    """To a control route of any proxy. By hand, since http.client is slow to import."""
    data, address = json.dumps(body), urlsplit(url)
    lines = f"Authorization: Bearer {token}\r\n" if token else ""
    lines += f"X-Unabridged-Project: {quote(os.fsencode(project))}\r\n" if project else ""
    opening = f"POST {PREFIX}{route} HTTP/1.0\r\nContent-Length: {len(data)}\r\n{lines}\r\n"
    answer = bytearray()
    with socket.socket(socket.AF_INET6 if "[" in address.netloc else socket.AF_INET) as link:
        link.settimeout(_left_until(deadline))
        link.connect((address.hostname or "", address.port or 0))
        link.sendall((opening + data).encode())
        while len(answer) < _MOST_BYTES and (chunk := link.recv(2**16)):
            answer += chunk
            link.settimeout(_left_until(deadline))
    if not answer:
        raise ConnectionResetError("it hung up")
    head, _, content = answer.partition(b"\r\n\r\n")
    with suppress(ValueError, TypeError, RecursionError):
        if head.startswith(b"HTTP/1.0 200"):
            return dict(json.loads(content))
    raise OSError("it refused the request")


def _deadline() -> float:
    return time.monotonic() + PATIENCE_SECONDS


def _left_until(deadline: float | None) -> float | None:
    seconds = None if deadline is None else deadline - time.monotonic()
    if seconds is not None and seconds <= 0:
        raise TimeoutError("it did not answer in time")
    return seconds


def _start(service: Service) -> "Popen[bytes]":
    import subprocess

    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        return subprocess.Popen(
            service.daemon_command,
            cwd=service.folder.anchor,
            env=service.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            creationflags=flags,
        )
    except OSError as error:
        raise ServiceError(f"the service cannot start: {error}. {_WAY_OUT}") from None
