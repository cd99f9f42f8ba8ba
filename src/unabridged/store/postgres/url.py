"""Reading a database's URL without ever repeating its password."""

import re
from contextlib import suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict

from unabridged.core.text import printable
from unabridged.store.errors import StoreError

# With a bare @, / or ? in it, part of a password would be taken for the host or the database.
_UNAMBIGUOUS = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
_PORTS = re.compile(r"[0-9,]*")


def read_url(url: str) -> dict[str, str]:
    """As libpq's parameters. Its own complaints quote the URL, so none is passed on."""
    with suppress(psycopg.Error, UnicodeError):
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if _UNAMBIGUOUS.fullmatch(url) and _PORTS.fullmatch(given.get("port", "")):
            return given
    raise StoreError(
        "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE; "
        "percent-encode any @ / ? & or % in its parts",
        "cannot open",
    )


def location_of(given: dict[str, str]) -> str:
    user = f"{given['user']}@" if "user" in given else ""
    port = f":{given['port']}" if "port" in given else ""
    return printable(f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}")
