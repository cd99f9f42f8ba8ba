"""Whether each host goes through the service, for status and diagnose."""

from dataclasses import dataclass
from pathlib import Path

from unabridged.actions.results import Result
from unabridged.config.installation import HOSTS, InstalledHost, read_installation
from unabridged.core.errors import PlainError
from unabridged.service import Service, choose_port


@dataclass(frozen=True)
class HostState:
    host: str
    installed: bool
    routed: bool
    reason: str
    """Why an installed host is not routed."""
    last_request: float | None
    """Through the service."""


@dataclass(frozen=True)
class Hosts(Result):
    hosts: list[HostState]


def host_states(*, try_the_port: bool) -> list[HostState]:
    """Nothing, if no host is installed. A program that holds the port can be slow to answer."""
    try:
        installed = read_installation().hosts
    except PlainError:
        reason = "its record cannot be read; run `unabridged install`"
        return [HostState(command, False, False, reason, None) for command in HOSTS]
    if not installed:
        return []
    service, states = Service.here(), []
    last, outage = service.last_requests(), _outage(service, try_the_port)
    for command, name in HOSTS.items():
        host = installed.get(command)
        reason = (host.bypass or outage or _fault(host)) if host else ""
        states.append(
            HostState(command, bool(host), bool(host and not reason), reason, last.get(name))
        )
    return states


def _outage(service: Service, try_the_port: bool) -> str:
    if not service.is_set_up:
        return "the service is not set up; run `unabridged install`"
    if try_the_port:
        choose_port(moved := Service(service.folder))
        if moved.port != service.port:
            return "another program holds the service's port; run `unabridged install`"
    return ""


def _fault(host: InstalledHost) -> str:
    try:
        written = b"".join(Path(file).read_bytes() for file in host.edited if host.base_urls)
    except OSError:
        written = b""
    if host.has_its_files and all(url.encode() in written for url in host.base_urls):
        return ""
    return "its files have changed; run `unabridged install`"
