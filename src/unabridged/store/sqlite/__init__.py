"""The store as one SQLite file. All SQL is in this package."""
