"""annotate: pins, and notes that outlive every revision."""

from dataclasses import dataclass, replace
from typing import Literal

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.memory.rules import keep_quoted
from unabridged.actions.results import Result
from unabridged.core.editing.annotations import PIN_TOKENS, Annotation, Retention
from unabridged.core.text import short_count
from unabridged.recall.addresses import parse_address
from unabridged.store.log import Log

_MOST_CHARACTERS = {"title": 120, "reason": 400, "next_action": 400}


@dataclass(frozen=True)
class AnnotationFacts:
    address: str
    source: str | None
    retention: Retention
    author: str
    title: str
    reason: str
    next_action: str
    text: str
    tokens: int
    resolved: bool
    resolution: str


@dataclass(frozen=True)
class Annotations(Result):
    session: str
    annotations: list[AnnotationFacts]
    tokens: int
    """What the session's open annotations add to every request."""
    warning: str | None


def run_annotate(
    caller: Caller,
    action: str,
    address: str | None,
    *,
    retention: Retention | Literal["project"],
    text: str | None,
    **said: str | None,
) -> Result:
    log = caller.log()
    words = {name: " ".join((value or "").split()) for name, value in said.items()}
    for name, most in _MOST_CHARACTERS.items():
        if len(words[name]) > most:
            raise ActionError(f"{name} takes at most {most} characters")
    if retention == "project":
        if action != "create":
            who = "gateway's operator" if caller.is_remote_host else "user"
            raise ActionError(f"project goes with create; only the {who} lists and drops rules")
        return keep_quoted(caller, address or "", text or "")
    if action == "create":
        # The user's annotation holds on every branch, the model's only on the current one.
        root = next((n for n in log.branch(log.session.tip) if n > log.session.inherited), 1)
        anchor = log.session.tip if caller.is_model else root
        draft = Annotation(0, retention, caller.author, anchor, text=text or "")
        made = _completed(caller, log, replace(draft, **words), address)  # type: ignore[arg-type]
        listed = [caller.store.annotate(log.session.id, made)]
    elif action == "resolve":
        listed = [caller.store.annotate(log.session.id, _resolved(caller, log, address, words))]
    else:
        listed = log.annotations
    total = sum(each.tokens for each in caller.log().open_annotations())
    warning = None
    if total > PIN_TOKENS:
        warning = (
            f"Open annotations take {short_count(total)} tokens of every request; resolve "
            "those that have served."
        )
    return Annotations(log.session.id, [_facts(caller, each) for each in listed], total, warning)


def _completed(caller: Caller, log: Log, draft: Annotation, address: str | None) -> Annotation:
    from unabridged.engine.tokenizer import count_tokens

    if draft.retention == "continuity" and not draft.title:
        raise ActionError("continuity needs a title")
    if address:
        draft = _with_source(caller, log, draft, address)
    elif draft.retention == "archive" or (draft.retention == "pin" and caller.is_model):
        raise ActionError(f"{draft.retention} needs an address; grep and describe give them")
    elif draft.retention == "pin" and not draft.text.strip():
        raise ActionError("pin needs an address or --text")
    draft = draft if draft.retention == "pin" else replace(draft, text="")
    size, most = count_tokens(draft.text), PIN_TOKENS
    if log.session.last_turn.time:
        most = min(most, log.session.limits().room // 2 - 200)
    if draft.text and size > most:
        raise ActionError(
            f"a pin takes at most {most:,} tokens here, and this has {size:,}; give as text just "
            "the passage that matters, or use continuity"
        )
    return replace(draft, tokens=count_tokens(draft.entry()))


def _with_source(caller: Caller, log: Log, draft: Annotation, address: str) -> Annotation:
    from unabridged.recall.expand import original

    source = parse_address(address)
    if source.kind != "m" or source.session:
        raise ActionError("the source is a message of this session, or a range: m41, m41-m58")
    whole, _ = original(caller.store, log, source)
    last = min(source.last or source.number, log.newest)
    if last not in log.branch(log.session.tip):
        raise ActionError(f"m{last} is on an abandoned branch")
    # A pin is a quotation, so nothing can be passed off as what somebody said.
    if draft.retention == "pin" and draft.text not in whole:
        raise ActionError(f"{address} does not hold that text, character for character")
    return replace(
        draft,
        anchor=draft.anchor if caller.is_model else last,
        first=source.number,
        last=last,
        role="" if source.last else log.messages[last].role,
        text=draft.text or whole,
    )


def _resolved(caller: Caller, log: Log, address: str | None, words: dict[str, str]) -> Annotation:
    found = next((a for a in log.annotations if f"a{a.number}" == (address or "").lower()), None)
    if not found:
        raise ActionError(
            f"there is no annotation {address or 'named'}; list shows them, as a1, a2"
        )
    if found.resolved:
        raise ActionError(f"{address} is already resolved")
    if caller.is_model and found.author == "user":
        raise ActionError(f"{address} is the user's to resolve")
    return replace(found, resolved=True, resolution=words["reason"])


def _facts(caller: Caller, annotation: Annotation) -> AnnotationFacts:
    return AnnotationFacts(
        address=f"a{annotation.number}",
        source=annotation.source or None,
        retention=annotation.retention,
        author=annotation.author,
        title=caller.shown(annotation.title),
        reason=caller.shown(annotation.reason),
        next_action=caller.shown(annotation.next_action),
        text=caller.shown(annotation.text),
        tokens=annotation.tokens,
        resolved=annotation.resolved,
        resolution=caller.shown(annotation.resolution),
    )


ACTIONS = (
    Action(
        "annotate",
        "Keep something through every compaction. pin keeps a message's exact text in view; "
        "continuity keeps a title, reason and next action; archive only bookmarks. "
        "project keeps text for all later sessions: use it only when the user says that "
        "something holds from now on, with their exact sentence.",
        run_annotate,
        parameters=(
            Parameter(
                "action", "What to do.", str, "list", True, choices=("create", "resolve", "list")
            ),
            Parameter(
                "address", "The source (m41, m41-m43), or what to resolve (a2).", positional=True
            ),
            Parameter(
                "retention",
                "Default: pin.",
                str,
                "pin",
                choices=("pin", "continuity", "archive", "project"),
            ),
            Parameter("text", "Keep only this passage of the source."),
            Parameter("title", "A short name."),
            Parameter("reason", "Why it matters, or how it was resolved."),
            Parameter("next_action", "What to do about it."),
        ),
        is_tool=True,
    ),
)
