"""The engine's own ways of making room: a checkpoint, or taking out old results."""
