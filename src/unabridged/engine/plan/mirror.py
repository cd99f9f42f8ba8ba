"""The stages that take the model's edit from the mirror file, and write the file afresh."""

from unabridged.core.editing.edits import Refusal
from unabridged.core.editing.mirror import Mirror
from unabridged.core.model.messages import stable_hash
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.adopting import adopt_edit, refuse_edit
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import MirrorFile, WriteMirror
from unabridged.engine.plan.reviser import Reviser
from unabridged.store.records import MirrorState


def take_edit(draft: Draft) -> None:
    """Whatever the model has made of the file since the last request is its proposal."""
    if not (file := _changed_file(draft)):
        return
    try:
        if file.problem:
            raise Refusal(file.problem)
        reviser = Reviser(draft)
        pieces = _mirror(draft, reviser).parse(file.text, draft.session.mirror.mirrored_line)
        if outcome := reviser.edited(pieces, "model"):
            adopt_edit(draft, outcome, "mirror")
    except Refusal as refusal:
        refuse_edit(draft, refusal, "mirror")


def write(draft: Draft, arrival: Arrival) -> None:
    if not (path := draft.session.system_section.mirror) or arrival.kind != "turn":
        return
    # An edit waits in the file for the conversation that it belongs to.
    if not arrival.is_main_conversation and (file := _changed_file(draft)) and not file.problem:
        return
    text, found = _mirror(draft, Reviser(draft)).render(), draft.inputs.mirror
    state = MirrorState(stable_hash(text), text.partition("\n")[0], found.stamp if found else "")
    draft.update_session(mirror=state)
    draft.effects.append(WriteMirror(path, text))


def _changed_file(draft: Draft) -> MirrorFile | None:
    file, state = draft.inputs.mirror, draft.session.mirror
    if not file or not state.mirrored or file.stamp == state.replaced:
        return None
    return file if stable_hash(file.text) != state.mirrored else None


def _mirror(draft: Draft, reviser: Reviser) -> Mirror:
    session, revision = draft.session, draft.active.number if draft.active else 0
    return Mirror(f"{session.id} {session.created}", revision, reviser.outline.blocks)
