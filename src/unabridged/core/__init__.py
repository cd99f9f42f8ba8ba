"""The rules, free of I/O and clocks. Settings and the token counter come in as arguments."""
