"""The options and commands of the plugins that we replace, and what each is here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from unabridged.core.settings.table import TABLE, SettingError

CLM, LOSSLESS, SMART = "opencode-clm", "opencode-lossless", "pi-smart-compact"

Options = Mapping[str, Any]


class Alias(NamedTuple):
    plugin: str
    name: str
    setting: str = ""
    """Empty if it has no counterpart; the note then says why."""
    variable: str = ""
    convert: Callable[[Any, Options], Any] = lambda value, _: value
    """From the value and the options beside it, to our value or to several settings."""
    note: str = ""
    also: tuple[str, ...] = ()
    """The other settings that it gives."""


def _words(meanings: Options) -> Callable[[Any, Options], Any]:
    return lambda value, _: meanings.get(str(value).strip().lower(), value)


def _switch(on: Any, off: Any) -> Callable[[Any, Options], Any]:
    return _words(dict.fromkeys(("on", "true", "yes", "1"), on) | dict.fromkeys(_OFF, off))


def _shares(value: Any, _: Options) -> Any:
    """Above 1, a bare number is a percentage."""
    pieces = value if isinstance(value, list) else str(value).replace(",", " ").split()
    text = "/".join(map(str, pieces)) or "off"
    return f"{text}%" if text.replace("/", "").isdigit() and text != "0" else text


def _models(value: Any, _: Options) -> str:
    if isinstance(value, bool):
        return str(value)
    names = value if isinstance(value, list) else value.split(",")
    return ",".join(name.split("/", 1)[-1] for name in names)


def _zone(value: Any, _: Options) -> Options:
    return {"swap_at": value, "recut_at": round(int(value) * 1.18)}


def _sizes(profiles: Any, options: Options) -> Options:
    chosen = _PROFILE_OF_MODE.get(options.get("mode", ""), options.get("profile", "balanced"))
    sizes = profiles.get(chosen, {})
    names = {"summaryBudgetTokens": "checkpoint_tokens", "keepRecentTokens": "keep_recent"}
    return {new: sizes[old] for old, new in names.items() if old in sizes}


def _ignored(plugin: str, reason: str, *names: str) -> list[Alias]:
    return [Alias(plugin, name, note=reason) for name in names]


_OFF = ("off", "false", "no", "0", "none")
_PROFILE_OF_MODE = {"fast": "aggressive", "balanced": "balanced", "thorough": "light"}
_CLM_MODES = {
    "edit": "mirror",
    "notices-only": {"mode": "auto", "mirror": "off", "remind_at": "25%,50%,75%"},
}
_STEERING = dict.fromkeys(_OFF, "none") | {"house-brief": "house", "house-brief.md": "house"}
_NO_PROVIDER = "without the provider's name; the model is called at the session's own upstream"
_OF_THE_BUDGET = "a share of the budget, where it was one of the window"
_ITS_SWITCH = "it switches the old plugin; ours is mode = off"

IMPLIED = {LOSSLESS: {"mode": "auto"}, CLM: {"mode": "mirror"}}
"""What listing a plugin asks for, before any of its options."""

# Where two options give one setting, the later row wins.
# fmt: off
ALIASES = (
    Alias(CLM, "mode", "mode", "CLM_MODE", _words(_CLM_MODES),
          "edit is mirror; notices-only is auto with reminders"),
    Alias(CLM, "editing", "mode", "", _switch("mirror", "off"), "on is mirror"),
    Alias(CLM, "budget", "budget", "CLM_BUDGET"),
    Alias(CLM, "reserve", "reserve", "CLM_RESERVE"),
    Alias(CLM, "remindAt", "remind_at", "CLM_REMIND_AT", _shares),
    Alias(CLM, "reminders", "remind_at", "", _shares),
    Alias(CLM, "reminderCooldown", "remind_cooldown", "CLM_REMINDER_COOLDOWN",
          _words({"none": "off"})),
    Alias(CLM, "gate", "gate", "CLM_EDIT_GATE"),
    Alias(CLM, "guard", "guard", "CLM_OVERFLOW", _switch("withhold", "off"), "on is withhold"),
    Alias(CLM, "compaction", "compaction", "CLM_NATIVE_COMPACTION", _switch("on", "off")),
    Alias(CLM, "oneTool", "one_tool", "CLM_ONE_TOOL_PER_TURN"),
    Alias(CLM, "trailer", "trailer", "CLM_SIZE_TRAILER"),
    Alias(CLM, "observationCap", "observation_cap", "CLM_OBSERVATION_CAP"),
    Alias(CLM, "cap", "observation_cap"),
    Alias(CLM, "steering", "steering", "CLM_STEERING", _words(_STEERING)),
    Alias(CLM, "compactPrompt", "compact_prompt", "CLM_COMPACT_PROMPT",
          _words(dict.fromkeys(_OFF, "default"))),
    Alias(CLM, "reasoning", "reasoning", "CLM_REASONING"),
    Alias(CLM, "mirrorDir", "mirror_dir", "CLM_MIRROR_DIR"),
    Alias(CLM, "estimateFactor", "estimate_factor", "CLM_ESTIMATE_FACTOR"),
    Alias(CLM, "dumpRequests", "dump_requests", "CLM_DUMP_REQUESTS"),
    Alias(CLM, "skill", "skill"),
    Alias(CLM, "commands", "commands"),
    Alias(CLM, "enabled", "", "CLM_ENABLED", note=_ITS_SWITCH),

    Alias(LOSSLESS, "assembly", "mode", "", _switch("auto", "record"), "false is record"),
    Alias(LOSSLESS, "swapAtRatio", "swap_at", note=_OF_THE_BUDGET),
    Alias(LOSSLESS, "recutAtRatio", "recut_at", note=_OF_THE_BUDGET),
    Alias(LOSSLESS, "smartZone", "swap_at", "", _zone, "and recut_at is 1.18 times as much",
          ("recut_at",)),
    Alias(LOSSLESS, "swapAtTokens", "swap_at"),
    Alias(LOSSLESS, "recutAtTokens", "recut_at"),
    Alias(LOSSLESS, "keepRecentTokens", "keep_recent"),
    Alias(LOSSLESS, "summaryTokens", "checkpoint_tokens", note="the ledger shares this allowance"),
    Alias(LOSSLESS, "summarizer", "summarizer", "", _models, _NO_PROVIDER),
    *_ignored(LOSSLESS, _ITS_SWITCH, "enabled"),
    *_ignored(LOSSLESS, 'write a [models."NAME"] table with swap_at and recut_at', "zones"),
    *_ignored(LOSSLESS, 'set window in a [models."NAME"] table', "contextWindow"),
    *_ignored(LOSSLESS, "there is one store, which UNABRIDGED_HOME moves", "sidecarDir"),
    *_ignored(LOSSLESS, "the caps on spending are fixed", "summarizerTokensPerCall",
              "summarizerTokensPerPass", "summarizerTokensPerHeal", "healSourceTokens"),
    *_ignored(LOSSLESS, "summarizer_timeout limits each call", "readerTimeoutMs"),
    *_ignored(LOSSLESS, "every tool's results are treated alike", "mechanicalTools"),

    Alias(SMART, "autoTrigger", "mode", "", _switch("auto", "record"), "false is record"),
    Alias(SMART, "profile", "profile"),
    Alias(SMART, "mode", "profile", "", _words(_PROFILE_OF_MODE | {"auto": "balanced"}),
          "fast is aggressive, thorough is light, auto is balanced"),
    Alias(SMART, "profiles", "checkpoint_tokens", "", _sizes,
          "and keep_recent, from the chosen profile; its chunk sizes have no counterpart",
          ("keep_recent",)),
    Alias(SMART, "minContextPercent", "swap_at", "", lambda value, _: f"{value}%", _OF_THE_BUDGET),
    Alias(SMART, "summaryModel", "summarizer", "", _models, _NO_PROVIDER),
    Alias(SMART, "segmentationModel", "explore_model", "", _models, _NO_PROVIDER),
    *_ignored(SMART, "summaries are checked by rule", "verificationModel"),
    *_ignored(SMART, "no turn waits for a summary", "autoTriggerTimeoutMs", "maxLatencyMs"),
    *_ignored(SMART, "the caps on spending are fixed", "maxLlmCalls", "maxLlmInputTokens"),
    *_ignored(SMART, "the log keeps every message", "backupEnabled", "backupDir"),
    *_ignored(SMART, "compact --dry-run shows a revision; undo takes one back", "requireApproval"),
    *_ignored(SMART, "secrets are always masked for a summarizer", "scrubSecrets"),
    *_ignored(SMART, "pin a message with annotate", "pinPaths"),
)
# fmt: on

COMMANDS = {
    "clm": "",
    "clm-compact": "compact",
    "lossless-pass": "summarize",
    **{
        f"lossless-{name}": name
        for name in "status report heal backup export import diagnose migrate gc".split()  # noqa: SIM905
    },
    "smart-compact": "compact",
}
"""The words after /ctx that each stands for."""


def _key(name: str) -> str:
    return name.replace("-", "").replace("_", "").lower()


def alias_named(name: str) -> Alias | None:
    """One of our own names is never an alias."""
    found = (alias for alias in ALIASES if _key(alias.name) == _key(name))
    return None if name in TABLE else next(found, None)


def converted(alias: Alias, value: object, options: Options) -> dict[str, object]:
    if not alias.setting:
        raise SettingError(f"{alias.name} has no counterpart: {alias.note}")
    try:
        result = alias.convert(value, options)
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise SettingError(f"{alias.name} cannot be {value!r}") from None
    return dict(result) if isinstance(result, dict) else {alias.setting: result}


def in_our_names(values: Options) -> dict[str, object]:
    """A setting given by both names has the value of ours."""
    given = {name: alias for name in values if (alias := alias_named(name))}
    ours: dict[str, object] = {}
    for name in sorted(given, key=lambda name: ALIASES.index(given[name])):
        ours |= converted(given[name], values[name], values)
    return ours | {name: value for name, value in values.items() if name not in given}
