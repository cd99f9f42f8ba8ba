"""Each host's habits, as tables: headers, request kinds, injected text, what its tools mean."""
