"""forget --all: everything of one user's."""

from contextlib import closing
from dataclasses import dataclass, field

from unabridged.actions.action import ActionError
from unabridged.actions.admin.files import home_of, remove_folders, session_folders
from unabridged.actions.caller import Caller
from unabridged.actions.results import NOT_IN_JSON, Result
from unabridged.config import store_place
from unabridged.store import open_store


@dataclass(frozen=True)
class UserForgotten(Result):
    user: str
    applied: bool
    sessions: int
    folders: list[str]
    is_shared: bool = field(metadata=NOT_IN_JSON)


def forget_user(caller: Caller, apply: bool) -> UserForgotten:
    if not caller.is_operator or caller.session_id is not None:
        raise ActionError("--all erases one user of a gateway; it takes --user, and no --session")
    user, ids = caller.scope.user, caller.store.upkeep.session_ids()
    folders = {path for name in ids for path in session_folders(caller, name)}
    folders |= {home} if (home := home_of(caller)).exists() else set()
    if apply:
        # The token goes first, so that nothing more is stored.
        with closing(open_store(store_place(caller.store_url))) as store:
            store.tokens.revoke(user)
        with closing(caller.store):
            caller.store.upkeep.erase_all()
            caller.store.upkeep.scrub()
        remove_folders(folders)
    return UserForgotten(user, apply, len(ids), sorted(map(str, folders)), caller.store.is_shared)
