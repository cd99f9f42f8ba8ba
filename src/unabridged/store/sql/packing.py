"""A body's items are seldom read and mostly repeat its text, so long ones are stored compressed."""

import hashlib
import zlib

_LEAST_PACKED = 1000
# How zlib's data starts, and no JSON array does.
_PACKED = b"\x78"


def packed(wire: bytes) -> bytes:
    return zlib.compress(wire, 1) if len(wire) >= _LEAST_PACKED else wire


def unpacked(stored: bytes) -> bytes:
    """What is damaged comes back as it is, and fails where it is parsed."""
    try:
        return zlib.decompress(stored) if stored[:1] == _PACKED else stored
    except zlib.error:
        return stored


def content_name(protocol: str, text: bytes, wire: bytes) -> str:
    """The same however the items are packed. It is stored, so it may never change."""
    hashed = hashlib.sha256(f"{protocol}:{len(text)}:".encode())
    hashed.update(text)
    hashed.update(wire)
    return hashed.hexdigest()[:32]
