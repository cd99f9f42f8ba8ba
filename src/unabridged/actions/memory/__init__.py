"""remember and memory: the user's rules for a project. Neither is a tool of the model's."""

import re
import time

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.memory.markdown import RulesExport
from unabridged.actions.memory.rules import Remembered, RuleLists, drop, keep, listed, project_for
from unabridged.actions.results import Result
from unabridged.core.model.rules import Rule
from unabridged.core.text import encodable


def run_remember(caller: Caller, text: str) -> Remembered:
    project, now = project_for(caller), time.time()
    if re.fullmatch("[0-9a-f]{8}", text.strip()):
        from unabridged.actions.memory.suggestions import suggested

        said = suggested(caller, project, text.strip())
        return keep(caller.store, Rule(project, said.words, now, said.session, said.message))
    # It may be the first thing typed in a session, which is then not stored yet.
    typed_in = encodable(caller.session_id or "") if caller.in_host else ""
    return keep(caller.store, Rule(project, text, now, typed_in))


def run_memory(caller: Caller, action: str, number: str | None) -> Result:
    # A project's rules outlive the sessions by which an operator could name it.
    is_of_all = caller.is_operator and not caller.session_id
    projects = caller.store.rules.projects() if is_of_all else [project_for(caller)]
    if action == "drop":
        return drop(caller.store, projects, number or "")
    if number:
        raise ActionError(f"memory {action} does not take {number!r}")
    if is_of_all and action == "list":
        return RuleLists([listed(caller.store, each) for each in projects])
    project = project_for(caller)
    if action == "suggest":
        from unabridged.actions.memory.suggestions import suggest

        return suggest(caller, project)
    found = listed(caller.store, project)
    return RulesExport(**vars(found)) if action == "export" else found


ACTIONS = (
    Action(
        "remember",
        "Keep your words as a rule for every session of this project. TEXT can also be the id of "
        "a suggestion.",
        run_remember,
        parameters=(Parameter("text", "The rule.", positional=True, required=True, verbatim=True),),
        creates_store=True,
    ),
    Action(
        "memory",
        "Show this project's rules. Also: drop NUMBER, suggest, export.",
        run_memory,
        parameters=(
            Parameter(
                "action",
                "What to do.",
                str,
                "list",
                True,
                choices=("list", "drop", "suggest", "export"),
            ),
            Parameter("number", "The rule to drop.", positional=True),
        ),
    ),
)
