"""Edits of a view by the model or the user, and what must outlast them."""
