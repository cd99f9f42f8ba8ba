"""The options and commands of the plugins that we replace, and what each is here."""

import glob
import math
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from unabridged.core.settings.table import PROFILES, TABLE, SettingError

CLM, LOSSLESS, SMART = "opencode-clm", "opencode-lossless", "pi-smart-compact"

MODELS = "models"
"""In place of a setting: tables of settings for single models."""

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


def _zones(zones: Any, _: Options) -> Options:
    def thresholds(zone: Options) -> Options:
        names = ("swapAtRatio", "recutAtRatio", "smartZone", "swapAtTokens", "recutAtTokens")
        return in_our_names({name: zone[name] for name in names if zone.get(name) is not None})

    return {MODELS: {glob.escape(_models(name, {})): thresholds(zones[name]) for name in zones}}


def _unless_zero(setting: str) -> Callable[[Any, Options], Any]:
    """There, a cap of 0 is no cap."""
    return lambda value, _: {setting: value} if value else {}


def _ignored(plugin: str, reason: str, *names: str) -> list[Alias]:
    return [Alias(plugin, name, note=reason) for name in names]


_OFF = ("off", "false", "no", "0", "none")
_PROFILE_OF_MODE = {"fast": "aggressive", "balanced": "balanced", "thorough": "light"}
_PROFILE_OF_MODE |= {"auto": "balanced", "slow": "light"}
_CLM_MODES = {
    "edit": "mirror",
    "notices-only": {"mode": "auto", "mirror": "off", "remind_at": "25%,50%,75%"},
}
_STEERING = dict.fromkeys(_OFF, "none") | {"house-brief": "house", "house-brief.md": "house"}
_NO_PROVIDER = "without the provider's name; the model is called at the session's own upstream"
_OF_THE_BUDGET = "a share of the budget, where it was one of the window"
_ENABLED = _switch({}, "off")
_BY_HAND = {"mode": "manual", "compaction": "on"}

IMPLIED = {LOSSLESS: {"mode": "auto"}, CLM: {"mode": "mirror"}}
"""What listing a plugin asks for, before any of its options."""

# Where two options give one setting, the later row wins.
# fmt: off
ALIASES = (
    Alias(CLM, "mode", "mode", "CLM_MODE", _words(_CLM_MODES),
          "edit is mirror; notices-only is auto with reminders"),
    Alias(CLM, "editing", "mode", "", _switch("mirror", "record"), "on is mirror, off is record"),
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
    Alias(CLM, "enabled", "mode", "CLM_ENABLED", _ENABLED,
          "false is off; the variable counts only once you have set aliases"),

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
    Alias(LOSSLESS, "zones", MODELS, "", _zones, 'a [models."NAME"] table for each'),
    Alias(LOSSLESS, "contextWindow", "fallback_window"),
    Alias(LOSSLESS, "summarizerTokensPerCall", "max_call_tokens"),
    Alias(LOSSLESS, "summarizerTokensPerPass", "max_pass_tokens"),
    Alias(LOSSLESS, "summarizerTokensPerHeal", "max_heal_tokens"),
    Alias(LOSSLESS, "healSourceTokens", "heal_window"),
    Alias(LOSSLESS, "readerTimeoutMs", "ask_timeout", "",
          lambda value, _: math.ceil(float(value) / 1000), "in seconds"),
    Alias(LOSSLESS, "enabled", "mode", "", _ENABLED, "false is off"),
    *_ignored(LOSSLESS, "there is one store, which UNABRIDGED_HOME moves", "sidecarDir"),
    *_ignored(LOSSLESS, "every tool's results are treated alike", "mechanicalTools"),

    Alias(SMART, "autoTrigger", "mode", "", _switch("auto", _BY_HAND),
          "false is manual, with compaction on", ("compaction",)),
    Alias(SMART, "profile", "profile"),
    Alias(SMART, "mode", "profile", "", _words(_PROFILE_OF_MODE),
          "fast is aggressive, thorough is light, auto is balanced"),
    Alias(SMART, "profiles", "checkpoint_tokens", "", _sizes,
          "and keep_recent, from the chosen profile; its chunk sizes have no counterpart",
          ("keep_recent",)),
    Alias(SMART, "minContextPercent", "swap_at", "", lambda value, _: f"{value}%", _OF_THE_BUDGET),
    Alias(SMART, "summaryModel", "summarizer", "", _models, _NO_PROVIDER),
    Alias(SMART, "segmentationModel", "explore_model", "", _models, _NO_PROVIDER),
    Alias(SMART, "maxLlmCalls", "max_pass_calls", "", _unless_zero("max_pass_calls")),
    Alias(SMART, "maxLlmInputTokens", "max_pass_tokens", "", _unless_zero("max_pass_tokens"),
          "output counts too"),
    *_ignored(SMART, "summaries are checked by rule", "verificationModel"),
    *_ignored(SMART, "no turn waits for a summary", "autoTriggerTimeoutMs", "maxLatencyMs"),
    *_ignored(SMART, "the log keeps every message", "backupEnabled", "backupDir"),
    *_ignored(SMART, "compact --dry-run shows a revision; undo takes one back", "requireApproval"),
    *_ignored(SMART, "secrets are always masked for a summarizer", "scrubSecrets"),
    *_ignored(SMART, "pin a message with annotate", "pinPaths"),
)
# fmt: on


class Call(NamedTuple):
    line: str
    """What would follow /ctx."""
    given: Options = MappingProxyType({})
    """Arguments and settings beside the line's, whose text is not to be searched for flags."""
    opens_panel: bool = False
    """On the page that the line prints, if the host can hand over its terminal."""
    picks: bool = False
    """The user first chooses a model and a profile, if the host can ask."""


