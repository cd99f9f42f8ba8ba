"""Each revision, against the view that it replaced."""

import time
from collections.abc import Container, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from rich.text import Text

from unabridged.actions.action import ActionError, Caller
from unabridged.actions.pages.diff import diff
from unabridged.actions.pages.input import waiting
from unabridged.actions.pages.lines import BAD, GOOD, NOTICE, QUIET, Row, arrow, counted, line
from unabridged.actions.pages.steps import as_first_sent, role_of, text_of, tokens_of
from unabridged.core.model.messages import Json
from unabridged.core.model.view import Keep, Note, Revision
from unabridged.core.text import preview, short_count
from unabridged.recall.addresses import parse_address
from unabridged.store.outline import Heading

_LISTED = 5
_MOST_ROWS, _MOST_ROWS_OF_A_MESSAGE = 400, 60
_STYLES = {"removed": BAD, "added": GOOD, "restored": GOOD}

Steps = list[Keep | Note]


class Change(NamedTuple):
    kind: str
    before: Steps
    after: Steps


def read(caller: Caller, address: str | None = None, opened: Container[str] | None = None) -> Json:
    """The changes in `opened` come with their texts. By default, all those of a named revision."""
    store, session = caller.store, caller.session()
    numbers = store.outline.revision_numbers(session.id)
    number = max(numbers, default=0)
    if address:
        parsed = parse_address(f"r{address}" if address.isdecimal() else address)
        if parsed.kind != "r" or parsed.session or (number := parsed.number) not in numbers:
            raise ActionError(f"session {session.id} has no revision {address}")
    data: Json = {"session": session.id, "numbers": numbers, "number": number, "changes": []}
    data["waiting"] = store.counts(session.id)["proposals"]
    if not (found := store.outline.revision(session.id, number)):
        return data
    start = max(min(numbers.index(number) - _LISTED // 2, len(numbers) - _LISTED), 0)
    listed = store.outline.revision_headings(session.id, numbers[start : start + _LISTED])
    before, after = _view_before(caller, session.id, *found), list(found[0].recipe)
    headings = store.outline.headings(session.id, _kept(before) | _kept(after))

    def text(steps: Steps) -> str:
        listed = steps[: _MOST_ROWS_OF_A_MESSAGE - 1]
        texts = [text_of(caller, session.id, step, headings) for step in listed]
        if len(texts) == 1:
            return texts[0]
        lines = [
            f"{_address(step)} {role_of(step, headings)}: {preview(text, 120)}"
            for step, text in zip(listed, texts, strict=True)
        ]
        return "\n".join(lines + [f"… {len(steps) - len(listed):,} more"] * (steps != listed))

    for index, change in enumerate(_changes(before, after, headings, found[0])):
        steps, name = change.before or change.after, f"r{number}/{index}"
        is_open = name in opened if opened is not None else bool(address)
        data["changes"].append(
            {
                "id": name,
                "kind": change.kind,
                "address": "-".join(dict.fromkeys(map(_address, (steps[0], steps[-1])))),
                "messages": len(steps),
                "role": role_of(steps[0], headings),
                "tokens_before": sum(tokens_of(step, headings) for step in change.before),
                "tokens_after": sum(tokens_of(step, headings) for step in change.after),
                "texts": [text(change.before), text(change.after)] if is_open else None,
            }
        )
    return data | {
        "in_force": session.last_turn.revision,
        "revisions": [each._asdict() for each in listed],
    }


def _kept(steps: Steps) -> dict[int, Keep]:
    return {step.number: step for step in steps if isinstance(step, Keep)}


def _address(step: Keep | Note) -> str:
    return f"m{step.number}" if isinstance(step, Keep) else ""


def _view_before(caller: Caller, session: str, revision: Revision, tip: int) -> Steps:
    store = caller.store
    earlier = store.outline.revision(session, revision.base)
    if revision.kind == "undo":
        # Its base is where a second undo would go, so look for the one that was in force.
        held = set(store.outline.branch(session, tip))
        others = (store.outline.revision(session, n) for n in range(revision.number - 1, 0, -1))
        earlier = next((each for each in others if each and each[1] in held), None)
    if earlier:
        steps, after = list(earlier[0].recipe), earlier[1]
    else:
        # What the host kept through its own compaction has an address from an earlier epoch.
        after = store.outline.epoch_start(session, revision.newest)
        steps = [step for number, step in _kept(list(revision.recipe)).items() if number <= after]
    kept = _kept(steps)
    later = store.outline.branch(session, tip, after)
    later = [number for number in later if number <= revision.newest and number not in kept]
    return steps + as_first_sent(caller, session, later, earlier[0].number if earlier else 0)


def _changes(
    before: Steps, after: Steps, headings: dict[int, Heading], revision: Revision
) -> list[Change]:
    """Neighbours that met the same fate are one change, unless their texts need comparing."""
    found: list[Change] = []
    joins = False
    for change in _step_by_step(before, after, headings, revision):
        alone = change.kind == "changed" or Note in map(type, change.before + change.after)
        if joins and not alone and found[-1].kind == change.kind:
            found[-1].before.extend(change.before)
            found[-1].after.extend(change.after)
        elif change.kind:
            found.append(change)
        joins = bool(change.kind) and not alone
    # A note that stands where messages were removed has replaced them.
    kept = _kept(before).keys() & _kept(after).keys()
    place = _places(before, kept) | _places(after, kept)
    added = {place[id(c.after[0])]: c for c in reversed(found) if c.kind == "added"}
    for at, change in enumerate(found):
        was_messages = change.kind == "removed" and _kept(change.before)
        if was_messages and (note := added.pop(place[id(change.before[0])], None)):
            found[at] = Change("replaced", change.before, [note.after.pop()])
    return [change for change in found if change.before or change.after]


def _places(steps: Steps, kept: Container[int]) -> dict[int, int]:
    """By the id of each step, the last message up to it that both views hold."""
    found, last = {}, 0
    for step in steps:
        last = step.number if isinstance(step, Keep) and step.number in kept else last
        found[id(step)] = last
    return found


def _step_by_step(
    before: Steps, after: Steps, headings: dict[int, Heading], revision: Revision
) -> Iterator[Change]:
    old, new = _kept(before), _kept(after)
    moved = set()
    if revision.author == "model":
        order = [n for n in old if n in new], [n for n in new if n in old]
        blocks = SequenceMatcher(None, *order, autojunk=False).get_matching_blocks()
        moved = set(order[0]) - {n for at, _, size in blocks for n in order[0][at : at + size]}
    notes = [step for step in after if isinstance(step, Note) and step not in before]
    thoughtless: Change = Change("lost thinking", [], [])
    for step in before:
        if isinstance(step, Note):
            if step not in after:
                role = role_of(step, headings)
                heirs = [note for note in notes if role_of(note, headings) == role][:1]
                notes = [note for note in notes if note not in heirs]
                yield Change("changed" if heirs else "removed", [step], [*heirs])
        elif kept := new.get(step.number):
            renoticed = headings[step.number].notice and kept.notice != step.notice
            differs = kept.patch != step.patch or renoticed
            kind = "changed" if differs else "moved" * (step.number in moved)
            yield Change(kind, [step], [kept])
            if not kind and tokens_of(kept, headings) < tokens_of(step, headings):
                thoughtless.before.append(step)
                thoughtless.after.append(kept)
        # An aside that a recipe does not name goes wherever its parent goes.
        elif not (headings[step.number].is_aside and headings[step.number].parent in new):
            yield Change("removed", [step], [])
    for step in after:
        is_new = step in notes if isinstance(step, Note) else step.number not in old
        yield Change(("added" if isinstance(step, Note) else "restored") * is_new, [], [step])
    if thoughtless.before:
        yield thoughtless


def heading(data: Json, width: int) -> list[Text]:
    if not data["numbers"]:
        return [line("No revision yet."), *waiting(data, width)]
    lines = [line((counted(len(data["numbers"]), "revision"), "bold"))]
    for each in data["revisions"]:
        is_chosen = each["number"] == data["number"]
        when = time.strftime("%m-%d %H:%M", time.localtime(each["time"]))
        style = "bold" if is_chosen else QUIET
        lines.append(
            line(
                (f"{'›' if is_chosen else ' '} r{each['number']:<3} {when} {_sizes(each)} ", style),
                ("in force " * (each["number"] == data["in_force"]), GOOD),
                (f"{each['author']}: {each['reason']}", style),
            )
        )
    return [*lines, *waiting(data, width), line()]


def _sizes(facts: Json) -> str:
    return f"{short_count(facts['tokens_before']):>5} → {short_count(facts['tokens_after']):<5}"


def rows(data: Json, width: int, unified: bool = True) -> list[Row]:
    found = []
    for change in data["changes"]:
        what = counted(change["messages"], "message") if change["messages"] > 1 else change["role"]
        lines = [
            line(
                arrow(bool(change["texts"])),
                (f"{change['kind']:<14}", _STYLES.get(change["kind"], NOTICE)),
                (f"{_sizes(change)}  ", QUIET),
                f"{change['address']} {what}".strip(),
            )
        ]
        if texts := change["texts"]:
            most = _MOST_ROWS if all(texts) or not change["address"] else _MOST_ROWS_OF_A_MESSAGE
            same = [line(("  The text is the same.", QUIET))]
            lines += diff(texts[0], texts[1], width, most, unified=unified) or same
        found += [Row(text, change["id"]) for text in lines]
    return found or [Row(line("It changed no message."))] * bool(data["numbers"])
