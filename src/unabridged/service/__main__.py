"""`python -m unabridged.service FOLDER` makes sure that the service runs.

If it cannot, it says why on standard error and exits with 2, on which hosts' hooks stop the prompt.
"""

import sys
from pathlib import Path

from unabridged.service import Service, ensure

if __name__ == "__main__":
    try:
        ensure(Service(Path(sys.argv[1])))
    # After any other exit code, a host would send its key to whatever holds the port.
    except Exception as error:
        print(f"unabridged: {error}", file=sys.stderr)
        sys.exit(2)
