"""The table of settings, and the kinds of value that they take."""
