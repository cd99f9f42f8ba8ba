"""Which session made a tool call, when the host does not say. It is never "the latest"."""

import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.core.model.identity import is_unique
from unabridged.core.model.messages import Call
from unabridged.dialects.tools import is_recall, strings
from unabridged.recall.originals import read_body
from unabridged.recall.reach import projects_of

# Long enough for the user to approve the call.
_PENDING_SECONDS = 3600


def session_of_call(
    host: Caller, name: str, arguments: Mapping[str, Any], call_id: str = ""
) -> str | None:
    """The session whose last reply holds this call. None if the proxy has not seen it yet.

    Any model can write the same arguments, so only a random id leads out of the host's project.
    A remote host that names none may be in any of its user's.
    """
    store, scope = host.store, host.scope
    here = scope.project_of(scope.project)
    projects = cache(lambda: projects_of(store.sessions(bare=scope.is_remote), scope))
    found = []
    for session_id, number, variant in store.awaiting_results(time.time() - _PENDING_SECONDS):
        calls = read_body(store, session_id, number, variant)[0].calls
        same = (c for c in calls if (c.id == call_id if call_id else _is(c, name, arguments)))
        if (call := next(same, None)) and (
            not here or (call_id and is_unique(call)) or projects().get(session_id) == here
        ):
            found.append(session_id)
    if len(found) > 1:
        raise ActionError(
            "two sessions have just made this very call; word it a little differently"
        )
    return found[0] if found else None


def _is(call: Call, name: str, arguments: Mapping[str, Any]) -> bool:
    def given(values: Mapping[str, Any]) -> dict[str, str]:
        return {key: str(value) for key, value in values.items() if value is not None}

    if call.name.endswith(name) and given(call.fields) == given(arguments):
        return True
    # In code mode the call is a line of a script.
    texts = strings(dict(arguments))
    return (
        is_recall(call) and f"{name}(" in call.arguments and all(t in call.arguments for t in texts)
    )
