"""Looking after the data: getting it out and in, checking it, and deleting it."""

from unabridged.actions.admin import copies, deleting, diagnose, forget

ACTIONS = (*copies.ACTIONS, diagnose.ACTION, *deleting.ACTIONS, forget.ACTION)
