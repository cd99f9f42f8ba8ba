"""The `edit` tool's batch of changes by address, read as the pieces that it wants."""

import re
from collections.abc import Mapping, Sequence

from unabridged.core.editing.blocks import Block, plain
from unabridged.core.editing.edits import Piece, Refusal

_FORMS = "each edit has at (delete), at and text (replace), after and text, or at and after (move)"
_NAME = r"m\d{1,9}|n[0-9a-f]{6}"
_SPAN = re.compile(rf"({_NAME})(?:\.\d+)?(?: ?(?:-|–|\.\.) ?({_NAME}|\d{{1,9}})(?:\.\d+)?)?")


def checked(edits: Sequence[object], newest: int) -> list[dict[str, str]]:
    """The edits in the form that is stored. None can touch a message later than `newest`."""
    if not edits:
        raise Refusal(f"there is no edit in the list; {_FORMS}")
    found = []
    for edit in edits:
        given = {k: v for k, v in edit.items() if v} if isinstance(edit, dict) else {}
        if (
            given.keys() - {"at", "text", "after"}
            or not all(isinstance(value, str) for value in given.values())
            or not ("at" in given or given.keys() == {"text", "after"})
        ):
            raise Refusal(_FORMS)
        for key in given.keys() - {"text"}:
            first, last = _ends(given[key])
            if last[0] == "m" and int(last[1:]) > newest:
                if first == last:
                    raise Refusal(f"{first} is not in the view, which ends at m{newest}")
                last = f"m{newest}"
            given[key] = first if first == last else f"{first}-{last}"
        found.append(given)
    return found


def _ends(span: str) -> tuple[str, str]:
    if not (match := _SPAN.fullmatch(span.strip().lower())):
        raise Refusal(f"{span[:60]!r} is not an address such as m41 or a range such as m41-m58")
    last = match[2] or match[1]
    return match[1], f"m{last}" if last.isdigit() else last


def listed_pieces(blocks: Sequence[Block], edits: Sequence[Mapping[str, str]]) -> list[Piece]:
    """Every address means the view as it was before the batch."""
    places = {block: [Piece(block)] for block in blocks}
    after: dict[Block | None, list[Piece]] = {}
    taken: set[Block] = set()
    for edit in edits:
        chosen = _chosen(blocks, edit["at"]) if "at" in edit else []
        if twice := next((block for block in chosen if block in taken), None):
            raise Refusal(f"two edits name {twice.name}")
        taken.update(chosen)
        text = plain(edit.get("text", ""))
        if text and len(chosen) == 1:
            rest = chosen[0].rest if chosen[0].role == "assistant" else ""
            new = [Piece(chosen[0], f"{text}\n\n{rest}".rstrip())]
        else:
            # Results go where their call goes.
            chosen += [each for each in blocks if each.call in chosen and each not in taken]
            moved = [Piece(block) for block in chosen] if "after" in edit else []
            new = [Piece(None, text)] if text else moved
        places |= {block: [] for block in chosen}
        if "after" in edit:
            after.setdefault(_anchor(blocks, edit["after"]), []).extend(new)
        else:
            places[chosen[0]] = new
    pieces = after.get(None, [])
    for block in blocks:
        pieces += places[block] + after.get(block, [])
    # A result that one edit moved with its call may be named by another, which then wins.
    latest = {piece.block: piece for piece in pieces if piece.text is not None}
    return [p for p in pieces if not p.block or latest.get(p.block, p) is p]


def _chosen(blocks: Sequence[Block], span: str) -> list[Block]:
    first, last = _ends(span)
    names = [block.name for block in blocks]
    chosen: list[Block] = []
    if first[0] == last[0] == "m":
        # A range goes by address, since blocks may have been moved, and takes the notes within it.
        low, high = sorted((int(first[1:]), int(last[1:])))
        between: list[Block] | None = None
        for block in blocks:
            if block.role == "notes":
                between = None if between is None else [*between, block]
            elif low <= int(block.name[1:]) <= high:
                chosen, between = [*chosen, *(between or ()), block], []
            else:
                between = None
    elif first in names and last in names:
        start, end = sorted((names.index(first), names.index(last)))
        chosen = list(blocks[start : end + 1])
    if not chosen:
        raise Refusal(
            f"{span} is not in the part of the view that can be edited, which leaves out the "
            "opening request and the host's own messages; describe lists the view"
        )
    return chosen


def _anchor(blocks: Sequence[Block], span: str) -> Block | None:
    """None for the start. A message that has left the view stands for the place where it was."""
    name = _ends(span)[1]
    if name[0] == "n" or any(block.name == name for block in blocks):
        return _chosen(blocks, name)[0]
    earlier = (b for b in reversed(blocks) if b.name[0] == "m" and int(b.name[1:]) < int(name[1:]))
    return next(earlier, None)
