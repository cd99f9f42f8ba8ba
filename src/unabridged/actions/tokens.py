"""The tokens of a gateway's users. They are no row of the table, so no host can reach them."""

import re
import secrets
import time
from dataclasses import dataclass

from unabridged.actions.action import ActionError
from unabridged.actions.results import Result
from unabridged.actions.users import known_users
from unabridged.store import Store
from unabridged.store.records import Token, token_hash

# A name is also a folder's, on file systems that ignore case or keep some names for devices.
_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9._@-]{0,63}")


@dataclass(frozen=True)
class NewToken(Result):
    user: str
    token: str


@dataclass(frozen=True)
class User:
    user: str
    token_created: float | None
    """None if they have no token, and only their data is left."""


@dataclass(frozen=True)
class Users(Result):
    users: list[User]


@dataclass(frozen=True)
class Revoked(Result):
    user: str


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ActionError(
            "a user's name is up to 64 lower-case letters, digits and . _ - @, starts with a "
            "letter or digit, and is not a device's, such as nul"
        )
    return name


def create_token(store: Store, name: str) -> NewToken:
    token = f"unabridged_{secrets.token_hex(32)}"
    if not store.tokens.add(Token(checked_name(name), token_hash(token), time.time())):
        raise ActionError(f"{name} has a token; to replace it, run `token revoke {name}` first")
    return NewToken(name, token)


def list_users(store: Store) -> Users:
    created = {each.user: each.created for each in store.tokens.all()}
    return Users([User(name, created.get(name)) for name in known_users(store)])


def revoke_token(store: Store, name: str) -> Revoked:
    if not store.tokens.revoke(checked_name(name)):
        raise ActionError(f"{name} has no token; see `unabridged token list`")
    return Revoked(name)
