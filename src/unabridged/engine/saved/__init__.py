"""Bringing the sessions that hosts have saved into the store."""
