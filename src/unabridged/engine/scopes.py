"""Which project, and so which settings, each request to a proxy has.

A host names its folder in a header, or states it in its prompt. Its side requests and subagents
may do neither, and a later prompt may state another, so a session keeps the first one.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from unabridged.config.layers import project_files
from unabridged.config.live import LiveConfig, Problem
from unabridged.config.scope import Scope
from unabridged.dialects.requests import Origin, named_folder, origin
from unabridged.engine.arrival import Arrival
from unabridged.engine.notices import Notices
from unabridged.engine.recent import Recent
from unabridged.store import Store, StoreError

_MOST_KEPT, _LONGEST_FOLDER = 2000, 4096


class _Place(NamedTuple):
    folder: str
    main_session: str
    """The session itself, or the one whose subagent it is."""


def _is_here(folder: str) -> bool:
    """One that has been deleted, such as a worktree, still has the project's file above it."""
    return os.path.isabs(folder) and bool(os.path.isdir(folder) or project_files(folder))  # noqa: PTH112, PTH117


class Scopes:
    def __init__(self, store: Store, notices: Notices, base: Scope, *, many_hosts: bool) -> None:
        """`base` is for requests that name no folder of this machine."""
        self._store, self._notices, self._many_hosts = store, notices, many_hosts
        self.base = base if many_hosts else replace(base, started_in=base.project)
        self._config = LiveConfig(base.settings)
        self._places: Recent[tuple[str, str], _Place] = Recent(_MOST_KEPT)
        """By user and session."""

    def of_request(self, given: Scope, arrival: Arrival) -> Scope:
        # A side request can quote anything, so only a turn settles the session's folder.
        stated = arrival.folder[:_LONGEST_FOLDER]
        return self.of_headers(given, arrival.headers, stated, arrival.kind == "turn")

    def of_headers(
        self, given: Scope, headers: Mapping[str, str], stated: str = "", settles: bool = False
    ) -> Scope:
        user = given.user
        if user != self.base.user and not given.is_remote:
            # Another user may not have us read the settings of any folder that they name.
            return replace(self.of_session(self.base, ""), user=user)
        place = self._place(user, sender := origin(headers))
        folder = named_folder(headers) or place.folder or (stated if settles else "")
        if sender.session:
            self._places.put((user, sender.session), _Place(folder, place.main_session))
        scope, problems = self._scope(given, folder or stated, place.main_session)
        for text, file in problems:
            self._notices.tell_once(scope, text, file)
        return scope

    def of_session(self, given: Scope, session: str, folder: str = "") -> Scope:
        """For a tool or a command. `folder` serves while the session has none."""
        place = self._place(given.user, Origin(session=session))
        return self._scope(given, place.folder or folder, place.main_session)[0]

    def _scope(self, given: Scope, folder: str, main_session: str) -> tuple[Scope, list[Problem]]:
        if given.is_remote:
            return replace(given, project=folder), []
        if not _is_here(folder):
            folder = self.base.project
        config, problems = self._config.of(folder := os.path.normpath(folder))
        session = main_session if self._many_hosts else ""
        scope = replace(self.base, project=folder, settings=config, session=session)
        if self._many_hosts and folder == self.base.project:
            # Requests that name no folder may be of any number of projects.
            scope = replace(scope, wants_project_memory=False)
        return scope, problems

    def _place(self, user: str, origin: Origin) -> _Place:
        own = self._known_place(user, origin.session)
        if own and own.folder:
            return own
        return (
            self._known_place(user, origin.parent)
            or own
            or _Place("", origin.parent or origin.session)
        )

    def _known_place(self, user: str, name: str) -> _Place | None:
        if (place := self._places.get((user, name))) or not name:
            return place
        with suppress(StoreError):
            if session := self._store.of_user(user).session(name):
                has_folder = session.project != self.base.stored_project
                return _Place(
                    session.project[:_LONGEST_FOLDER] if has_folder else "", session.parent or name
                )
        return None
