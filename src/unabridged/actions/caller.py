"""Who is calling an action, and so which sessions it means and may read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from unabridged.actions.action import ActionError
from unabridged.config import store_place
from unabridged.config.scope import Scope
from unabridged.core.secrets import mask_secrets
from unabridged.core.settings.table import Settings
from unabridged.recall.reach import same_project
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.records import Session

if TYPE_CHECKING:
    from unabridged.engine.engine import Engine
    from unabridged.summarize.endpoints import Endpoint


class Presenter(NamedTuple):
    """Drawing, which is a layer above, for an action that shows results to a model or a file."""

    as_text: Callable[[object], str]
    as_html: Callable[[object], str]
    call_tool: Callable[["Caller", str, Mapping[str, Any]], str]


@dataclass(frozen=True)
class Caller:
    store: Store
    scope: Scope
    session_id: str | None = None
    """None stands for the latest session of the folder."""
    is_model: bool = False
    in_host: bool = False
    """The id is a host's own for a conversation, which may not have made a request yet."""
    confined: bool = False
    """It may read no other session."""
    recall_scope: str = ""
    """For the reader of one question, in place of the setting."""
    flags: dict[str, str] = field(default_factory=dict)
    """Settings given for this one command."""
    engine: "Engine | None" = None
    """Set in a proxy, which holds its sessions' credentials."""
    show_progress: Callable[[int, int], None] = lambda done, total: None
    store_url: str | None = field(default=None, repr=False)
    """From `--store`."""

    @property
    def place(self) -> Path | str:
        """Where the store is, for an action that opens it by itself."""
        return self.store.folder or store_place(self.store_url)

    @property
    def is_operator(self) -> bool:
        """Whether it is at a shell with `--user`, where its folder names none of the projects."""
        return bool(self.scope.user) and not self.in_host

    @property
    def is_local(self) -> bool:
        """Whether its sessions are those that this machine's hosts and proxies know by id."""
        return not self.scope.user and not self.store.is_shared

    @property
    def folder(self) -> Path:
        return Path(self.scope.project)

    @property
    def author(self) -> Literal["user", "model"]:
        return "model" if self.is_model else "user"

    @property
    def is_remote_host(self) -> bool:
        """A gateway's user. They have no commands, and their projects are only names."""
        return self.scope.is_remote and not self.is_operator

    def host(self) -> "Endpoint | None":
        """How the session's host reaches its model, if its turns come through this process."""
        from unabridged.engine.cache import SessionKey

        key = SessionKey(self.scope.user, self.session_id or "")
        return self.engine.schedule.endpoints.get(key) if self.engine else None

    def settings(self, session: Session) -> Settings:
        """For a command: its flags, then the session's own settings, then the scope's."""
        model = session.last_turn.model
        standing = self.scope.settings_for(model, session.settings)
        implied = {}
        # A session that runs with no summarizer keeps that, until a command names one.
        if ("none",) in (standing.summarizer, session.last_turn.used_settings.summarizer):
            implied["summarizer"] = "auto" if "summarizer_url" in self.flags else "none"
        return self.scope.settings_for(model, session.settings | implied | self.flags)

    def session(self) -> Session:
        if self.in_host:
            return self._own()
        if self.session_id is not None:
            return self.store.session(self.session_id) or self.named(self.session_id)
        sessions = self.in_project()
        if not sessions and self.is_operator:
            raise ActionError(f"{self.scope.user} has no session")
        if not sessions:
            elsewhere = "see `unabridged sessions --all` and pass --session ID"
            nowhere = "none has gone through the proxy yet"
            raise ActionError(
                f"no session in {self.folder}; {elsewhere if self.store.sessions() else nowhere}"
            )
        # A subagent's session is often the latest, and seldom the one that is meant.
        return next((session for session in sessions if not session.parent), sessions[0])

    def named(self, name: str) -> Session:
        """By its id, or by the start of one. For a remote host it may be a bare one."""
        found = [each for each in self.readable() if name and _is_short_for(name, each)]
        if session := next((each for each in found if each.id == name), None):
            return session
        ids = {each.id for each in found}
        found = [each for each in found if each.parent not in ids]
        if len(found) != 1:
            problem = f"{len(found)} sessions start with" if found else "no session is named"
            listing = (
                "grep with scope all" if self.is_remote_host else "`unabridged sessions --all`"
            )
            hint = self.restriction() or f"see {listing}"
            raise ActionError(f"{problem} {name!r}; {hint}")
        return found[0]

    def restriction(self) -> str | None:
        """What keeps this caller from reading every session, in words."""
        if self.confined:
            return "only this session can be read"
        if self.is_model and (self.recall_scope or self._recall_scope()) != "all":
            who = "operator" if self.is_remote_host else "user"
            return f"only this project's sessions can be read, unless the {who} sets recall_scope"
        return None

    def _recall_scope(self) -> str:
        session = self._own()
        # Outside the proxy, its flags and variables are known only from the latest request.
        given = session.last_turn.settings | self.scope.settings.flags | session.settings
        return self.scope.settings_for(session.last_turn.model, given).recall_scope

    def readable(self) -> list[Session]:
        """Every look-up starts from these, so no answer tells of any other. The latest first.

        A remote host gets bare ones, since a fleet has thousands.
        """
        if self.confined:
            return [self._own()]
        sessions = self.store.sessions(bare=self.is_remote_host)
        return same_project(self._own(), sessions, self.scope) if self.restriction() else sessions

    def _own(self) -> Session:
        if session := self.store.session(self.session_id or ""):
            return session
        raise ActionError(
            "nothing is stored for this conversation yet; its log starts with its first "
            "request through the proxy"
        )

    def in_project(self) -> list[Session]:
        """The sessions of this folder, or else of the nearest project that holds it."""
        sessions = self.store.sessions()
        if self.is_operator:
            return sessions
        for folder in (self.folder, *self.folder.parents):
            # A session belongs where its host worked, and also just where its proxy was started.
            found = [
                session
                for session in sessions
                if Path(session.project) == folder
                or Path(session.started_in) == folder == self.folder
            ]
            # A checkout with no session of its own is part of a project all the same.
            if not found and (folder / ".git").exists():
                found = self.of_project()
            if found:
                return found
        return []

    def of_project(self) -> list[Session]:
        """The sessions of this folder's project, from all of its worktrees and subfolders."""
        return same_project(
            Session("", project=str(self.folder)), self.store.sessions(), self.scope
        )

    def log(self, name: str = "") -> Log:
        session = self.named(name) if name else self.session()
        if not (log := self.store.log(session.id)):
            raise ActionError(f"session {session.id} has been deleted")
        return log

    def shown(self, text: str, *, foreign: bool = False) -> str:
        """Stored text as this caller may see it."""
        return mask_secrets(text) if self.is_model or foreign else text


def _is_short_for(name: str, session: Session) -> bool:
    """In a subagent's `PARENT.AGENT`, the parent's id may be cut too."""
    parent, dot, own = name.rpartition(".")
    whole = f"{session.parent}.{own}" if dot and session.parent.startswith(parent) else name
    return session.id.startswith((name, whole))
