"""Bytes in and bytes out, alike for every protocol."""

import gzip
import json
import sys
import zlib

from .model import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_STRING = 10_485_760


def decode(raw, encoding):
    """The body without its content encoding; empty if that is damaged."""
    try:
        return {"gzip": gzip.decompress, "zstd": zstd.decompress}.get(encoding, bytes)(raw)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        return b""


def parse(decoded):
    try:
        return json.loads(decoded)
    except ValueError:
        return None


def encode(value):
    # Only a lone surrogate fails to encode, and its backslash form is its JSON escape.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def event(data):
    return b"event: %s\ndata: %s\n\n" % (data["type"].encode(), encode(data))


def pieces(text):
    """Up to three deltas, so that a reader that keeps only one of them is caught."""
    size = -(-len(text) // 3) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def arguments_text(call):
    return call.arguments if isinstance(call.arguments, str) else encode(call.arguments).decode()


def openai_error(refusal):
    error = {"message": refusal.message, "type": "invalid_request_error"}
    return {"error": {**error, "param": None, "code": None, **refusal.fields}}


def check_string_lengths(rule, body, size):
    if size > MAX_STRING and (length := _longest_string(body)) > MAX_STRING:
        raise Refusal(
            rule,
            f"Invalid input: string too long. Expected a string with maximum length {MAX_STRING}, "
            f"but got a string with length {length} instead.",
            code="string_above_max_length",
        )


def _longest_string(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return max(map(_longest_string, value), default=0)
    return len(value) if isinstance(value, str) else 0
