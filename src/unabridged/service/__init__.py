"""The service: one proxy for each user, which `install` points the hosts at.

This package is the side of those who use it. `daemon.py` is the process itself.

- `state.py`: what is kept on the disk: the port, a secret, the routes, each host's last request.
- `process.py`: `ensure` that the service runs, `set_up`, `stop`, `take_down`, and `post` to it.
- `standby.py`: the process that keeps the port if the service dies, and takes its place.
- `certificate.py`: TLS, for a host that cannot be made to check the port first.
- `units.py`: the systemd or launchd unit that starts it at login.
- `__main__.py`: `ensure` as a command, for hooks and plugins.

The port is the lock that keeps a second copy from running. Any program could hold it, so nothing is
sent there until the listener has shown that it knows the secret. That check precedes each prompt,
so its code imports only a few modules of the standard library.
"""

from unabridged.service.process import choose_port, ensure, is_running, set_up, stop, take_down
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
