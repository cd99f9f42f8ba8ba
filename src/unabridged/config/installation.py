"""What `install` has done to each host, kept so that `uninstall` can take it back."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from unabridged.config.places import state_folder
from unabridged.core.errors import PlainError

HOSTS = {
    "claude": "claude-code",
    "codex": "codex",
    "opencode": "opencode",
    "pi": "pi",
    "gemini": "gemini",
}
"""Each host's command, and the name that its sessions are stored under."""


@dataclass(frozen=True)
class Entry:
    """A value of ours in a file of the user's."""

    keys: list[str]
    value: Any
    in_list: bool = False
    """Whether it joins a list under those keys."""
    depth: int = field(default=0, compare=False)
    """How many of the keys were there before."""
    replaced: Any = field(default=None, compare=False)


@dataclass(frozen=True)
class EditedFile:
    before: str | None
    """None if we made the file."""
    after: str
    entries: list[Entry]


@dataclass(frozen=True)
class InstalledHost:
    folder: str
    """The host's own, which holds its settings."""
    service: str
    """The folder of the service that it was given."""
    files: list[str]
    """Those that are wholly ours."""
    edited: dict[str, EditedFile]
    base_urls: list[str]
    """Those that were written into the host's settings."""
    bypass: str
    """Why its requests go around the service, if they do."""

    @property
    def has_its_files(self) -> bool:
        return all(Path(file).is_file() for file in self.files)


@dataclass
class Installation:
    hosts: dict[str, InstalledHost] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Those that we made."""

    def as_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()


def installation_file() -> Path:
    return state_folder() / "installed.json"


def read_installation() -> Installation:
    try:
        saved = json.loads(installation_file().read_bytes())
        for host in saved["hosts"].values():
            for path, file in host["edited"].items():
                entries = [Entry(**each) for each in file.pop("entries")]
                host["edited"][path] = EditedFile(**file, entries=entries)
        hosts = {name: InstalledHost(**host) for name, host in saved["hosts"].items()}
        return Installation(hosts, saved["folders"])
    except (FileNotFoundError, NotADirectoryError):
        return Installation()
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        raise PlainError(
            f"cannot read {installation_file()}, the record of what `install` changed; "
            "restore it, or delete it and run `unabridged install`"
        ) from None
