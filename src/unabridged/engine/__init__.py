"""What happens to a request between the host and the provider. Start reading at `turn.py`."""
