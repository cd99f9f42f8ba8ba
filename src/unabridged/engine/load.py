"""Every read that a turn needs, made before anything is decided."""

import contextlib
import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from unabridged.config.scope import Scope, storable
from unabridged.core.settings.table import SettingError, Settings
from unabridged.engine import mirror_file, prompts
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.catalog import look_up_window
from unabridged.engine.leads import find_leads
from unabridged.engine.lookup import new_session, source_of
from unabridged.engine.past import read_past, read_rules
from unabridged.engine.plan import Inputs
from unabridged.engine.plan.measuring import known_for_a_while
from unabridged.engine.plan.pointers import words_to_search
from unabridged.engine.stored import read_messages
from unabridged.recall.index import finish_catching_up
from unabridged.store import Store, StoreError
from unabridged.store.log import Log
from unabridged.store.records import BodyRow
from unabridged.summarize.spending import billing_of, handover_route


def load(
    store: Store,
    cached: CachedSession,
    arrival: Arrival,
    scope: Scope,
    needed: Sequence[BodyRow],
) -> Inputs:
    source = None
    if not (log := cached.refresh(store)):
        log = Log(new_session(store, cached.id, arrival, scope))
        source = source_of(store, arrival, scope, cached.handoff)
    session, model = log.session, arrival.request.model
    settings = scope.settings_for(model, session.settings)
    holder = source.log.session if source else session
    # A fork keeps its source's addresses, and has nothing indexed yet.
    searched = source.log if source and not source.is_handoff else log

    # A prompt file that has gone since the proxy started is no reason to fail the turn.
    section, compact_prompt, problems = None, "", []
    try:
        section = prompts.wanted_section(settings, scope, session)
        if any(proposal.kind == "prompt" for proposal in log.proposals.values()):
            compact_prompt = prompts.users_compact_prompt(settings)
    except SettingError as error:
        problems.append(str(error))

    rules = past = None
    if scope.has_project_memory(settings) and arrival.kind == "turn" and not arrival.is_small_task:
        try:
            rules = read_rules(store, log, arrival, scope)
            past = None if source else read_past(store, log, arrival, scope)
        except Exception as error:
            # Damage to another session must not cost this one its turn.
            problems.append(f"the project's past could not be read: {type(error).__name__}")

    if words := words_to_search(searched, arrival, settings):
        finish_catching_up(store, searched.session.id)
    # An imported session may name a file.
    mirror = "" if scope.is_remote else session.system_section.mirror
    return Inputs(
        log=log,
        source=source,
        values=storable(scope.values_for(model, session.settings)),
        settings=settings,
        matched=cached.history,
        ledger_cache=cached.ledger_cache,
        originals=dict(zip(needed, read_messages(store, holder.id, needed), strict=True)),
        model_facts=_model_facts(store, arrival, settings),
        system_section=section,
        mirror=mirror_file.read(Path(mirror)) if mirror and session.mirror.mirrored else None,
        compact_prompt=compact_prompt or (prompts.bundled("compact") if log.proposals else ""),
        has_command=not scope.is_remote and _has_command(),
        is_remote=scope.is_remote,
        handover_route=handover_route(
            settings, billing_of(arrival.target.url, arrival.headers, model)
        ),
        leads=find_leads(store, [searched.session.id], words),
        rules=rules,
        past=past,
        problems=problems,
    )


def _model_facts(store: Store, arrival: Arrival, settings: Settings) -> dict[str, float]:
    """Looking a model's window up takes a second, so it is stored."""
    model = arrival.request.model
    known = store.model_facts(arrival.target.upstream, model, arrival.time)
    has_window = settings.window or known.keys() & {"window", "stated_window", "listed_window"}
    if not has_window and (window := look_up_window(model)) is not None:
        known["window"] = window
        # The turn's own write reports a store that fails.
        with contextlib.suppress(StoreError):
            store.learn(known_for_a_while(arrival, "window", window, arrival.time))
    return known


@functools.cache
def _has_command() -> bool:
    return shutil.which("unabridged") is not None
