"""Calls of our own to a model: on what `schedule` they are made, and how they run as `jobs`."""
