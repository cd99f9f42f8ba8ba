"""The rules of the session's project."""

from dataclasses import dataclass

from unabridged.actions.caller import Caller
from unabridged.actions.memory.rules import RuleList, listed, project_for


@dataclass(frozen=True)
class RulesPage(RuleList):
    pass


def read(caller: Caller) -> RulesPage:
    return RulesPage(**vars(listed(caller.store, project_for(caller))))
