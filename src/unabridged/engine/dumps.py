"""Saving the bodies that went upstream, under `dump_requests`."""

import time
from pathlib import Path

from unabridged.config import dumps_folder
from unabridged.core.secrets import mask_request

_KEPT = 50


def save_request(user: str, session_id: str, body: bytes) -> Path:
    folder = dumps_folder(session_id, user)
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"{time.time_ns()}.json"
    path.touch(0o600)
    path.write_bytes(mask_request(body))
    for old in sorted(folder.glob("*.json"))[:-_KEPT]:
        old.unlink(missing_ok=True)
    return path
