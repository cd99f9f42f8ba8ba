"""Content codings of bodies."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable

import brotli

from unabridged.wire.request import MAX_BODY_BYTES, Refused, Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECODING_ERRORS = (OSError, EOFError, zlib.error, zstd.ZstdError, brotli.error)
TOO_LARGE = f"the request is larger than {MAX_BODY_BYTES // 2**20} MB"

_FILES = {"gzip": gzip.open, "x-gzip": gzip.open, "zstd": zstd.open}


def decode_request(
    body: bytes, coding: str, count: Callable[[int], None] = lambda size: None
) -> bytes:
    """`count` hears of each piece as it is made, and may refuse it."""
    if coding in ("", "identity"):
        return body
    if coding not in _FILES:
        raise Unreadable(f"content coding {coding}")
    decoded = io.BytesIO()
    try:
        file = _FILES[coding](io.BytesIO(body))  # type: ignore[operator]
        while piece := file.read(2**20):
            count(decoded.write(piece))
            if decoded.tell() > MAX_BODY_BYTES:
                raise Refused(f"{TOO_LARGE} once decompressed", 413)
    except DECODING_ERRORS as error:
        raise Unreadable(str(error)) from None
    return decoded.getvalue()


def stream_decoder(coding: str) -> Callable[[bytes], bytes]:
    """Decodes a reply chunk by chunk. One that cannot be decoded reads as empty."""
    decode: Callable[[bytes], bytes]
    match coding:
        case "gzip" | "x-gzip" | "deflate":
            decode = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress
        case "zstd":
            decode = zstd.ZstdDecompressor().decompress
        case "br":
            decode = brotli.Decompressor().process
        case _:
            return lambda chunk: chunk

    def guarded(chunk: bytes) -> bytes:
        try:
            return decode(chunk)
        except DECODING_ERRORS:
            return b""

    return guarded
