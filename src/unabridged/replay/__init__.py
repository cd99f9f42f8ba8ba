"""A saved transcript as a way in: through the real engine, into a store that lives in memory."""
