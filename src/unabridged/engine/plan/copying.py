"""Starting a session as a copy of one branch of another: a host's fork, or a handoff."""

from dataclasses import replace

from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import Source
from unabridged.store.log import Changes


def start_as_a_copy(draft: Draft, arrival: Arrival, source: Source) -> None:
    log, original = source.log, source.log.session
    if source.is_handoff:
        tip = original.tip
        session = replace(draft.session, inherited=tip)
    else:
        shared = zip(arrival.identities, arrival.keys, strict=True)
        tip = max(log.identities.get(identity, 0) for identity, key in shared if key)
        # The system prompt stays as the thinking needs it, but the mirror file is not the fork's.
        section = original.system_section
        section = replace(section, mirror="", since=min(section.since, tip))
        session = replace(draft.session, inherited=original.inherited, system_section=section)

    numbers = log.branch(tip)
    held = set(numbers)
    reruns = {number: runs for number, runs in original.reruns.items() if number in held}
    copy = Changes(
        replace(session, tip=tip, reruns=reruns),
        messages=[log.messages[number] for number in numbers],
        bodies={body: original.id for number in numbers for body in log.bodies[number]},
        summaries=[each for each in log.summaries if each.last in held],
        annotations=[each for each in log.annotations if each.anchor in held],
    )
    # A fork sends the same history, and so gets the same view. A handoff starts a new one.
    if not source.is_handoff:
        copy.identities = {
            name: number for name, number in log.identities.items() if number in held
        }
        copy.patches = [(number, p) for (number, _), p in log.patches.items() if number in held]
        copy.revisions = [each for each in log.revisions if each.tip in copy.identities]
    draft.add(copy)
