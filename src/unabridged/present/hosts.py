"""Where each host stands."""

import time

from unabridged.actions.hosts import Hosts, HostState
from unabridged.present import draws
from unabridged.present.document import Document, Fields


@draws
def _hosts(result: Hosts) -> Document:
    return [Fields(host_rows(result.hosts))]


def host_rows(hosts: list[HostState]) -> list[tuple[str, str]]:
    rows = []
    for each in hosts:
        state = "routed" if each.routed else f"not routed: {each.reason or 'not installed'}"
        if each.last_request:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.last_request))
            state += f"; last request {when}"
        elif each.routed:
            state += "; no request yet"
        rows.append((each.host, state))
    return rows
