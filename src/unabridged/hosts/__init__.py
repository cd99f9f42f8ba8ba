"""`unabridged run`: the launcher, and what it must know to put each host behind the proxy."""
