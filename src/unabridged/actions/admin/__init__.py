"""Looking after the data: getting it out and in, checking it, and deleting it."""

from unabridged.actions.admin import backup, diagnose, export, forget, gc, importing, migrate

ACTIONS = tuple(each.ACTION for each in (backup, export, importing, migrate, diagnose, gc, forget))
