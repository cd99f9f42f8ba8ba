"""Settings for a proxy that outlives edits to their files, and serves many projects."""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from unabridged.config.layers import (
    PROJECT,
    PROJECT_FILE,
    USER,
    Config,
    Layer,
    file_layer,
    may_count,
    names_a_path,
    refuse_private,
)
from unabridged.config.places import user_file
from unabridged.config.prompts import PROMPTS, confine_prompt
from unabridged.core.settings.table import SettingError


class _Stamp(NamedTuple):
    path: str
    version: tuple[int, ...]


class Problem(NamedTuple):
    text: str
    file: _Stamp
    """As it was saved, so that a slip that is made again is news."""


class _Reading(NamedTuple):
    stamps: tuple[_Stamp | None, ...]
    config: Config
    problems: list[Problem]


class LiveConfig:
    """A file is read again only when it has changed. A bad one keeps its last good values."""

    def __init__(self, start: Config | None = None) -> None:
        layers = start.layers if start else ()
        self._fixed = [each for each in layers if each.source not in (USER, PROJECT)]
        self._last_good = {each.place: each for each in layers if each not in self._fixed}
        self._user_file, self._lock = str(user_file()), threading.Lock()
        self._readings: dict[str, _Reading] = {}
        """By the project's file."""

    def of(self, folder: str) -> tuple[Config, list[Problem]]:
        """The settings in force there, and what is wrong with their files."""
        stamps = user, project = _stamp(self._user_file), _nearest_project_file(folder)
        name = project.path if project else ""
        with self._lock:
            if name not in self._readings or self._readings[name].stamps != stamps:
                self._readings[name] = _Reading(stamps, *self._read(user, project))
            return self._readings[name][1:]

    def _read(self, user: _Stamp | None, project: _Stamp | None) -> tuple[Config, list[Problem]]:
        problems: list[Problem] = []
        layers = [self._layer(USER, user, [], problems)] if user else []
        if project:
            layer = self._layer(PROJECT, project, layers, problems)
            layers.append(_confined(layer, project, Config((*layers, *self._fixed)), problems))
        return Config((*layers, *self._fixed)), problems

    def _layer(
        self, source: str, file: _Stamp, earlier: list[Layer], problems: list[Problem]
    ) -> Layer:
        path = file.path
        try:
            layer = file_layer(source, Path(path))
            if source == PROJECT:
                refuse_private(layer, earlier)
        except SettingError as error:
            if path in self._last_good:
                problems.append(Problem(f"{error}; its last good values stay in force", file))
                return self._last_good[path]
            problems.append(Problem(f"{error}; only its good lines count", file))
            return _good_lines(source, Path(path))
        self._last_good[path] = layer
        return layer


def _good_lines(source: str, path: Path) -> Layer:
    """So that a slip elsewhere in the file does not undo `mode = "off"`."""
    values: dict[str, str] = {}
    with suppress(OSError):
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        for line in filter(None, lines):
            if line.lstrip().startswith("["):
                break
            with suppress(SettingError):
                values |= file_layer(source, path, draft=line).values
    return Layer(source, values, place=str(path))


def _confined(project: Layer, file: _Stamp, own: Config, problems: list[Problem]) -> Layer:
    """Without the prompts that lie outside its folder. Of the rest, only committed text is read."""
    folder, outside = Path(project.place).parent.resolve(), set()
    users = {value for layer in own.layers for _, value in layer.entries()}
    for name, value in project.entries():
        if name not in PROMPTS or not names_a_path(name, value) or value in users:
            continue
        if Path(value).is_relative_to(folder):
            confine_prompt(value, folder)
            continue
        outside.add(value)
        if may_count(name, value, own):
            text = f"{project.place}: {name}: a project cannot set a path outside it"
            problems.append(Problem(text, file))

    def kept(values: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in values.items() if value not in outside}

    tables = {pattern: kept(values) for pattern, values in project.models.items()}
    return replace(project, values=kept(project.values), models=tables)


def _nearest_project_file(folder: str) -> _Stamp | None:
    """With os.path, which is quicker than pathlib: each request asks."""
    while not (found := _stamp(os.path.join(folder, PROJECT_FILE))):  # noqa: PTH118
        folder, inner = os.path.dirname(folder), folder  # noqa: PTH120
        if folder == inner:
            break
    return found


def _stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _Stamp(path, version) if S_ISREG(status.st_mode) else None
