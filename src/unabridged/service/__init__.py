"""The service: one proxy for each user, which `install` points the hosts at.

This package is the side of those who use it. `daemon.py` is the process itself.

- `state.py`: what is kept on the disk: the port, a secret, the routes, each host's last request.
- `process.py`: `ensure` that the service runs, and `set_up`, `stop` and `take_down`.
- `standby.py`: the process that keeps the port if the service dies, and takes its place.
- `certificate.py`: TLS, for a host that cannot be made to check the port first.
- `units.py`: the systemd or launchd unit that starts it at login.
- `__main__.py`: `ensure` as a command, for hooks and plugins.

Whoever holds the port is the one copy. Anything could hold it, so nothing is sent there until the
listener has shown that it knows the secret. That happens before each prompt, which is why the way
there imports only a few modules of the standard library.
"""

from unabridged.service.process import (
    choose_port,
    ensure,
    is_running,
    set_up,
    stop,
    take_down,
)
from unabridged.service.state import Service, ServiceError

__all__ = [
    "Service",
    "ServiceError",
    "choose_port",
    "ensure",
    "is_running",
    "set_up",
    "stop",
    "take_down",
]
