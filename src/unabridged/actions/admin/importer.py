"""Storing one source after another."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from unabridged.actions.action import ActionError
from unabridged.actions.admin.diagnose import is_private
from unabridged.actions.admin.files import EXPORTS, home_of
from unabridged.actions.admin.import_sources import Source
from unabridged.actions.caller import Caller
from unabridged.config import folder_name, load_config, mirror_file
from unabridged.config.layers import PROJECT
from unabridged.config.live import LiveConfig
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.engine.saved.importing import add_saved
from unabridged.engine.saved.session import SavedSession
from unabridged.engine.saved.summaries import add_summaries
from unabridged.recall.index import catch_up
from unabridged.store import Store, open_store
from unabridged.store.errors import OtherMessages
from unabridged.transcripts import Transcript
from unabridged.transcripts.model import NoSession
from unabridged.transcripts.traces import file_traces


class WasForgotten(Exception):
    """The user has removed this session, and has not asked for it by name."""


class Importer:
    def __init__(
        self,
        caller: Caller,
        name: str = "",
        titles: Mapping[str, str] | None = None,
        *,
        from_hosts: bool = False,
    ) -> None:
        self._caller, self._name = caller, name
        self._titles, self._from_hosts = titles or {}, from_hosts
        self._config, self._projects = load_config({}, Path.cwd()), LiveConfig()
        self.warnings: list[str] = []

    @cached_property
    def store(self) -> Store:
        """Made once there is something to put in it, so that a bad file makes no store."""
        given = self._caller.store
        return open_store(self._caller.place) if given.is_temporary else given

    def close(self) -> None:
        if "store" in vars(self) and self.store is not self._caller.store:
            self.store.close()

    def take(self, source: Source) -> tuple[str, int]:
        """The session's id, and how many messages were new."""
        if isinstance(content := source.read(), Transcript):
            name, added = self._take_saved(source, content)
        else:
            name, added = self._take_export(source, content)
        catch_up(self.store, [name])
        return name, added

    def _take_export(self, source: Source, rows: list[Json]) -> tuple[str, int]:
        name = rows[0]["id"] = self._name or rows[0]["id"]
        self._leave_forgotten(source, name, rows[0]["parent"])
        self._distrust(rows[0])
        try:
            return name, self.store.transfer.add(name, rows)
        except OtherMessages:
            raise _holds_others(name, source) from None

    def _take_saved(self, source: Source, transcript: Transcript) -> tuple[str, int]:
        transcript.title = self._titles.get(transcript.session) or transcript.title
        transcript.folder = transcript.folder or self._caller.scope.project
        transcript.traces += file_traces(transcript)
        if not source.is_named and self._is_off(transcript.folder):
            left_out = f"the sessions of {transcript.folder} were left out, since its mode is off"
            self.warnings.append(left_out)
            raise NoSession(left_out)
        saved = SavedSession(transcript, time.time())
        name = self._name or saved.id_in(self.store)
        self._leave_forgotten(source, name, transcript.parent, *transcript.later_ids)
        if not source.is_named and self._is_retired(name, max(saved.times)):
            raise WasForgotten
        if transcript.skipped:
            self.warnings.append(f"{source.file}: unreadable records skipped: {transcript.skipped}")
        values = self._config.values(transcript.model)
        try:
            added = add_saved(self.store, saved, name, values, is_hosts_own=self._from_hosts)
        except OtherMessages:
            raise _holds_others(name, source) from None
        if refused := add_summaries(self.store, saved, name):
            self.warnings.append(
                f"{source.file}: summaries left out because the messages do not bear them out: "
                f"{refused}; `heal --apply` writes them anew"
            )
        return name, added

    def _is_off(self, folder: str) -> bool:
        is_here = Path(folder).is_absolute() and not self._caller.scope.is_remote
        layers = self._projects.of(folder)[0].layers if is_here else ()
        return any(each.source == PROJECT and each.values.get("mode") == "off" for each in layers)

    def _leave_forgotten(self, source: Source, *names: str) -> None:
        if not source.is_named and any(map(self.store.upkeep.was_forgotten, names)):
            raise WasForgotten

    def _is_retired(self, name: str, last_used: float) -> bool:
        """Whether `gc` has moved it to an export, and it has not been used since."""
        exports = (home_of(self._caller) / EXPORTS).glob(f"{folder_name(name)}-*.jsonl")
        return not self.store.version(name) and any(
            export.stat().st_mtime >= last_used for export in exports
        )

    def _distrust(self, session: Json) -> None:
        """An export can come from anyone, so it decides no server to call and no file to touch."""
        for name, value in list(session["settings"].items()):
            if is_private(name, value):
                self.warnings.append(
                    f"the session's own {name} was left out; set it again if you want it"
                )
                del session["settings"][name]
        if (brief := session["last_turn"].get("brief", {})).get("mirror"):
            # The engine may write to this path once more, so it must be one of ours. If the system
            # prompt names another, a stand-in path makes the engine renew both.
            owner = session["id"], self._caller.scope.user
            ours = str(mirror_file(self._config.settings(), session["started_in"], *owner))
            elsewhere = str(mirror_file(Settings(), "imported", *owner))
            is_named = ours in brief.get("text", "")
            brief["mirror"] = ours if session["started_in"] and is_named else elsewhere


def _holds_others(name: str, source: Source) -> ActionError:
    return ActionError(
        f"session {name} holds other messages, so {source.file} was not imported; "
        "give --session a new id to keep both"
    )
