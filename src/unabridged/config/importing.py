"""Reading other plugins' options from opencode.json or from Pi's settings.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unabridged.config.aliases import (
    ALIASES,
    CLM,
    IMPLIED,
    LOSSLESS,
    MODELS,
    SMART,
    Options,
    converted,
)
from unabridged.config.errors import blaming
from unabridged.config.layers import Layer, checked, names_a_path
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import SettingError
from unabridged.core.text import decoded

_STRING = r'("(?:\\.|[^"\\])*")'
_A_PATH = "a path may be one project's; `unabridged config {} PATH` sets one for all"


@dataclass(frozen=True)
class IgnoredOption:
    name: str
    reason: str


def parse_jsonc(text: str) -> Json:
    """An object, which may have comments and trailing commas. Raises ValueError."""

    def blanked(match: re.Match[str]) -> str:
        # So that an error still names the right line and column.
        return match[1] or re.sub(r"\S", " ", match[0])

    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[\]}])"):
        text = re.sub(f"{_STRING}|{extra}", blanked, text, flags=re.DOTALL)
    try:
        value = json.loads(text if text.strip() else "{}")
    except RecursionError:
        value = None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def import_options(path: Path) -> tuple[Layer, list[IgnoredOption]]:
    """Our settings for them, and each option that was ignored, with the reason."""
    with blaming(path):
        text = decoded(path.read_bytes())
        try:
            plugins = _plugins(parse_jsonc(text))
        except ValueError as error:
            raise SettingError(f"not valid JSON: {error}") from None
        if not plugins:
            raise SettingError(f"it holds no entry for {CLM}, {LOSSLESS} or smartCompact")
    ignored: list[IgnoredOption] = []
    layers = {name: _translated(path, name, options, ignored) for name, options in plugins.items()}
    modes = {name: layer.values.get("mode") for name, layer in layers.items()}
    # A plugin that was switched off has a say only if all were.
    used = [layers[name] for name in layers if modes[name] != "off"] or list(layers.values())
    settings = {name: value for layer in used for name, value in layer.values.items()}
    if modes.get(LOSSLESS) == "auto" and modes.get(CLM) in ("mirror", "record"):
        # The two together: we compact, and the model may edit as well if it could there.
        settings |= {"mode": "auto", "mirror": "on" if modes[CLM] == "mirror" else "off"}
    tables = {name: values for layer in used for name, values in layer.models.items()}
    return Layer("import", settings, tables), ignored


def _translated(path: Path, plugin: str, options: Options, ignored: list[IgnoredOption]) -> Layer:
    settings, tables = dict(IMPLIED.get(plugin, {})), dict[str, dict[str, str]]()
    known = {alias.name: alias for alias in ALIASES if alias.plugin == plugin}
    for name, alias in known.items():
        if alias.setting and options.get(name) is not None:
            with blaming(path if name == alias.setting else f"{path}: {name}"):
                ours = converted(alias, options[name], options)
                tables |= {model: checked(each) for model, each in ours.pop(MODELS, {}).items()}
                values = checked(ours, path.parent)
            if any(names_a_path(*entry) for entry in values.items()):
                ignored.append(IgnoredOption(name, _A_PATH.format(alias.setting)))
            else:
                settings |= values
    ignored += [
        IgnoredOption(name, known[name].note if name in known else "it has no counterpart")
        for name in options
        if name not in known or not known[name].setting
    ]
    return Layer(plugin, settings, tables)


def _plugins(file: Json) -> dict[str, Options]:
    found: dict[str, Any] = {}
    lists = (file.get(key) for key in ("plugin", "plugins"))
    for entry in (each for listed in lists if isinstance(listed, list) for each in listed):
        match entry:
            case [str(package), options] | {"package": str(package), "options": options}:
                pass
            case str(package) | [str(package)] | {"package": str(package)}:
                options = {}
            case _:
                continue
        # A name may have a version after it, or be part of a path.
        found |= dict.fromkeys({CLM, LOSSLESS} & set(re.split(r"[/\\@#.:]", package)), options)
    if keys := [key for key in ("smartCompact", "semanticCompact") if key in file]:
        found[SMART] = file[keys[0]]
    if wrong := [plugin for plugin, options in found.items() if not isinstance(options, dict)]:
        raise ValueError(f"the options of {wrong[0]} are not an object")
    return {plugin: found[plugin] for plugin in (LOSSLESS, CLM, SMART) if plugin in found}
