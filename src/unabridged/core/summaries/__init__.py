"""The summary tree, its digests, and the verification of a model's text."""
