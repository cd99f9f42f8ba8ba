"""Reports: of one session or replay in `results`, and of all sessions in `totals`."""
