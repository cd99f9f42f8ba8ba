"""Putting each host behind the proxy: for one launch by `run`, or for good by `install`."""
