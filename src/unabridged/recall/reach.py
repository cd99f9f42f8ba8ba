"""Which sessions belong to one project."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from unabridged.config.projects import project_of
from unabridged.recall.gone_folders import reunited
from unabridged.store.records import Session


def same_project(own: Session, sessions: Sequence[Session]) -> list[Session]:
    """Those of `sessions` that share a project with `own`, itself included."""
    projects = projects_of([own, *sessions])
    return [each for each in sessions if projects[each.id] == projects[own.id]]


def projects_of(sessions: Sequence[Session]) -> dict[str, str]:
    """By id. A subagent has its parent's, since a model wrote the text that names its folder."""
    by_id, project = {each.id: each for each in sessions}, functools.cache(project_of)
    projects = {}
    traces: dict[str, set[str]] = defaultdict(set)
    for session in sessions:
        first, seen = session, set()
        while first.parent and first.parent in by_id and first.id not in seen:
            seen.add(first.id)
            first = by_id[first.parent]
        # Sessions that name no folder have nothing in common.
        projects[session.id] = project(first.project) or f"session {first.id}"
        traces[projects[session.id]].update(session.traces if first is session else ())
    if not any(traces.values()):
        return projects
    names = reunited(traces, Counter(projects.values()))
    return {session: names[folder] for session, folder in projects.items()}
