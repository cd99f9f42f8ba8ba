"""Turning the blocks that the model wants, in its order, into a view that providers accept."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from unabridged.core.editing.blocks import EDITED, Block, Outline, outline, rewritten
from unabridged.core.errors import PlainError
from unabridged.core.model.cuts import carriers
from unabridged.core.model.messages import Message, TokenCounter
from unabridged.core.model.notes import AGENT, TOOL, USER, edit_note
from unabridged.core.model.validity import open_turn
from unabridged.core.model.view import Note, Shown, View

_MOST_SPANS = 8
_GAP = "[Messages were removed here.]"
_OTHER_QUESTION = "[The agent has edited this place: what the user says next followed {}.]"
_THINKING = re.compile(r"\A\[thinking\]\n.*?\[end of thinking\]\s*", re.DOTALL)


class Refusal(PlainError):
    """A proposal cannot be carried out. The message gives the reason, for whoever made it."""


@dataclass(frozen=True)
class Piece:
    """One block of the wanted view."""

    block: Block | None
    """None for a new note."""
    text: str | None = None
    """None while it is untouched."""
    as_note: bool = False


@dataclass(frozen=True)
class Editor:
    outline: Outline
    count: TokenCounter
    emptied: Callable[[Shown], Shown]
    """A result without its content. It has to stay for as long as its call does."""
    has_typed_words: Callable[[Message], bool]
    alternates: bool = False
    """Whether the server may insist on a reply between a tool result and the user."""
    notes_last: bool = False

    def apply(self, pieces: Sequence[Piece]) -> View:
        pieces = self._with_protected(pieces)
        wanted = {piece.block: piece for piece in pieces if piece.block}
        replies = {
            block: reply
            for block, piece in wanted.items()
            if block.role == "assistant" and (reply := self._reply(block, piece))
        }
        results: dict[Block | None, list[Block]] = {}
        for block in self.outline.blocks:
            results.setdefault(block.call, []).append(block)
        placed: list[tuple[Block | None, View]] = []
        for piece in pieces:
            if (lead := piece.block) in replies and lead:
                placed.append((lead, replies[lead]))
                for result in results.get(lead, ()):
                    placed.append((result, self._result(result, wanted.get(result))))
            elif not lead or lead.call not in replies:
                placed.append((lead, [self._standing_alone(piece)]))
        view = self._in_legal_order(self._with_hidden(placed))
        if self.notes_last:
            old = [block.entry for block in self.outline.blocks if isinstance(block.entry, Note)]
            view.sort(key=lambda entry: isinstance(entry, Note) and entry not in old)
        return self._bridged([*self.outline.head, *view])

    def _with_protected(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Puts each run of protected blocks back, whole, after the kept blocks that preceded it."""
        free = [piece for piece in pieces if not (piece.block and piece.block.protected)]
        present = {piece.block for piece in free}
        after: dict[Block | None, list[Piece]] = {}
        last = None
        for block in self.outline.blocks:
            if block.protected:
                after.setdefault(last, []).append(Piece(block))
            elif block in present:
                last = block
        ordered = after.get(None, [])
        for piece in free:
            ordered += [piece, *after.get(piece.block, ())] if piece.block else [piece]
        return ordered

    def _reply(self, block: Block, piece: Piece) -> View | None:
        """A reply stays a message for as long as only its prose has changed."""
        entry, text = block.entry, piece.text
        if piece.as_note or isinstance(entry, Note):
            return None
        if text is None:
            return [entry]
        if not text.endswith(block.rest):
            return None
        prose = _without_thinking(block, text.removesuffix(block.rest)).strip()
        if prose == block.prose.strip():
            # The edit removed only thinking. Only bound thinking can be left out of a kept message.
            bound = entry.logged.message.has_bound_thinking
            return [replace(entry, thinking=False)] if bound else None
        if changed := rewritten(entry, f"{prose} {EDITED} {block.name}]", self.count):
            return [changed]
        return [entry, edit_note(prose, self.count, block.name)]

    def _result(self, block: Block, piece: Piece | None) -> View:
        entry = block.entry
        if isinstance(entry, Note) or (piece and piece.text is None and not piece.as_note):
            return [entry]
        if not piece:
            return [self.emptied(entry)]
        text = f"{piece.text}\n{EDITED} {block.name}]"
        if not (piece.as_note or self.notes_last) and (new := rewritten(entry, text, self.count)):
            return [new]
        return [self.emptied(entry), self._standing_alone(piece)]

    def _standing_alone(self, piece: Piece) -> Shown | Note:
        block = piece.block
        if not block:
            return edit_note(piece.text or "", self.count)
        if piece.text is not None:
            text = _without_thinking(block, piece.text)
            return edit_note(text, self.count, "" if block.role == "notes" else block.name)
        if block.role == "notes" or block.protected or (block.role == "user" and not piece.as_note):
            return block.entry
        return as_note(block, self.count)

    def _with_hidden(self, placed: list[tuple[Block | None, View]]) -> View:
        """Asides go with their message. Live state, annotations and the user's words stay."""
        blocks = self.outline.blocks
        asides = [each for block in blocks for each in block.hidden if isinstance(each, Shown)]
        messages = [each.logged.message for each in asides]
        live = {asides[at].logged.position for at in carriers(messages, 0, len(messages))}
        live |= {e.logged.position for e in asides if self.has_typed_words(e.logged.message)}
        kept = {b for b, entries in placed if b and type(entries[0]) is type(b.entry)}
        following: dict[Block | None, View] = {}
        last = None
        for block in blocks:
            last = block if block in kept else last
            following.setdefault(last, []).extend(
                each
                for each in block.hidden
                if block is last or isinstance(each, Note) or each.logged.position in live
            )
        view = following.get(None, [])
        for owner, entries in placed:
            view += [entries[0], *following.get(owner, ()), *entries[1:]] if owner else entries
        return view

    def _in_legal_order(self, view: View) -> View:
        """Nothing may stand between a call and its results, or inside a protected step."""
        protected = {id(block.entry) for block in self.outline.blocks if block.protected}
        ordered: View = []
        waiting: View = []
        for entry in view:
            if isinstance(entry, Note) or entry.logged.is_aside:
                waiting.append(entry)
                continue
            inside = id(entry) in protected and ordered and id(ordered[-1]) in protected
            if entry.logged.message.role != "tool":
                ordered += [each for each in waiting if isinstance(each, Shown)]
                waiting = [each for each in waiting if isinstance(each, Note)]
                if not inside:
                    ordered += waiting
                    waiting = []
            ordered.append(entry)
        return ordered + sorted(waiting, key=lambda each: isinstance(each, Note))

    def _bridged(self, view: View) -> View:
        """Where an edit has made neighbours of messages that must not be, puts one between."""
        before = {b.name: a.entry for a, b in pairwise(self.outline.blocks)}
        present = {entry.logged.number for entry in view if isinstance(entry, Shown)}
        bridged: View = []
        last_role, last = "", None
        for entry in view:
            if isinstance(entry, Note):
                last_role = "tool" if last_role == "tool" else "user"
            elif not entry.logged.is_aside:
                role, earlier = entry.logged.message.role, before.get(f"m{entry.logged.number}")
                if not (isinstance(earlier, Shown) and earlier.logged is last):
                    if role == last_role == "assistant":
                        bridged.append(edit_note(_GAP, self.count))
                    elif (last_role, role) == ("assistant", "user"):
                        bridged.append(self._what_it_answered(earlier))
                    elif (last_role, role) == ("tool", "user") and self.alternates:
                        if not (stub := self._stub(earlier, present)):
                            text = entry.logged.message.text
                            bridged.append(edit_note(text, self.count, entry.logged.address, USER))
                            continue
                        bridged += stub
                last_role, last = role, entry.logged
            bridged.append(entry)
        if last_role == "assistant" and self.outline.blocks[-1].role != "assistant":
            bridged.append(edit_note(_GAP, self.count))
        return bridged

    def _what_it_answered(self, earlier: Shown | Note | None) -> Note:
        """Without this, an edit could make the user's "yes" seem to answer another question."""
        name = earlier.logged.address if isinstance(earlier, Shown) else "other text"
        return edit_note(_OTHER_QUESTION.format(name), self.count)

    def _stub(self, reply: Shown | Note | None, present: set[int]) -> View:
        if not isinstance(reply, Shown) or reply.logged.number in present:
            return []
        if reply.logged.message.role != "assistant" or reply.logged.message.calls:
            return []
        stub = rewritten(reply, f"[{reply.logged.address} was removed]", self.count)
        return [stub] if stub else []


