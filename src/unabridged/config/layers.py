"""Reading settings from files, variables and flags."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

from unabridged.config.aliases import ALIASES, in_our_names
from unabridged.config.errors import blaming
from unabridged.config.places import user_file
from unabridged.config.projects import folders_around
from unabridged.config.prompts import PROMPTS, admit_prompt
from unabridged.core.settings.table import (
    TABLE,
    SettingError,
    Settings,
    is_users_alone,
    kind_of,
    make_settings,
    project_may_set,
    read_setting,
)
from unabridged.core.settings.values import MODELS
from unabridged.core.text import decoded

PROJECT_FILE = ".unabridged.toml"
USER, PROJECT = "user file", "project file"
_BACKSLASH = r"a path with backslashes needs single quotes, as in steering = 'C:\notes\brief.md'"
Tables = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Layer:
    source: str
    """user file, project file, variable or flag."""
    values: Mapping[str, str]
    models: Tables = field(default_factory=dict)
    """Values for the models whose names match a pattern."""
    place: str = ""
    """The file's path or the variable's name."""

    def for_model(self, model: str) -> "Layer":
        return self.with_tables([each for each in self.models if fnmatchcase(model, each)])

    def with_tables(self, patterns: list[str]) -> "Layer":
        """With these models' values as its own, and no tables."""
        values = dict(self.values)
        for pattern in patterns:
            values |= self.models.get(pattern, {})
        return replace(self, values=values, models={})

    def entries(self) -> list[tuple[str, str]]:
        return [entry for each in (self.values, *self.models.values()) for entry in each.items()]


@dataclass(frozen=True)
class Config:
    layers: tuple[Layer, ...] = ()
    """The weakest first."""

    @classmethod
    def of(cls, flags: Mapping[str, object]) -> "Config":
        """These values, and no file or variable."""
        return cls((Layer("flag", checked(flags)),))

    @property
    def flags(self) -> dict[str, str]:
        return next((dict(layer.values) for layer in self.layers if layer.source == "flag"), {})

    def layers_for(self, model: str) -> list[Layer]:
        """What each source sets for this model, less what a project may not."""
        return _allowed([layer.for_model(model) for layer in self.layers])

    def values(self, model: str = "") -> dict[str, str]:
        return _merged(self.layers_for(model))

    def without_project(self) -> "Config":
        return Config(tuple(layer for layer in self.layers if layer.source != PROJECT))

    def settings(self, model: str = "") -> Settings:
        return make_settings(self.values(model))

    def for_any_model(self) -> Iterator[Settings]:
        """The settings with no model's table, then with the tables of each pattern."""
        for pattern in ("", *(pattern for layer in self.layers for pattern in layer.models)):
            layers = [layer.with_tables(["*", pattern]) for layer in self.layers]
            yield make_settings(_merged(_allowed(layers)))


def _merged(layers: list[Layer]) -> dict[str, str]:
    return {name: value for layer in layers for name, value in layer.values.items()}


def _allowed(layers: list[Layer]) -> list[Layer]:
    own = _merged([layer for layer in layers if layer.source != PROJECT])

    def narrowed(project: Layer) -> Layer:
        kept = {k: v for k, v in project.values.items() if project_may_set(k, v, own)}
        return replace(project, values=kept)

    return [narrowed(layer) if layer.source == PROJECT else layer for layer in layers]


def load_config(flags: Mapping[str, object], folder: Path) -> Config:
    """Reads and checks every source, so that a bad value stops a command before it starts."""
    config = read_config(flags, folder)
    overruled: set[str] = set()
    for layer in reversed(config.layers):
        entries = [entry for entry in layer.entries() if entry[0] not in overruled]
        with blaming(layer.place):
            if layer.source == PROJECT:
                entries = [entry for entry in entries if may_count(*entry, config)]
                check_prompts(entries, Path(layer.place).parent.resolve())
            else:
                check_prompts(entries)
        overruled |= layer.values.keys()
    return config


def may_count(name: str, value: str, config: Config) -> bool:
    """Whether the user's own settings let a project's value through, for any model."""
    own = config.without_project().layers
    tables = [values for layer in own for values in layer.models.values() if name in values]
    return any(project_may_set(name, value, each) for each in (_merged(list(own)), *tables))


