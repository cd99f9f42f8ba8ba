"""A conversation as we hold it: messages, their identity, views, and where one may be cut."""
