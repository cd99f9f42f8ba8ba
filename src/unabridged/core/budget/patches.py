"""Which new messages are shortened before the model first sees them."""

from collections.abc import Callable, Sequence

from unabridged.core.budget.policy import Limits
from unabridged.core.budget.shorten import Shortener, fair_share
from unabridged.core.model.cuts import head_length
from unabridged.core.model.view import Logged, Patch
from unabridged.core.settings.values import Cap


def first_patches(
    history: Sequence[Logged],
    unsent: Sequence[Logged],
    limits: Limits,
    shortener: Shortener,
    cap: Cap | None,
    is_standing: Callable[[str], bool],
) -> dict[int, Patch]:
    """Patches by position. A result may take a quarter of the room; a paste, or one step, half."""
    steps: list[list[Logged]] = []
    for logged in unsent:
        if logged.message.role in ("tool", "user"):
            if not steps or steps[-1][-1].position != logged.position - 1:
                steps.append([])
            steps[-1].append(logged)
    patches = {}
    for step in steps:
        results = [logged.tokens for logged in step if logged.message.role == "tool"]
        share = max(min(fair_share(results, limits.room // 2), limits.room // 4), 200)
        for logged in step:
            patch = None
            if logged.message.role == "tool":
                if logged.tokens > share or (cap and len(logged.message.text) > cap.characters):
                    patch = shortener.patch(logged, share, cap=cap)
            elif logged.tokens > (paste := max(limits.room // 2, 200)):
                # What the host put in the head is part of its prompt, and counts as fixed.
                in_head = logged.position < head_length([each.message for each in history])
                spare = is_standing if in_head else lambda text: False
                patch = shortener.patch(logged, paste, spare=spare)
            if patch:
                patches[logged.position] = patch
    return patches
