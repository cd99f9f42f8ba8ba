"""What a shell offers for sessions and settings. Click does the rest."""

import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

import click
from click.shell_completion import CompletionItem

from unabridged.actions.users import check_user
from unabridged.config import store_place
from unabridged.config.scope import LOCAL_USER
from unabridged.core.errors import PlainError
from unabridged.core.settings.table import TABLE, kind_of
from unabridged.store import open_store

_FILES = CompletionItem("", type="file")
Offer = Callable[[click.Context], Iterable[str | CompletionItem]]


class _Offered(click.types.StringParamType):
    def __init__(self, offer: Offer) -> None:
        self._offer = offer

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        offered = list(self._offer(ctx))
        words = [each for each in offered if isinstance(each, str) and each.startswith(incomplete)]
        # Shells take words or files, not both.
        if not words and _FILES in offered:
            return [_FILES]
        return list(map(CompletionItem, words))


def add_completion(command: click.Command) -> None:
    offers: dict[str, Offer] = {"session": _sessions, "source": lambda _: [*_sessions(_), _FILES]}
    offers["file"] = offers["paths"] = lambda _: [_FILES]
    if command.name == "config":
        offers["key"] = lambda _: [*TABLE, "reset", "import"]
        offers["value"] = lambda context: _values(context.params.get("key"))
    for parameter in command.params:
        if parameter.type is click.STRING and parameter.name in (*offers, *TABLE):
            parameter.type = _Offered(offers.get(parameter.name or "") or _flag(parameter))


def _flag(parameter: click.Parameter) -> Offer:
    return lambda _: _values(parameter.name)


def _values(name: str | None) -> list[str | CompletionItem]:
    if name not in TABLE:
        return [*TABLE] if name == "reset" else [_FILES]
    kind = kind_of(name or "")
    return [*kind.words, _FILES] if kind.is_path else [*kind.words]


def _sessions(context: click.Context) -> list[str]:
    url, user = context.params.get("store"), context.params.get("user")
    with suppress(PlainError), closing(open_store(store_place(url), create=False)) as store:
        if user:
            check_user(store, user)
        ids = (each.id for each in store.of_user(user or LOCAL_USER).sessions())
        # An id comes from a header, and a shell puts what it is offered on the line unquoted.
        return [each for each in ids if re.fullmatch(r"[\w.:-]+", each)]
    return []
