"""The table of tools and commands. Each is defined once; every face is a thin caller of it."""

from unabridged.actions import ask, checkpoint, recall, revisions, sessions, summaries
from unabridged.actions.action import Action

ACTIONS: dict[str, Action] = {
    action.name: action
    for module in (recall, ask, sessions, revisions, checkpoint, summaries)
    for action in module.ACTIONS
}
