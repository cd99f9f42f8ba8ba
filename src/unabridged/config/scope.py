"""Whose request it is, and where. Each way in builds one scope, and it comes with each request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from unabridged.config.layers import Config
from unabridged.config.projects import project_of
from unabridged.core.secrets.urls import url_without_keys
from unabridged.core.settings.table import Settings, kind_of, make_settings, project_may_set
from unabridged.core.text import encodable

LOCAL_USER = ""

_WITHOUT_FILES = {"mirror": "off", "dump_requests": "off"}
_EDITING_BY_TOOL = {"mode": "auto", "remind_at": "25%,50%,75%"}


@dataclass(frozen=True)
class Scope:
    user: str
    project: str
    """The folder that the user works in, unless a request names its own."""
    settings: Config = field(default_factory=Config)
    wants_project_memory: bool = False
    """What `project_memory = auto` means. A program that calls us has not asked for added text."""
    started_in: str = ""
    """Where `run` or `serve` was started. The service has no such folder."""
    session: str = ""
    """Where one proxy serves many hosts: the session whose host is to hear of the request."""
    is_remote: bool = False
    """The caller is on another machine: `project` is only a name, and no file here is theirs."""

    @classmethod
    def local(cls, settings: Config | None = None, folder: Path | str | None = None) -> "Scope":
        """This machine's user, by default in the working folder."""
        return cls(LOCAL_USER, str(Path.cwd() if folder is None else folder), settings or Config())

    @property
    def stored_project(self) -> str:
        """A folder's name can hold bytes that are no text."""
        return encodable(self.project)

    def project_of(self, folder: str) -> str:
        return folder if self.is_remote else project_of(folder)

    def has_project_memory(self, settings: Settings) -> bool:
        wanted = ("on", "auto") if self.wants_project_memory else ("on",)
        return settings.revises and settings.project_memory in wanted

    @property
    def stored_start(self) -> str:
        """The folder that mirror files and notices are kept by."""
        return encodable(self.started_in or self.project)

    def values_for(self, model: str, of_session: Mapping[str, str] | None = None) -> dict[str, str]:
        """Every setting that was given, as text. A session's own come before all others."""
        given = self.settings.values(model)
        if self.is_remote:
            return _remote_values(given, of_session or {})
        return {**given, **(of_session or {})}

    def settings_for(
        self, model: str = "", of_session: Mapping[str, str] | None = None
    ) -> Settings:
        return make_settings(self.values_for(model, of_session))


def _remote_values(operators: dict[str, str], of_session: Mapping[str, str]) -> dict[str, str]:
    """A session is trusted no more than a project's file is, and names no file at all."""
    values = operators | {
        name: value
        for name, value in of_session.items()
        if project_may_set(name, value, operators) and not kind_of(name).is_path
    }
    if values.get("mode", "").lower() == "mirror":
        values = _EDITING_BY_TOOL | values | {"mode": "auto"}
    return values | {name: off for name, off in _WITHOUT_FILES.items() if name in values}


def storable(values: Mapping[str, str]) -> dict[str, str]:
    """Settings as a turn records them, with no key in them."""
    return {
        name: url_without_keys(value) if name == "summarizer_url" else value
        for name, value in values.items()
    }
