"""The table of settings: each one's name, type, default and meaning, in one place."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any


class SettingError(ValueError):
    """A setting is unknown or has a bad value. The message names it and what it takes."""


@dataclass(frozen=True)
class Amount:
    """A number of tokens, or a share of some whole."""

    tokens: int = 0
    share: float = 0.0

    def of(self, whole: float) -> float:
        return self.tokens or self.share * whole


@dataclass(frozen=True)
class Cap:
    characters: int
    head_share: float = 0.8


@dataclass(frozen=True)
class Profile:
    checkpoint: int
    recent: int


PROFILES = {
    "light": Profile(10_000, 30_000),
    "balanced": Profile(6_000, 20_000),
    "aggressive": Profile(3_000, 10_000),
}


@dataclass(frozen=True)
class Kind:
    """A type of value: how it is read, and how an error or the help text describes it."""

    read: Callable[[str], Any]
    takes: str
    metavar: str
    keeps_case: bool = False
    is_private: bool = False
    """A project's file, which comes from anyone with a checkout, may only turn it off."""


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
    if text in ("off", "false"):
        return None
    characters, colon, head = text.partition(":")
    return Cap(_count(characters, 200), _share(head) if colon else Cap.head_share)


def _choice(*names: str) -> Kind:
    def read(text: str) -> str:
        _require(text in names)
        return text

    return Kind(read, f"{', '.join(names[:-1])} or {names[-1]}", "|".join(names))


def _tokens(least: int) -> Kind:
    return Kind(lambda text: _count(text, least), f"{least} tokens or more, such as 8k", "N")


def _models(text: str) -> tuple[str, ...]:
    # A file can give a TOML list, which arrives in its printed form.
    names = tuple(name.strip(" []'") for name in text.split(","))
    _require(all(names) and ("none" not in names or len(names) == 1))
    return ("none",) if text.lower() in ("none", "off", "false") else names


def _name(text: str) -> str:
    _require(text)
    return text


def _url(text: str) -> str:
    _require(re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text))
    return text


def _number(unit: str) -> Kind:
    return Kind(lambda text: _count(text, 1), f"a number of {unit}", "N")


_THRESHOLD = Kind(_amount, "a share of the budget (0.7, 70%) or tokens (90k)", "0.7|90k")


def _setting(default: Any, kind: Kind, meaning: str, shown: str = "") -> Any:
    metadata = {"kind": kind, "meaning": meaning, "default": shown or default}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    budget: Amount | None = _setting(
        None,
        Kind(_budget, "tokens (64k), a share of the window (50%) or window", "64k|50%|window"),
        "The most that a request may hold.",
        "the window less the output limit, at most 200k",
    )
    mode: str = _setting(
        "auto",
        _choice("auto", "record", "off"),
        "auto compacts; record only stores; off only forwards.",
    )
    profile: str = _setting(
        "balanced", _choice(*PROFILES), "The sizes of the checkpoint and the recent steps."
    )
    checkpoint_tokens: int | None = _setting(
        None, _tokens(100), "The checkpoint's allowance.", "from the profile"
    )
    keep_recent: int | None = _setting(
        None, _tokens(0), "Tokens of recent steps that a revision keeps.", "from the profile"
    )
    window: int | None = _setting(
        None, _tokens(1000), "The model's context window.", "looked up by model"
    )
    swap_at: Amount = _setting(
        Amount(share=0.70), _THRESHOLD, "Past this, revise at a cheap moment.", "0.70"
    )
    recut_at: Amount = _setting(Amount(share=0.85), _THRESHOLD, "Past this, revise now.", "0.85")
    observation_cap: Cap | None = _setting(
        None,
        Kind(_cap, "200 characters or more, then a head share if you like (5k:0.8), or off", "N"),
        "Shorten each tool result to this many characters.",
        "off",
    )
    compaction: str = _setting(
        "auto",
        _choice("auto", "off", "on"),
        "The host's own compaction, under run: auto gives it our checkpoint where the host takes "
        "one; off also stops it from starting by itself; on leaves it alone.",
    )
    summarizer: tuple[str, ...] = _setting(
        ("auto",),
        Kind(
            _models, "auto, none, or models between commas", "auto|none|MODEL[,MODEL]", True, True
        ),
        "The models that write summaries, tried in order. auto is the session's own.",
        "auto",
    )
    summarizer_url: str | None = _setting(
        None,
        Kind(_url, "an http or https base URL with no login or query", "URL", True, True),
        "An OpenAI-compatible server for summaries. Its key is UNABRIDGED_SUMMARIZER_KEY.",
        "the session's upstream",
    )
    explore_model: str | None = _setting(
        None,
        Kind(_name, "a model's name", "MODEL", True, True),
        "The model that looks into a tangled span before it is summarized.",
        "the summarizer",
    )
    summarizer_concurrency: int | None = _setting(
        None, _number("calls"), "Calls at once to one server.", "4, or 1 for a local server"
    )
    summarizer_timeout: int = _setting(120, _number("seconds"), "How long one call may take.")
    summarizer_output: int = _setting(
        4096, _tokens(100), "The output limit of one call, reasoning included."
    )


TABLE: dict[str, Field[Any]] = {entry.name: entry for entry in fields(Settings)}


def read_setting(name: str, value: object) -> Any:
    if name not in TABLE:
        close = difflib.get_close_matches(name, TABLE, 1)
        hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(TABLE)}"
        raise SettingError(f"unknown setting {name!r}; {hint}")
    kind: Kind = TABLE[name].metadata["kind"]
    try:
        text = str(value).strip()
        return kind.read(text if kind.keeps_case else text.lower())
    except ValueError:
        # A URL that is refused may hold a key.
        given = "" if kind.is_private else f", not {value!r}"
        raise SettingError(f"{name} takes {kind.takes}{given}") from None


def read_settings(values: Mapping[str, object]) -> dict[str, Any]:
    return {name: read_setting(name, value) for name, value in values.items()}


def make_settings(values: Mapping[str, object]) -> Settings:
    return Settings(**read_settings(values))