def _clm(typed: str, _: Sequence[str]) -> Call:
    word, rest = [*typed.split(maxsplit=1), "", ""][:2]
    if word in ("on", "off"):
        return Call(f"config editing {typed}")
    if not rest and (page := _CLM_PAGES.get(word)):
        return Call(page, opens_panel=True)
    if word == "config":
        # A name that is also ours takes the old values under its variable's name.
        name, _, value = rest.partition(" ")
        variables = {each.name: each.variable for each in ALIASES if each.plugin == CLM}
        return Call(f"config {variables.get(name) or name} {value}")
    return Call(typed)


def _smart_compact(typed: str, models: Sequence[str]) -> Call:
    """Its words and options come first, in any order. The rest is the focus."""
    if not typed:
        return Call("compact", picks=True)
    if call := _SMART_COMMANDS.get(typed.lower()):
        return call
    if re.fullmatch(r"trim|context|forget|handoff( dry-run)?( --.*)?", typed, re.I | re.S):
        raise SettingError(f"/smart-compact {typed.split()[0]} has no counterpart; see /ctx help")
    typed, *verbatim = re.split(r"(?<!\S)--(?!\S)", typed, maxsplit=1)
    given: dict[str, Any] = {}
    focus: list[str] = []
    line, words = "compact", iter(_WORD.findall(typed))
    for word in words:
        option, has_value, value = word.partition("=")
        if re.fullmatch(r"-*dry[-_]?run", word, re.I):
            given["dry_run"] = True
        elif word.startswith("--"):
            value = value if has_value else next(words, "")
            if option in ("--focus", "--note"):
                verbatim.append(_unquoted(value))
            else:
                line += f" {_SMART_OPTIONS.get(option, option)} {value}"
        elif focus or not (settings := _smart_word(word, models)):
            focus.append(_unquoted(word))
        else:
            given |= settings
    return Call(line, given | {"focus": " ".join([*focus, *verbatim]).strip() or None})


def _smart_word(word: str, models: Sequence[str]) -> Options:
    name = _PROFILE_OF_MODE.get(word.lower(), word.lower())
    if name in PROFILES:
        return {"profile": name}
    if name in ("debug", "verbose"):
        return {"verbose": "on"}
    # Nothing in its shape tells provider/model from src/auth or read/write.
    provider, _, model = word.partition("/")
    is_model = model and (model in models or _PROVIDER.fullmatch(provider))
    return {"summarizer": model} if is_model else {}


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text, flags=re.DOTALL)


def _lossless_gc(typed: str, _: Sequence[str]) -> Call:
    return Call("gc " + re.sub(r"(--older-than[ =]+[\d.]+)(?!\S)", r"\1d", typed))


_WORD = re.compile(r"""(?:--[\w-]+=)?(?:"[^"]*"|'[^']*')(?!\S)|\S+""")
_PROVIDER = re.compile(
    r"(amazon|anthropic|azure|cerebras|deepseek|github|google|groq|huggingface|kimi|lmstudio"
    r"|minimax|mistral|moonshotai|ollama|openai|opencode|openrouter|vercel|xai|zai)(-[a-z-]+)?"
)
_CLM_PAGES = {"": "overview", "timeline": "overview", "edit": "edits", "config": "settings"}
_CLM_PAGES |= {page: page for page in ("overview", "input", "edits", "settings")}
_SMART_OPTIONS = {"--max-calls": "--max-pass-calls", "--max-input-tokens": "--max-pass-tokens"}
_SMART_COMMANDS = {
    "metrics": Call("report"),
    "storage": Call("status"),
    "loops": Call("checkpoint"),
    "dashboard": Call("overview", opens_panel=True),
    "restore": Call("edits", opens_panel=True),
    "settings": Call("settings", opens_panel=True),
}


class Command(NamedTuple):
    action: str
    translate: Callable[[str, Sequence[str]], Call] | None = None
    """For arguments that our action would not read as the plugin did."""
    note: str = ""

    def call(self, typed: str, models: Sequence[str] = ()) -> Call:
        """`models` are those that the host lists for the session's provider."""
        return self.translate(typed, models) if self.translate else Call(f"{self.action} {typed}")


COMMANDS = {
    "clm": Command("overview", _clm, "opens the panel; `/clm status` is `/ctx status`, and so on"),
    "clm-compact": Command("compact"),
    "lossless-pass": Command("summarize"),
    "lossless-status": Command("status"),
    "lossless-report": Command("report"),
    "lossless-heal": Command("heal"),
    "lossless-dump": Command("describe", note="an outline; `/ctx expand` prints the messages"),
    "lossless-backup": Command("backup", note="copies the whole store, not one session"),
    "lossless-export": Command("export", note="writes our own format"),
    "lossless-import": Command("import", note="keeps the file as a session of this project"),
    "lossless-diagnose": Command("diagnose"),
    "lossless-migrate": Command("migrate"),
    "lossless-gc": Command("gc", _lossless_gc, "a bare number is days"),
    "smart-compact": Command("compact", _smart_compact, "alone, it asks for a model and a profile"),
}


def _key(name: str) -> str:
    return name.replace("-", "").replace("_", "").lower()


def alias_named(name: str) -> Alias | None:
    """One of our own names is never an alias."""
    found = (each for each in ALIASES if _key(each.name) == _key(name) or name == each.variable)
    return None if name in TABLE or not name else next(found, None)


def converted(alias: Alias, value: object, options: Options) -> dict[str, Any]:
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
        if given[name].setting == MODELS:
            raise SettingError(f'only config import reads {name}; write [models."NAME"] tables')
        ours |= converted(given[name], values[name], values)
    return ours | {name: value for name, value in values.items() if name not in given}
