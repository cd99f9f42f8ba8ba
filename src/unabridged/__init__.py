"""A context engine for coding agents. Every module under this one is private."""
