"""Getting stored text back: grep, describe and expand."""
