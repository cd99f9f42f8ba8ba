"""edit, note and path: the model's own hand on its context."""

import time
from dataclasses import dataclass

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.actions.revisions import Proposed, propose
from unabridged.core.editing.edit_list import checked
from unabridged.core.editing.edits import Refusal
from unabridged.store.events import EditEvent
from unabridged.store.records import Proposal


def run_edit(caller: Caller, edits: list[object], *, dry_run: bool = False) -> Proposed:
    session = caller.session()
    sent = session.last_turn.numbers
    # The model's edit lapses if the reply that made it is abandoned.
    anchor = session.tip if caller.is_model or not sent else min(session.tip, max(sent))
    try:
        listed = checked(edits, max(sent, default=0))
        proposal = Proposal("edit", edits=listed, author=caller.author, anchor=anchor)
        return propose(caller, proposal, dry_run)
    except (Refusal, ActionError) as refusal:
        if not dry_run:
            caller.store.add_event(
                session.id, EditEvent.refusal("tool", session.tip, str(refusal)), time.time()
            )
        raise ActionError(f"the edit was refused, and changed nothing: {refusal}") from None


@dataclass(frozen=True)
class MirrorPath(Result):
    session: str
    path: str


def run_path(caller: Caller) -> MirrorPath:
    session = caller.session()
    if not (path := session.system_section.mirror):
        raise ActionError(
            f"session {session.id} has no mirror; it gets one under --mode mirror, or --mirror"
        )
    return MirrorPath(session.id, path)


@dataclass(frozen=True)
class NoteTaken(Result):
    """The engine takes the note from the call itself, when the host sends that back."""


def run_note(caller: Caller, text: str) -> NoteTaken:
    if not text.strip():
        raise ActionError("the note is empty")
    return NoteTaken()


ACTIONS = (
    Action(
        "edit",
        "Change your own context, in one batch. Each edit has at (delete), at and text (replace), "
        "after and text (insert a note), or at and after (move). describe lists the addresses. "
        "Originals stay retrievable. It costs the prompt cache: edit seldom, in bulk.",
        run_edit,
        parameters=(
            Parameter(
                "edits",
                'Such as [{"at": "m4-m9", "text": "Found the bug in a.py"}, {"at": "m12"}].',
                list,
                positional=True,
                required=True,
                fields=("at", "text", "after"),
            ),
            Parameter("dry_run", "Say what it would do.", bool, False, for_model=False),
        ),
        is_tool=True,
    ),
    Action(
        "note",
        "Leave a handover for yourself, which the next checkpoint keeps. Call it when a "
        "context-notice asks for one.",
        run_note,
        parameters=(Parameter("text", "Markdown, under the headings asked for.", required=True),),
        is_tool=True,
        read_only=True,
        in_cli=False,
        model_only=True,
    ),
    Action("path", "Print the path of a session's mirror file.", run_path),
)
