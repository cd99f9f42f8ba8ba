"""Every setting, with its value and where that came from."""

from dataclasses import dataclass

from unabridged.config.layers import Layer
from unabridged.core.settings.table import TABLE, kind_of


@dataclass(frozen=True)
class ListedSetting:
    name: str
    value: str
    source: str
    place: str | None
    takes: str
    meaning: str
    choices: list[str]


def list_settings(layers: list[Layer]) -> list[ListedSetting]:
    return [_listed(name, layers) for name in TABLE]


def _listed(name: str, layers: list[Layer]) -> ListedSetting:
    facts, kind = TABLE[name].metadata, kind_of(name)
    default = Layer("default", {name: str(facts["default"])})
    layer = next((each for each in reversed(layers) if name in each.values), default)
    return ListedSetting(
        name=name,
        value=layer.values[name],
        source=layer.source,
        place=layer.place or None,
        takes=kind.takes,
        meaning=facts["meaning"],
        choices=list(kind.words),
    )
