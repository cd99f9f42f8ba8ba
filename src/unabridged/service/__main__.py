"""`python -m unabridged.service FOLDER [mcp]`.

It makes sure that the service runs. If it cannot, it says why on standard error and exits with 2,
on which hosts' hooks stop the prompt. With `mcp` it then passes MCP messages between its standard
streams and the service, so that a host has the tools at once, and no token in its settings.
"""

import json
import sys
import threading
from pathlib import Path

from unabridged.service import Service, ServiceError, call, ensure

_INTERNAL_ERROR = -32603
_writing = threading.Lock()


def _pass_on(folder: Path, line: bytes) -> None:
    try:
        message = dict(json.loads(line))
    except (ValueError, TypeError):
        return
    # The service keeps no state between messages, so notifications mean nothing to it.
    if "id" not in message or "method" not in message:
        return
    try:
        ensure(service := Service(folder))
        answer = call(service, "mcp", message, str(Path.cwd()))
    except (ServiceError, OSError) as error:
        failure = {"code": _INTERNAL_ERROR, "message": f"unabridged: {error}"}
        answer = {"jsonrpc": "2.0", "id": message["id"], "error": failure}
    with _writing:
        print(json.dumps(answer), flush=True)


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        ensure(Service(folder))
    # After any other exit code, a host would send its key to whatever holds the port.
    except Exception as error:
        print(f"unabridged: {error}", file=sys.stderr)
        sys.exit(2)
    if sys.argv[2:] == ["mcp"]:
        for line in sys.stdin.buffer:
            threading.Thread(target=_pass_on, args=(folder, line), daemon=True).start()


if __name__ == "__main__":
    main()