def read_config(flags: Mapping[str, object], folder: Path, draft: str = "") -> Config:
    """Opens none of the files that the settings name. A draft stands for the user's file."""
    has_file = draft or user_file().is_file()
    layers = [file_layer(USER, user_file(), draft)] if has_file else []
    if files := project_files(str(folder)):
        refuse_private(project := file_layer(PROJECT, Path(files[0])), layers)
        layers.append(off_inherited(project, (file_layer(PROJECT, Path(e)) for e in files[1:])))
    given = {name: value for name, value in flags.items() if value is not None}
    ours = _variables({f"UNABRIDGED_{name.upper()}": name for name in TABLE})
    ours += Config.of(given).layers
    theirs = {alias.variable: alias.variable for alias in ALIASES if alias.variable}
    # It may be set only to keep the old plugin out of our way, and would stop the log.
    if Config((*layers, *ours)).without_project().values().get("aliases") != "on":
        del theirs["CLM_ENABLED"]
    return Config((*layers, *_variables(theirs), *ours))


def _variables(names: Mapping[str, str]) -> list[Layer]:
    """From each variable's name to that of its setting or alias."""
    layers = []
    for variable, name in names.items():
        if value := os.environ.get(variable):
            with blaming(variable):
                layers.append(Layer("variable", checked({name: value}), place=variable))
    return layers


def project_files(folder: str) -> list[str]:
    """The nearest first."""
    paths = (os.path.join(each, PROJECT_FILE) for each in folders_around(folder))  # noqa: PTH118
    return [*filter(os.path.isfile, paths)]


def off_inherited(nearest: Layer, outer: Iterable[Layer]) -> Layer:
    """Only the nearest file counts, but one that says nothing of the mode does not undo `off`."""
    modes = (each.values["mode"] for each in chain([nearest], outer) if "mode" in each.values)
    is_off = read_setting("mode", next(modes, "auto")) == "off"
    return replace(nearest, values={**nearest.values, "mode": "off"}) if is_off else nearest


def parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"not valid TOML: {error}{_hint(text, str(error))}") from None


def _hint(text: str, error: str) -> str:
    """For the line that the error names, if a common slip would explain it."""
    lines, number = text.rstrip().split("\n"), re.search(r"at line (\d+)", error)
    line = lines[min(int(number[1]), len(lines)) - 1] if number else lines[-1]
    value = line.partition("=")[2].strip()
    if "\\" in value.partition("#")[0] and not value.startswith("'"):
        return f"; {_BACKSLASH}"
    if value and not re.match(r"""["'[{]|(true|false|[\d.]+)\s*(#|$)""", value):
        return '; text or a value with a unit needs straight quotes, as in budget = "64k"'
    return ""


def file_layer(source: str, path: Path, draft: str = "") -> Layer:
    with blaming(path):
        table = parse_toml(draft or decoded(path.read_bytes()))
        models = table.pop("models", {})
        if not isinstance(models, dict) or not all(
            isinstance(values, dict) and not any(isinstance(v, dict) for v in values.values())
            for values in models.values()
        ):
            raise SettingError('give each model a table with a quoted name: [models."gpt-5.5"]')
        by_model = {name: checked(values, path.parent) for name, values in models.items()}
        return Layer(source, checked(table, path.parent), by_model, str(path))


def refuse_private(project: Layer, users: list[Layer]) -> None:
    """Such a value never counts. Once the user's file has the setting, it is passed over."""
    decided = {name for layer in users for name, _ in layer.entries()}
    for name, value in project.entries():
        if name not in decided and is_users_alone(name, value):
            raise SettingError(
                f"{project.place}: a project cannot set {name}; put your choice in {user_file()}"
            )


def checked(values: Mapping[str, object], folder: Path = Path()) -> dict[str, str]:
    """As text that means the same in any folder."""
    return {name: _spelled(name, value, folder) for name, value in in_our_names(values).items()}


def _spelled(name: str, value: Any, folder: Path) -> str:
    if isinstance(value, dict | list) and kind_of(name).is_path:
        raise SettingError(f"{name} takes {kind_of(name).takes}, not {value!r}")
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    read = read_setting(name, value)
    if names_a_path(name, read):
        # In double quotes, C:\temp is valid TOML, and holds a tab.
        if re.search(r"[\b\t\n\f\r]", str(value)):
            raise SettingError(f"{name} holds a control character; {_BACKSLASH}")
        # Unlike Path's methods, these do not raise for an unknown user or a loop of links.
        return os.path.realpath(folder / os.path.expanduser(str(read)))  # noqa: PTH111
    if isinstance(read, bool):
        return "on" if read else "off"
    if kind_of(name) is MODELS:
        return ",".join(read)
    if isinstance(value, list):
        return ",".join(map(str, value)) or "off"
    return str(read if kind_of(name).is_path else value).strip()


def names_a_path(name: str, value: object) -> bool:
    return kind_of(name).is_path and value not in kind_of(name).words


def check_prompts(entries: list[tuple[str, str]], project: Path | None = None) -> None:
    for name, value in entries:
        if name in PROMPTS and names_a_path(name, value):
            admit_prompt(name, value, project)
