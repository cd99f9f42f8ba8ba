"""The table of tools and commands. Each is defined once; every face is a thin caller of it."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

from unabridged.actions.action import Action

# A look-up imports these in turn until it finds its name, so the light and frequent go first.
_MODULES = (
    *("sessions", "status", "switches", "recall", "ask", "editing", "annotate", "revisions"),
    *("checkpoint", "summaries", "pages", "report", "memory", "settings", "admin"),
)


class _Table(Mapping[str, Action[Any]]):
    def __init__(self, holds: Callable[[Action[Any]], bool]) -> None:
        self._holds = holds

    def __getitem__(self, name: str) -> Action[Any]:
        if action := next((each for each in self._actions() if each.name == name), None):
            return action
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (action.name for action in self._actions())

    def __len__(self) -> int:
        return sum(1 for _ in self._actions())

    def _actions(self) -> Iterator[Action[Any]]:
        for module in _MODULES:
            yield from filter(self._holds, import_module(f"{__name__}.{module}").ACTIONS)


ACTIONS: Mapping[str, Action[Any]] = _Table(lambda action: not action.shell_only)
"""What a host can reach, through a proxy or the MCP server."""
CTX_COMMANDS: Mapping[str, Action[Any]] = _Table(
    lambda each: not (each.shell_only or each.model_only)
)
"""What the user can type after `/ctx`."""
SHELL_ACTIONS: Mapping[str, Action[Any]] = _Table(lambda action: action.in_cli)
