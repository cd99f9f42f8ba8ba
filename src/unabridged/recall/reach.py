"""Which sessions belong to one project."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from unabridged.config.projects import project_of
from unabridged.config.scope import Scope
from unabridged.recall.gone_folders import reunited
from unabridged.store.records import Session


def same_project(
    own: Session, sessions: Sequence[Session], scope: Scope | None = None
) -> list[Session]:
    """Those of `sessions` that share a project with `own`, itself included."""
    projects = projects_of([own, *sessions], scope)
    return [each for each in sessions if projects[each.id] == projects[own.id]]


def projects_of(sessions: Sequence[Session], scope: Scope | None = None) -> dict[str, str]:
    """By id. A subagent has its parent's, since a model wrote the text that names its folder.

    With no scope, the folders are this machine's.
    """
    by_id = {each.id: each for each in sessions}
    project = functools.cache(scope.project_of if scope else project_of)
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
    if not any(traces.values()) or (scope and scope.is_remote):
        return projects
    names = reunited(traces, Counter(projects.values()))
    return {session: names[folder] for session, folder in projects.items()}
