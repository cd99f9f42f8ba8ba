"""The table of settings: each one's name, type, default and meaning, in one place."""

import functools
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, NamedTuple

from unabridged.core.errors import PlainError
from unabridged.core.settings import values
from unabridged.core.settings.values import SWITCH, Amount, Cap, Kind, choice, number, path, tokens


class SettingError(PlainError, ValueError):
    """A setting is unknown or has a bad value. The message names it and what it takes."""


class Profile(NamedTuple):
    checkpoint: int
    recent: int


PROFILES = {
    "light": Profile(10_000, 30_000),
    "balanced": Profile(6_000, 20_000),
    "aggressive": Profile(3_000, 10_000),
}

_MODES = ("auto", "mirror", "manual", "record", "off")
CALL_TOKENS, PASS_TOKENS = 60_000, 250_000


def _setting(
    topic: str, default: Any, kind: Kind, meaning: str, shown: str = "", private: bool = False
) -> Any:
    """A private setting can spend, leak or write elsewhere, so a project may only turn it off."""
    spelled = ("on" if default else "off") if isinstance(default, bool) else default
    metadata = {"topic": topic, "kind": kind, "meaning": meaning, "default": shown or spelled}
    return field(default=default, metadata=metadata | {"private": private or kind.is_private})


_view = functools.partial(_setting, "The view")
_summaries = functools.partial(_setting, "Summaries", private=True)
_editing = functools.partial(_setting, "Editing")
_hosts = functools.partial(_setting, "Hosts")
_tracing = functools.partial(_setting, "Tracing", private=True)


@dataclass(frozen=True)
class Settings:
    budget: Amount | None = _view(
        None,
        values.BUDGET,
        "The most that a request may hold.",
        "the window less the output limit, at most 200k",
    )
    mode: str = _view(
        "auto",
        choice(*_MODES, levels=tuple(reversed(_MODES))),
        "auto compacts; mirror leaves that to the model; manual waits for compact; record only "
        "stores; off only forwards.",
    )
    profile: str = _view(
        "balanced", choice(*PROFILES), "The sizes of the checkpoint and the recent steps."
    )
    checkpoint_tokens: int | None = _view(
        None, tokens(100), "The checkpoint's allowance.", "from the profile"
    )
    keep_recent: int | None = _view(
        None, tokens(0), "Tokens of recent steps that a revision keeps.", "from the profile"
    )
    window: int | None = _view(
        None, tokens(1000), "The model's context window.", "looked up by model"
    )
    fallback_window: int | None = _view(
        None, tokens(1000), "The window of a model that cannot be looked up.", "a budget of 128k"
    )
    swap_at: Amount = _view(
        Amount(share=0.70), values.AMOUNT, "Past this, revise at a cheap moment.", "0.70"
    )
    recut_at: Amount = _view(Amount(share=0.85), values.AMOUNT, "Past this, revise now.", "0.85")
    observation_cap: Cap | None = _view(
        None, values.CAP, "Shorten each tool result to this many characters.", "off"
    )
    compaction: str = _view(
        "auto",
        choice("auto", "off", "on", levels=("off", "auto")),
        "The host's own compaction: auto gives it our checkpoint where the host takes "
        "one; off also stops it from starting by itself; on leaves it alone.",
    )
    layout: str = _view(
        "prefix",
        choice("prefix", "suffix"),
        "suffix revises by deleting and puts new text last, so that llama.cpp can reuse its cache.",
    )
    pointers: bool = _view(
        True,
        values.ON_OR_OFF,
        "Quote a passage that has left the view when your new message bears on it.",
    )
    project_memory: str = _view(
        "auto",
        choice("auto", "on", "off", levels=("off",)),
        "Tell a new session the project's rules, and where earlier work stands. auto is on under "
        "run and install, and off for serve.",
        private=True,
    )
    estimate_factor: float | None = _view(
        None,
        values.FACTOR,
        "The provider's tokens for each of ours, until it has reported a count.",
        "what the model showed before, or 1",
    )

    handover: str = _summaries(
        "auto",
        choice("auto", "request", "tool", "off", levels=("off",)),
        "How the working model is asked for its notes before a cut: by a request of our own, or "
        "through its note tool. auto is request where we may spend, else tool. A request sends "
        "the whole view, so with max_call_tokens or max_pass_tokens set the tool is used.",
    )
    summarizer: tuple[str, ...] = _summaries(
        ("auto",),
        values.MODELS,
        "The models that write summaries, tried in order. session is the session's own; auto is "
        "that too, but only at a known metered API or a local server that takes no key.",
        "auto",
    )
    summarizer_url: str | None = _summaries(
        None,
        values.URL,
        "An OpenAI-compatible server for summaries. Its key is UNABRIDGED_SUMMARIZER_KEY.",
        "the session's upstream",
    )
    explore_model: str | None = _summaries(
        None,
        values.MODEL,
        "The model that looks into a tangled span before it is summarized.",
        "the summarizer",
    )
    summarizer_concurrency: int | None = _summaries(
        None, number("calls"), "Calls at once to one server.", "4, or 1 for a local server"
    )
    summarizer_timeout: int = _summaries(120, number("seconds"), "How long one call may take.")
    summarizer_output: int = _summaries(
        4096, tokens(100), "The output limit of one call, reasoning included."
    )
    max_call_tokens: int | None = _summaries(
        None, tokens(1000), "The most that one call may cost.", f"{CALL_TOKENS}"
    )
    max_pass_tokens: int | None = _summaries(
        None, tokens(1000), "The most that a round of summaries may cost.", f"{PASS_TOKENS}"
    )
    max_pass_calls: int | None = _summaries(
        None, number("calls"), "The most calls in a round of summaries.", "no limit"
    )
    max_heal_tokens: int = _summaries(120_000, tokens(1000), "The most that one heal may cost.")
    heal_window: int = _summaries(12_000, tokens(1000), "How much of the log a heal reads a call.")
    ask_timeout: int = _summaries(120, number("seconds"), "How long the reader of ask may take.")

    mirror: bool = _editing(False, SWITCH, "Keep the mirror file in auto mode too.")
    mirror_dir: str | None = _editing(
        None,
        path("a folder"),
        "Where mirror files are kept.",
        "mirrors in the data folder",
        private=True,
    )
    reasoning: bool = _editing(True, SWITCH, "Show the model's thinking in the mirror.")
    gate: str = _editing(
        "fit",
        choice("fit", "shrink", "none", levels=("shrink", "fit")),
        "An edit that makes the view larger: fit takes it while the reserve stays free; shrink "
        "refuses it; none takes it.",
    )
    reserve: int = _editing(2048, tokens(0), "Tokens kept free for the model to make an edit in.")
    remind_at: tuple[float, ...] | None = _editing(
        None,
        values.SHARES,
        "Tell the model when the view passes each of these shares of the budget.",
        "25%,50%,75% in mirror mode, else off",
    )
    remind_cooldown: Amount = _editing(
        Amount(share=0.1),
        values.AMOUNT_OR_OFF,
        "After an edit, hold those reminders until the view has grown by this much.",
        "10%",
    )
    guard: str = _editing(
        "withhold",
        choice("withhold", "off", levels=("off",)),
        "At the limit in mirror mode: withhold takes out old tool results; off makes a checkpoint.",
    )
    trailer: bool = _editing(False, SWITCH, "End each step's last result with the view's size.")
    one_tool: bool = _editing(False, SWITCH, "Ask the provider for one tool call a reply.")
    steering: str = _editing(
        "none",
        path("a file, house or none", "none", "house"),
        "Advice on managing context, added to the system prompt: your file, or our house brief.",
    )
    compact_prompt: str = _editing(
        "default",
        path("a file or default", "default"),
        "What compact says to the model in mirror mode.",
    )

    recall_scope: str = _hosts(
        "project",
        choice("project", "all", levels=("project",)),
        "Which sessions the model's tools can read: those of its own project, or all.",
        private=True,
    )
    skill: bool = _hosts(True, SWITCH, "Give the host a skill on editing and recall.")
    commands: bool = _hosts(True, SWITCH, "Give the host the /ctx command.")
    aliases: bool = _hosts(
        False, SWITCH, "Also give it /clm, /clm-compact, /lossless-* and /smart-compact."
    )

    verbose: bool = _tracing(False, SWITCH, "Trace each stage of a request or a summary.")
    dump_requests: bool = _tracing(
        False,
        SWITCH,
        "Save the latest request bodies as sent, under requests in the data folder.",
    )

    @property
    def revises(self) -> bool:
        return self.mode in ("auto", "mirror", "manual")

    @property
    def call_cap(self) -> int:
        return self.max_call_tokens or CALL_TOKENS

    @property
    def has_mirror(self) -> bool:
        return self.mode == "mirror" or (self.revises and self.mirror)


