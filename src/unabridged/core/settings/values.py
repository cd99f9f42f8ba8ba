"""The kinds of value that settings take, and how each is read from what people type."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

_ON, _OFF = ("on", "true", "yes", "1"), ("off", "false", "no", "0")
# What people write where a model's name goes, and do not mean as one.
_NOT_A_MODEL = {
    **dict.fromkeys((*_OFF, "none", "n", "never", "null", "disable", "disabled"), "none"),
    **dict.fromkeys((*_ON, "auto", "y", "default", "enable", "enabled"), "auto"),
    "session": "session",
}


class Amount(NamedTuple):
    """A number of tokens, or a share of some whole."""

    tokens: int = 0
    share: float = 0.0

    def of(self, whole: float) -> float:
        return self.tokens or self.share * whole


@dataclass(frozen=True)
class Cap:
    characters: int
    head_share: float = 0.8


class Kind(NamedTuple):
    """A type of value: how it is read, and how an error or the help text describes it."""

    read: Callable[[str], Any]
    takes: str
    metavar: str
    keeps_case: bool = False
    is_private: bool = False
    """It names a server, or a model to pay for."""
    words: tuple[str, ...] = ()
    """The values that it knows by name."""
    is_path: bool = False
    """Whether a value that is not in `words` names a file or a folder."""
    levels: tuple[Any, ...] = ()
    """Values in order, from off to the one that does most. An unlisted value ranks above all."""


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _count(text: str, least: int) -> int:
    match = re.fullmatch(r"(\d{1,3}(?:[_,]\d{3})+|\d{1,12})|(\d{1,9}(?:\.\d+)?) ?([km])", text)
    if not match:
        raise ValueError
    if match[1]:
        number = int(match[1].replace(",", ""))
    else:
        number = round(float(match[2]) * (1000 if match[3] == "k" else 1_000_000))
    _require(number >= least)
    return number


def _share(text: str) -> float:
    share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    _require(0 < share <= 1)
    return share


def _amount(text: str) -> Amount:
    try:
        return Amount(share=_share(text))
    except ValueError:
        return Amount(tokens=_count(text, 100))


def _budget(text: str) -> Amount:
    return Amount(share=1.0) if text == "window" else _amount(text)


def _cap(text: str) -> Cap | None:
    if text in _OFF:
        return None
    characters, colon, head = text.partition(":")
    return Cap(_count(characters, 200), _share(head) if colon else Cap.head_share)


def choice(*names: str, levels: tuple[str, ...] = ()) -> Kind:
    def read(text: str) -> str:
        _require(text in names)
        return text

    takes = f"{', '.join(names[:-1])} or {names[-1]}"
    return Kind(read, takes, "|".join(names), words=names, levels=levels)


def tokens(least: int) -> Kind:
    return Kind(lambda text: _count(text, least), f"{least} tokens or more, such as 8k", "N")


def _models(text: str) -> tuple[str, ...]:
    # A file can give a TOML list, which arrives in its printed form.
    given = (name.strip(" []'") for name in text.split(","))
    names = tuple(_NOT_A_MODEL.get(name.lower(), name) for name in given)
    _require(all(names) and ("none" not in names or len(names) == 1))
    return names


def _model(text: str) -> str | None:
    _require(text)
    return None if text.lower() in _NOT_A_MODEL else text


def _url(text: str) -> str:
    _require(re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text))
    return text


def number(unit: str) -> Kind:
    return Kind(lambda text: _count(text, 1), f"a number of {unit}", "N")


def _switch(text: str) -> bool:
    _require(text in (*_ON, *_OFF))
    return text in _ON


def _shares(text: str) -> tuple[float, ...]:
    if text in (*_OFF, "none", "[]"):
        return ()
    pieces = [piece.strip("[]'") for piece in re.split(r"[\s,/]+", text)]
    # In 25/50/75% the last sign applies to every number.
    percent = "%" if text.endswith("%") else ""
    shares = {_share(p if p.endswith("%") or "." in p else p + percent) for p in pieces if p}
    _require(shares)
    return tuple(sorted(shares))


def _factor(text: str) -> float:
    _require(0.5 <= float(text) <= 4)
    return float(text)


def path(takes: str, *words: str) -> Kind:
    """A path, or one of `words`, which are in order from the one that does least."""

    def read(text: str) -> str:
        _require(text and "\0" not in text)
        return text.lower() if text.lower() in words else text

    metavar = "|".join(("PATH", *words))
    return Kind(read, takes, metavar, True, words=words, is_path=True, levels=words)


ON_OR_OFF = Kind(_switch, "on or off", "on|off", words=("on", "off"), levels=(False,))
SWITCH = ON_OR_OFF._replace(metavar="")
"""The same, but its flags take no value: `--mirror`, `--no-mirror`."""
BUDGET = Kind(_budget, "tokens (64k), a share of the window (50%) or window", "64k|50%|window")
AMOUNT = Kind(_amount, "a share of the budget (0.7, 70%) or tokens (90k)", "0.7|90k")
AMOUNT_OR_OFF = Kind(
    lambda text: Amount() if text in (*_OFF, "0%") else _amount(text),
    "a share of the budget (10%), tokens (5k) or off",
    "10%|5k|off",
    levels=(Amount(),),
)
SHARES = Kind(
    _shares, "shares of the budget between commas (50%,75%) or off", "50%,75%|off", levels=((),)
)
FACTOR = Kind(_factor, "a number from 0.5 to 4", "X")
CAP = Kind(
    _cap,
    "200 characters or more, then a head share if you like (5k:0.8), or off",
    "N",
    levels=(None,),
)
MODELS = Kind(
    _models,
    "auto, session, none, or models between commas",
    "auto|session|none|MODEL[,MODEL]",
    keeps_case=True,
    is_private=True,
    levels=(("none",),),
)
MODEL = Kind(_model, "a model's name", "MODEL", True, True, levels=(None,))
URL = Kind(_url, "an http or https base URL with no login or query", "URL", True, True)
