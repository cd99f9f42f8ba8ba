"""Whose request it is, and where. Each way in builds one scope, and it comes with each request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from unabridged.config.layers import Config
from unabridged.core.secrets.urls import url_without_keys
from unabridged.core.settings.table import Settings, make_settings
from unabridged.core.text import encodable

LOCAL_USER = ""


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

    def has_project_memory(self, settings: Settings) -> bool:
        wanted = ("on", "auto") if self.wants_project_memory else ("on",)
        return settings.revises and settings.project_memory in wanted

    @property
    def stored_start(self) -> str:
        """The folder that mirror files and notices are kept by."""
        return encodable(self.started_in or self.project)

    def values_for(self, model: str, of_session: Mapping[str, str] | None = None) -> dict[str, str]:
        """Every setting that was given, as text. A session's own come before all others."""
        return {**self.settings.values(model), **(of_session or {})}

    def settings_for(
        self, model: str = "", of_session: Mapping[str, str] | None = None
    ) -> Settings:
        return make_settings(self.values_for(model, of_session))


def storable(values: Mapping[str, str]) -> dict[str, str]:
    """Settings as a turn records them, with no key in them."""
    return {
        name: url_without_keys(value) if name == "summarizer_url" else value
        for name, value in values.items()
    }
