"""How large a view may be, and when to revise it."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from unabridged.core.model.view import Note, Shown, View
from unabridged.core.settings.table import PROFILES, Settings

DEFAULT_BUDGET_CAP = 200_000
UNKNOWN_WINDOW = 128_000
LEAST_ROOM = 8_000
# Anthropic takes 32 MB a request, the least of the large providers.
MEDIA_BYTES = 24_000_000
BYTES_PER_TOKEN = 3
"""The least that text takes in a request, as a rule."""
# The budgets from which a profile's checkpoint and recent steps have their full size.
_FULL_CHECKPOINT, _FULL_RECENT = 48_000, 136_000
_MARGIN = 0.08  # Of the room. It stays free, since new text is only counted roughly.
_LEAST_WORKING_ROOM = 1 / 8  # Of the room, since the fixed part alone may be past `swap_at`.
# What the checkpoint and the recent steps may take of the room, so that the next cut is far off:
# in the balanced profile, and whatever the settings say.
_USUAL_KEPT, _MOST_KEPT = 0.38, 0.7


@dataclass(frozen=True)
class Conditions:
    """What a request, its model and its provider contribute to the limits."""

    overhead: int = 0
    """The system prompt and tools, where they stand outside the history."""
    fixed: int = 0
    """The overhead, and all that the host put in the head."""
    factor: float = 1.0
    """The provider's tokens for each of ours."""
    output_limit: int | None = None
    window: int | None = None
    window_stated: bool = False
    """Whether the provider itself named the window."""
    largest_accepted: int = 0
    largest_bytes: int = 0
    accepts: int | None = None
    """The most that the provider takes in this session, going by what it has refused."""
    accepts_bytes: int | None = None
    accepts_until: float = 0
    sample: tuple[int, int] = (0, 0)
    """The last request's size: by our count, and as the provider reported it."""
    in_step: tuple[int, int] = (0, 0)
    """The same two sizes, of the last request whose reported size had grown along with ours."""
    usage_varies: bool = False
    """Whether the provider has reported more than one size. Some servers report a constant."""


