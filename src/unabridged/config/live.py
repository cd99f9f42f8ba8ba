"""Settings for a proxy that outlives edits to their files, and serves many projects."""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from unabridged.config.layers import (
    PROJECT,
    USER,
    Config,
    Layer,
    file_layer,
    may_count,
    names_a_path,
    off_inherited,
    project_files,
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
        """By the nearest project file."""

    def of(self, folder: str) -> tuple[Config, list[Problem]]:
        """The settings in force there, and what is wrong with their files."""
        stamps = tuple(map(_stamp, (self._user_file, *(files := project_files(folder)))))
        name = files[0] if files else ""
        with self._lock:
            if name not in self._readings or self._readings[name].stamps != stamps:
                self._readings[name] = _Reading(stamps, *self._read(*stamps))
            return self._readings[name][1:]

    def _read(self, user: _Stamp | None, *projects: _Stamp | None) -> tuple[Config, list[Problem]]:
        problems: list[Problem] = []
        layers = [self._layer(USER, user, [], problems)] if user else []
        if files := [*filter(None, projects)]:
            read = (self._layer(PROJECT, each, layers, problems) for each in files)
            layer = off_inherited(next(read), read)
            layers.append(_confined(layer, files[0], Config((*layers, *self._fixed)), problems))
        return Config((*layers, *self._fixed)), problems

    def _layer(
        self, source: str, file: _Stamp, earlier: list[Layer], problems: list[Problem]
    ) -> Layer:
        path = file.path
        # A file that cannot be read may be meant to keep its project out of the log.
        layer, outcome = Layer(source, {"mode": "off"}, place=path), "so the mode is off for now"
        try:
            layer, outcome = file_layer(source, Path(path)), "the rest of the file counts"
            if source == PROJECT:
                refuse_private(layer, earlier)
        except SettingError as error:
            if path in self._last_good:
                layer, outcome = self._last_good[path], "its last good values stay in force"
            problems.append(Problem(f"{error}; {outcome}", file))
            return layer
        self._last_good[path] = layer
        return layer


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


def _stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _Stamp(path, version) if S_ISREG(status.st_mode) else None
