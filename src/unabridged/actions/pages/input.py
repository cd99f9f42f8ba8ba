"""What the next request holds: the latest view, and the reply to it."""

from rich.text import Text

from unabridged.actions.action import Caller
from unabridged.actions.pages.lines import ACCENT, NOTICE, QUIET, Row, counted, line, paragraphs
from unabridged.actions.pages.steps import as_first_sent, role_of, text_of, tokens_of
from unabridged.core.model.messages import Json
from unabridged.core.model.view import Keep, Note, message_address
from unabridged.core.text import preview, short_count

AT_ONCE = 60
_FIRST_FEW = 5
_ROLES = {"user": "bold", "assistant": ACCENT, "checkpoint": NOTICE, "note": NOTICE}


def read(caller: Caller, start: int | None = None) -> Json:
    """The entries from `start`. With none: the first few and the latest."""
    session = caller.session()
    turn, later = session.last_turn, session.last_turn.numbers
    if session.tip > max(later, default=session.tip):
        later.append(session.tip)
    recipe: tuple[Keep | Note, ...] = ()
    if found := caller.store.outline.revision(session.id, turn.revision):
        recipe, tip = found[0].recipe, found[1]
        kept = {step.number for step in recipe if isinstance(step, Keep)}
        later = [n for n in later[later.index(tip) + 1 if tip in later else 0 :] if n not in kept]
    places = range(len(recipe) + len(later))
    if start is None:
        wanted = sorted({*places[:_FIRST_FEW], *places[_FIRST_FEW - AT_ONCE :]})
    else:
        wanted = list(places[start : start + AT_ONCE])
    steps = [recipe[at] for at in wanted if at < len(recipe)]
    numbers = [later[at - len(recipe)] for at in wanted[len(steps) :]]
    steps += as_first_sent(caller, session.id, numbers, turn.revision)
    numbers = [step.number for step in steps if isinstance(step, Keep)]
    headings = caller.store.outline.headings(session.id, numbers)
    return {
        "session": session.id,
        "tokens": turn.tokens,
        "host_tokens": turn.host_tokens,
        "overhead": turn.conditions.overhead,
        "waiting": caller.store.counts(session.id)["proposals"],
        "count": len(places),
        "entries": [
            {
                "place": place,
                "address": f"r{turn.revision}"
                if isinstance(step, Note)
                else message_address(step.number, headings[step.number].variant),
                "role": role_of(step, headings),
                "tokens": tokens_of(step, headings),
                "shortened": isinstance(step, Keep) and step.patch is not None,
                "preview": preview(text_of(caller, session.id, step, headings), 120),
            }
            for place, step in zip(wanted, steps, strict=True)
        ],
    }


def heading(data: Json, width: int) -> list[Text]:
    size = f"{counted(data['count'], 'message')}, {short_count(data['tokens'])} tokens"
    share = data["tokens"] / max(data["host_tokens"], 1)
    lines = [
        line((size, "bold"), f": {share:.0%} of the host's {short_count(data['host_tokens'])}")
    ]
    if data["overhead"] > data["tokens"] / 100:
        fixed = f"The system prompt and tools take {short_count(data['overhead'])} of that."
        lines.append(line((fixed, QUIET)))
    return lines + waiting(data, width)


def waiting(data: Json, width: int) -> list[Text]:
    text = f"Waiting for the next request: {counted(data['waiting'], 'command')} of yours."
    return paragraphs(text, width, NOTICE) if data["waiting"] else []


def rows(data: Json, width: int) -> list[Row]:
    found, expected = [], None
    for entry in data["entries"]:
        if expected is not None and entry["place"] > expected:
            gap = f"… {entry['place'] - expected:,} more; describe lists them all"
            found.append(Row(line((gap, QUIET))))
        found.append(Row(entry_line(entry), entry["address"]))
        expected = entry["place"] + 1
    return found


def entry_line(entry: Json, indent: str = "") -> Text:
    return line(
        (f"{indent}{entry['address']:<6} ", QUIET),
        (f"{entry['role']:<11}", _ROLES.get(entry["role"], "")),
        (f"{short_count(entry['tokens']):>5}  ", QUIET),
        ("[shortened] " * entry.get("shortened", False), NOTICE),
        entry["preview"],
    )
