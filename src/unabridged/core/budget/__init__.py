"""How large a view may be: counting, limits, shortening, and reminders of the size."""
