"""The store in PostgreSQL, which several proxies share."""
