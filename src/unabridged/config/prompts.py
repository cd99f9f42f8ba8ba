"""Reading the files that `steering` and `compact_prompt` name."""

import os
import subprocess
from pathlib import Path

from unabridged.config.errors import blaming
from unabridged.core.settings.table import SettingError
from unabridged.core.text import decoded

PROMPTS = ("steering", "compact_prompt")
_MOST_BYTES = 32 * 1024

_project_of: dict[str, Path | None] = {}
"""By path, the project whose file named a prompt. Turns read it again, and have only its path."""


def confine_prompt(path: str, project: Path | None) -> None:
    """Of a file that a project named, only the committed text is read, now and on later turns."""
    _project_of[path] = project


def admit_prompt(name: str, path: str, project: Path | None) -> None:
    confine_prompt(path, project)
    read_prompt(name, path)


def read_prompt(name: str, path: str) -> str:
    """The text of the file that a setting names."""
    with blaming(f"{name} file {path}"):
        project = _project_of.get(path)
        data = _committed(Path(path), project) if project else _saved(Path(path))
        if len(data) > _MOST_BYTES:
            raise SettingError(f"over {_MOST_BYTES // 1024} KB; shorten it")
        return decoded(data).replace("\r\n", "\n")


def _saved(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise SettingError("not a regular file")
    with path.open("rb") as file:
        return file.read(_MOST_BYTES + 1)


def _committed(path: Path, project: Path) -> bytes:
    if not path.is_relative_to(project):
        raise SettingError("a project cannot set a path outside it")
    # cat-file runs no hook, filter or monitor. With no protocol allowed, it cannot fetch either,
    # which would run a command from the repository's own configuration.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    blob = f"HEAD:./{path.relative_to(project).as_posix()}"
    with subprocess.Popen(
        ["git", "-C", project, "-c", "core.fsmonitor=false", "cat-file", "blob", blob],
        env=environment | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as git:
        assert git.stdout
        data = git.stdout.read(_MOST_BYTES + 1)
    if git.returncode and not data:
        raise SettingError(
            "a project cannot set a file that git has not committed; "
            "commit it, or name it with a flag"
        )
    return data