def _without_thinking(block: Block, text: str) -> str:
    """Providers refuse a request that quotes the model's thinking as text."""
    return _THINKING.sub("", text) if block.thinking else text


def as_note(block: Block, count: TokenCounter) -> Note:
    """For a call that has lost its result, or the reverse. Thinking is never quoted."""
    author = TOOL if block.role == "tool" else AGENT
    return edit_note(replace(block, thinking="").body, count, block.name, author)


def with_turn_closed(view: View, head_length: int, count: TokenCounter) -> View:
    """The open turn's steps as text, for when it has lost the thinking that it must begin with."""
    start = open_turn(view)
    blocks = outline(view[start:], head_length).blocks
    if any(block.protected for block in blocks):
        raise Refusal("the provider would refuse this view until the turn has ended")
    steps = {id(b.entry): as_note(b, count) for b in blocks if b.role in ("assistant", "tool")}
    return [steps.get(id(entry), entry) for entry in view]


def changes(blocks: Sequence[Block], pieces: Sequence[Piece]) -> str:
    """`removed m4-m9; rewrote m11; added 1 note`. Empty when the pieces change nothing."""
    present = [piece.block for piece in pieces if piece.block]
    kept = set(present)
    touched = {p.block for p in pieces if p.block and (p.text is not None or p.as_note)}
    lost = {block for block in blocks if block not in kept or block in touched}
    groups = {
        "removed": {block for block in lost - touched if not block.protected},
        "rewrote": {block for block in touched if not block.protected},
        "left the protected": {block for block in lost if block.protected},
    }
    said = [f"{verb} {_spans(blocks, group)}" for verb, group in groups.items() if group]
    if added := len(pieces) - len(present):
        said.append(f"added {added} {'notes' if added > 1 else 'note'}")
    if present != [block for block in blocks if block in kept]:
        said.append("changed the order")
    return "; ".join(said)


def _spans(blocks: Sequence[Block], chosen: set[Block]) -> str:
    spans: list[list[Block]] = []
    for before, block in pairwise([None, *blocks]):
        if block and block in chosen:
            if before and before in chosen and _are_in_order(before.entry, block.entry):
                spans[-1].append(block)
            else:
                spans.append([block])
    names = [f"{span[0].name}-{span[-1].name}" if span[1:] else span[0].name for span in spans]
    return ", ".join(names[:_MOST_SPANS]) + (" and more" if len(names) > _MOST_SPANS else "")


def _are_in_order(first: Shown | Note, second: Shown | Note) -> bool:
    """A note has no address, and so fits anywhere in a range."""
    if isinstance(first, Note) or isinstance(second, Note):
        return True
    return first.logged.number < second.logged.number