class Limits(NamedTuple):
    budget: int
    """In the provider's tokens. The sizes below are in our tokens, which `factor` converts."""
    raised: bool
    factor: float
    overhead: int
    fixed: int
    room: int
    """What the fixed part leaves of the budget."""
    swap: int
    recut: int
    ceiling: int
    """The budget, less a margin for the error in counting new text."""
    checkpoint: int
    recent: int
    media_bytes: int = MEDIA_BYTES
    """What media may take in a view that holds nothing else."""

    @property
    def hopeless(self) -> bool:
        """The fixed part fills the window, so shortening the rest would only do harm."""
        return self.room < 500

    @property
    def relieved(self) -> int:
        """The aim of taking out results or media: well under `swap`, so as not to be due soon."""
        return self.fixed + (self.swap - self.fixed) * 3 // 5

    def weigh(self, tokens: int, media_bytes: int) -> int:
        """Large media weigh more than their tokens, so one budget bounds the bytes as well."""
        return max(tokens, media_bytes * (self.ceiling - self.fixed) // self.media_bytes)

    def weight(self, entry: Shown | Note) -> int:
        if isinstance(entry, Note):
            return entry.tokens
        return self.weigh(entry.tokens, entry.media_bytes)

    def load(self, view: View) -> int:
        """The size that is held against the limits: in our tokens, with large media weighted."""
        return self.overhead + sum(map(self.weight, view))

    def calibrated(self, tokens: int) -> int:
        return round(tokens * self.factor)


def usable_window(window: int, output_limit: int | None) -> int:
    if output_limit is None:
        output_limit = min(window // 8, 32_000)
    # Hosts ask for the model's largest output whatever they expect, which can be the whole window.
    return window - min(output_limit, window // 2)


def _budget(settings: Settings, conditions: Conditions) -> tuple[int, float]:
    """The budget, and the most that it may be raised to."""
    window = conditions.window or settings.fallback_window
    usable = usable_window(window, conditions.output_limit) if window else UNKNOWN_WINDOW
    wanted = settings.budget.of(usable) if settings.budget else min(usable, DEFAULT_BUDGET_CAP)
    if window and conditions.window_stated:
        # Where the fixed part leaves no room, the reply has to do with less.
        wanted, most = min(wanted, usable), float(max(usable, usable_window(window, None)))
    else:
        # A catalog can be wrong, so its figure gives way to the user's budget.
        most = settings.window or max(window or inf, wanted)
    most = min(most, conditions.accepts or inf)
    return int(min(wanted, most)), most


def make_limits(settings: Settings, conditions: Conditions) -> Limits:
    fixed, factor = conditions.fixed, conditions.factor
    budget, most = _budget(settings, conditions)
    needed = int(min(round(fixed * factor) + LEAST_ROOM, most))
    raised, budget = needed > budget, max(budget, needed)
    total = budget / factor
    room = max(total - fixed, 0)
    ceiling = total - room * _MARGIN
    swap, recut = settings.swap_at.of(budget), settings.recut_at.of(budget)
    if settings.recut_at == Settings.recut_at:
        recut = max(recut, swap)
    recut = min(recut / factor, ceiling)
    swap = min(swap / factor, recut)
    # A threshold far under the budget is the size that the user means to work in.
    working = min(total, swap / Settings.swap_at.share)
    working_room = max(working - fixed, room * _LEAST_WORKING_ROOM)
    checkpoint, recent = _sizes(settings, working * factor, working_room * factor)
    return Limits(
        budget=budget,
        raised=raised,
        factor=factor,
        overhead=conditions.overhead,
        fixed=fixed,
        room=int(room),
        swap=int(swap),
        recut=int(recut),
        ceiling=int(ceiling),
        checkpoint=int(checkpoint / factor),
        recent=int(recent / factor),
        media_bytes=max((conditions.accepts_bytes or MEDIA_BYTES) - fixed * BYTES_PER_TOKEN, 1),
    )


def checkpoint_allowance(settings: Settings) -> int:
    """For a checkpoint that stands alone, outside any request."""
    limits = make_limits(settings, Conditions())
    return settings.checkpoint_tokens or limits.checkpoint


def _sizes(settings: Settings, budget: float, room: float) -> tuple[float, float]:
    """The checkpoint and the recent steps, which must leave room to work before the next cut."""
    profile, balanced = PROFILES[settings.profile], PROFILES["balanced"]
    checkpoint = min(1, budget / _FULL_CHECKPOINT)
    recent = min(1, budget / _FULL_RECENT)
    usual = balanced.checkpoint * checkpoint + balanced.recent * recent
    fit = min(1, _USUAL_KEPT * room / usual)
    checkpoint = settings.checkpoint_tokens or profile.checkpoint * checkpoint * fit
    recent = profile.recent * recent * fit if settings.keep_recent is None else settings.keep_recent
    fit = min(1, _MOST_KEPT * room / max(checkpoint + recent, 1))
    return checkpoint * fit, recent * fit


class Moment(NamedTuple):
    human_turn: bool = False
    cache_expired: bool = False
    hold: bool = False
    """Set in a retry and after the user's undo: revise only if the view is over budget."""


OVER_BUDGET = "over budget"


def reason_to_revise(load: int, limits: Limits, moment: Moment) -> str:
    """Empty when the present revision should stay."""
    if load > limits.ceiling:
        return OVER_BUDGET
    if moment.hold or load <= limits.swap:
        return ""
    if load > limits.recut:
        return "nearly full"
    if moment.human_turn:
        return "filling up, at a human turn"
    return "filling up, cache expired" if moment.cache_expired else ""


def least_gain(limits: Limits) -> int:
    """The tokens that an automatic revision must free to be worth losing the prompt cache."""
    working = min(limits.budget, limits.recut * limits.factor / Settings.recut_at.share)
    return int(working / limits.factor / 10)
