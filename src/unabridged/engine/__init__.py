"""One session's request loop. Start reading at `loop.py`."""
