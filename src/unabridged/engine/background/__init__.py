"""Calls of our own to a model: with whose `credentials`, on what `schedule`, and as `jobs`."""
