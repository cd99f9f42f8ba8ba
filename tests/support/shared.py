"""Real input for the tests marked `shared`. It is not part of the project."""

import os
from pathlib import Path


def shared_paths(pattern):
    """For `parametrize`. Empty when SHARED_INPUT is not set."""
    root = os.environ.get("SHARED_INPUT")
    return sorted(Path(root).resolve().glob(pattern)) if root else []
