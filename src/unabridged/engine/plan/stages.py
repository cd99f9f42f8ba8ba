"""The stages of a turn, in their order, and the plans for requests that are no turn."""

from dataclasses import replace

from unabridged.core.model.view import active_revision, make_view
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan import decisions, host_summary, mirror, reminders
from unabridged.engine.plan.answers import plan_reply
from unabridged.engine.plan.copying import start_as_a_copy
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.epochs import recall_earlier_epochs
from unabridged.engine.plan.extra_fields import extra_fields
from unabridged.engine.plan.handovers import record_handovers
from unabridged.engine.plan.inputs import Inputs, Plan
from unabridged.engine.plan.intake import log_request, patch_new_messages
from unabridged.engine.plan.matching import look_up
from unabridged.engine.plan.measuring import choose_system_section, measure_request
from unabridged.engine.plan.reviser import is_whole
from unabridged.store.log import Changes, Log
from unabridged.wire.reply import Reply


def plan_turn(arrival: Arrival, inputs: Inputs, now: float) -> Plan:
    if arrival.is_flattened and inputs.settings.revises:
        return host_summary.plan_flattened(arrival, Draft(inputs, now))
    if not _is_turn(arrival, inputs):
        return _plan_side_request(arrival, inputs, now)

    draft = _with_new_messages(arrival, inputs, now)
    record_handovers(draft, arrival)
    decisions.pass_on_notices(draft)
    if inputs.settings.revises:
        recall_earlier_epochs(draft, arrival)
        if arrival.is_main_conversation:
            decisions.settle_proposals(draft)
            mirror.take_edit(draft)
        decisions.revise_if_due(draft, arrival)
        # What the model is told takes room too.
        if reminders.attach(draft, arrival):
            decisions.revise_if_due(draft, arrival)
        decisions.drop_refused_thinking(draft)
        decisions.say_if_over_budget(draft)
    else:
        decisions.restore_whole_history(draft)
    decisions.record_new_system_section(draft)
    mirror.write(draft, arrival)
    return _finished(draft, arrival)


def plan_logging_alone(arrival: Arrival, inputs: Inputs, now: float) -> Plan:
    """For after a fault in `plan_turn`: the new messages are logged, and nothing is revised."""
    if not _is_turn(arrival, inputs):
        return plan_stored_view(arrival, inputs.log)
    return _finished(
        _with_new_messages(arrival, replace(inputs, system_section=None), now), arrival
    )


def plan_late(
    revision: int, reply: Reply | None, arrival: Arrival, inputs: Inputs, now: float
) -> Plan:
    """Logs a turn that went under this revision while the store was down. It adds to no view."""
    if not _is_turn(arrival, inputs):
        return Plan(inputs.log)
    draft, before = Draft(inputs, arrival.time), inputs.log.session
    if inputs.source:
        start_as_a_copy(draft, arrival, inputs.source)
    log_request(draft, arrival)
    measure_request(draft, arrival)
    draft.active = draft.log.revision(revision)
    record_handovers(draft, arrival)
    draft.measure_view()
    if reply:
        sent = Plan(draft.log, draft.view, history=draft.history)
        draft.add(plan_reply(draft.log, arrival, sent, None, reply, arrival.time))
    is_outgrown = draft.history[-1].number in before.last_turn.numbers[:-1]
    if is_outgrown or before.last_turn.time > arrival.time:
        # Another process has logged a later turn.
        draft.add(Changes(before))
    return Plan(draft.log, changes=draft.changes)


def plan_stored_view(arrival: Arrival, log: Log) -> Plan:
    """The active revision and the later messages. It changes nothing."""
    history = look_up(log, arrival)
    active = active_revision(history, log.current_revisions())
    view = make_view(history, active) + arrival.unlogged(arrival.loggable)
    if arrival.is_opening:
        return Plan(log, view)
    fields = extra_fields(arrival, log.session.turn_settings())
    return Plan(log, view, log.session.system_section.text, fields, revision=active)


def _is_turn(arrival: Arrival, inputs: Inputs) -> bool:
    log = inputs.log
    if arrival.kind == "side" or arrival.is_flattened:
        return False
    if arrival.is_small_task and log.session.last_turn.request.has_tools:
        return False
    if inputs.settings.mode != "off" or log.session.system_section.text:
        return True
    # Going back to the whole history is a revision, so it takes one more turn.
    history = look_up(log, arrival)
    return not is_whole(history, active_revision(history, log.current_revisions()))


def _plan_side_request(arrival: Arrival, inputs: Inputs, now: float) -> Plan:
    if arrival.route.kind != "side" or arrival.is_opening:
        return plan_stored_view(arrival, inputs.log)
    # A count of the conversation's tokens is of what its next turn would send.
    draft = _with_new_messages(arrival, replace(inputs, system_section=None), now)
    return Plan(inputs.log, draft.view, draft.session.system_section.text)


def _with_new_messages(arrival: Arrival, inputs: Inputs, now: float) -> Draft:
    draft = Draft(inputs, now)
    for problem in inputs.problems:
        draft.tell_user(problem, keep=False)
    if inputs.source:
        start_as_a_copy(draft, arrival, inputs.source)
    log_request(draft, arrival)
    choose_system_section(draft, arrival)
    # From here on, `draft.this_turn` and `draft.limits` are this request's.
    measure_request(draft, arrival)
    patch_new_messages(draft)
    return draft


def _finished(draft: Draft, arrival: Arrival) -> Plan:
    draft.measure_view()
    return Plan(
        draft.log,
        draft.view + arrival.unlogged(arrival.loggable) + host_summary.advice(draft, arrival),
        draft.session.system_section.text,
        extra_fields(arrival, draft.settings),
        draft.changes,
        draft.history,
        draft.effects,
    )
