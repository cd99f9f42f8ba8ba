"""How the shared statements and their values differ here. `schema.py` adds SQLite's functions."""

import hashlib
import re
from functools import lru_cache
from itertools import count

from unabridged.core.text import encodable
from unabridged.store.sql.database import Whole

_REWRITES = (
    (re.compile(r"IN \(SELECT value FROM json_each\((\?\d*)\)\)"), r"= ANY(\1)"),
    # As an array it is read once and looked up in an index, whatever the planner believes.
    (re.compile(r"message IN (\(SELECT [^()]*\))"), r"message = ANY(ARRAY\1)"),
    (re.compile(r"ON CONFLICT \("), "ON CONFLICT (owner, "),
    (re.compile(r"json_group_array\((\w+)\)"), r"json_agg(\1)::text"),
)
_MARK = re.compile(r"\?(\d*)")

# A text column takes no NUL. It is written as ESCAPE and "0", and ESCAPE as itself and "1".
ESCAPE = "\x01"
SHORTENED = f"{ESCAPE}#"
"""Starts the hash that stands for a name which is too long for an index."""
_LONGEST_NAME = 200


@lru_cache(maxsize=256)
def translated(sql: str) -> str:
    for pattern, replacement in _REWRITES:
        sql = pattern.sub(replacement, sql)
    numbers = count(1)
    return _MARK.sub(lambda mark: f"${mark[1] or next(numbers)}", sql)


def bindable(value: object) -> object:
    if isinstance(value, list):
        return list(map(bindable, value))
    if isinstance(value, Whole):
        return escaped(value)
    return key_of(value) if isinstance(value, str) else value


def escaped(text: str) -> str:
    return str(encodable(text)).replace(ESCAPE, f"{ESCAPE}1").replace("\0", f"{ESCAPE}0")


def unescaped(text: str) -> str:
    return text.replace(f"{ESCAPE}0", "\0").replace(f"{ESCAPE}1", ESCAPE)


def is_long(name: str) -> bool:
    return len(name) > _LONGEST_NAME


def key_of(name: str) -> str:
    if is_long(name):
        return SHORTENED + hashlib.sha256(encodable(name).encode()).hexdigest()
    return escaped(name)
