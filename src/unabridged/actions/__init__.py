"""The table of tools and commands. Each is defined once; every face is a thin caller of it."""

from unabridged.actions import checkpoint, recall, revisions, sessions
from unabridged.actions.action import Action

ACTIONS: dict[str, Action] = {
    action.name: action
    for module in (recall, sessions, revisions, checkpoint)
    for action in module.ACTIONS
}
