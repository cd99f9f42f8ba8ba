"""The users of a gateway or of a shared `serve`, as its operator sees them."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.config.places import gateway_folder
from unabridged.store import Store


def known_users(store: Store) -> list[str]:
    """Those with a token, or with anything stored or exported."""
    folders = gateway_folder().glob("users/*/") if store.is_shared else ()
    exported = (unquote(folder.name) for folder in folders)
    return sorted({*store.users(), *exported, *(each.user for each in store.tokens.all())})


def as_user(caller: Caller, user: str) -> Caller:
    """Their projects are names from another machine. The folder stays the operator's, for files."""
    scope = replace(caller.scope, user=user, is_remote=True)
    return replace(caller, store=caller.store.of_user(user), scope=scope)


def check_user(store: Store, user: str) -> None:
    """Before `of_user`, which would make a store for a mistyped name."""
    if user not in (known := known_users(store)):
        from difflib import get_close_matches

        close = get_close_matches(user, known, 1)
        hint = f"did you mean {close[0]!r}?" if close else "see `unabridged token list`"
        raise ActionError(f"this store has no user {user!r}; {hint}")


def everyone(caller: Caller) -> Iterator[Caller]:
    """The caller, and each user too if the whole store is the caller's."""
    yield caller
    if not caller.scope.user:
        yield from (as_user(caller, user) for user in caller.store.users())
