"""What a changed view must give up, or move, for the provider to accept it."""

from dataclasses import replace

from unabridged.core.model.view import Note, Shown, View


def unchanged_length(old: View, new: View) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (before, after) in pairs if before != after), min(len(old), len(new)))


def without_stale_thinking(old: View, new: View) -> View:
    """Drops bound thinking after the first change, where the provider would refuse it."""
    same = unchanged_length(old, new)
    return new[:same] + [
        replace(entry, thinking=False) if isinstance(entry, Shown) else entry
        for entry in new[same:]
    ]


def without_read_notices(old: View, new: View) -> View:
    """Drops read notices after the first change.

    The cache is lost from there anyway, and their old sizes and verdicts would mislead. A briefing
    is dated, and stays.
    """
    read = range(unchanged_length(old, new), read_by_the_model(new))
    return [
        replace(entry, notice=False)
        if at in read and isinstance(entry, Shown) and entry.notice_text and not entry.has_briefing
        else entry
        for at, entry in enumerate(new)
    ]


def read_by_the_model(view: View) -> int:
    """How many entries precede the latest reply."""
    return next((at for at in reversed(range(len(view))) if _role(view[at]) == "assistant"), 0)


def step_end(view: View, start: int) -> int:
    """The first place from `start` where a note can go: just before a reply, or at the end."""
    places = (at for at in range(max(start, 1), len(view)) if _role(view[at]) == "assistant")
    return next((at for at in places if _role(view[at - 1]) != "assistant"), len(view))


def open_turn(view: View) -> int:
    """Where the replies that are still calling tools begin; the view's length if none is."""
    start, user_spoke = len(view), False
    for at in reversed(range(len(view))):
        entry, role = view[at], _role(view[at])
        if role == "assistant" and isinstance(entry, Shown):
            if user_spoke or (start == len(view) and not entry.logged.message.calls):
                break
            start = at
        elif role == "tool":
            # Text that shares a turn with tool results does not begin a new one.
            user_spoke = False
        elif role == "user":
            user_spoke = True
    return start


def opens_turn_without_thinking(view: View) -> bool:
    """Under manual thinking, a turn still calling tools must open with a thinking block."""
    opener = next(iter(view[open_turn(view) :]), None)
    return isinstance(opener, Shown) and not (
        opener.thinking and opener.logged.message.has_bound_thinking
    )


def _role(entry: Shown | Note) -> str:
    return "user" if isinstance(entry, Note) else entry.logged.message.role