TABLE: dict[str, Field[Any]] = {entry.name: entry for entry in fields(Settings)}


FIXED_AT_START = ("mirror_dir", "skill", "commands", "aliases", "verbose")
"""The launcher acts on these, so one session cannot change them."""


def kind_of(name: str) -> Kind:
    if name not in TABLE:
        import difflib

        close = difflib.get_close_matches(name, TABLE, 1)
        hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(TABLE)}"
        raise SettingError(f"unknown setting {name!r}; {hint}")
    kind: Kind = TABLE[name].metadata["kind"]
    return kind


def read_setting(name: str, value: object) -> Any:
    kind = kind_of(name)
    try:
        text = str(value).strip()
        return kind.read(text if kind.keeps_case else text.lower())
    except ValueError:
        # A URL that is refused may hold a key.
        given = "" if kind.is_private else f", not {value!r}"
        raise SettingError(f"{name} takes {kind.takes}{given}") from None


def level(name: str, value: object) -> int:
    """How much a value switches on: 0 is off. All values of a size are on one level."""
    levels, read = kind_of(name).levels, read_setting(name, value)
    return levels.index(read) if read in levels else len(levels) + 1


def is_users_alone(name: str, value: object) -> bool:
    return bool(TABLE[name].metadata["private"]) and level(name, value) > 0


def project_may_set(name: str, value: str, own: Mapping[str, str]) -> bool:
    """A project's file comes with a clone, so it never goes above what the user has set."""
    if is_users_alone(name, value):
        return False
    # This mode switches the mirror on, whatever the setting of that name says.
    if name == "mode" and read_setting(name, value) == "mirror" and own.get("mirror") == "off":
        return False
    return name not in own or level(name, value) <= level(name, own[name])


def read_settings(given: Mapping[str, object]) -> dict[str, Any]:
    return {name: read_setting(name, value) for name, value in given.items()}


def make_settings(given: Mapping[str, object]) -> Settings:
    return _settings_of(tuple((name, str(value)) for name, value in given.items()))


@functools.lru_cache(64)
def _settings_of(given: tuple[tuple[str, str], ...]) -> Settings:
    return Settings(**read_settings(dict(given)))
