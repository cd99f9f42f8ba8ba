"""JSON as hosts and models write it, whose numbers can be larger than Python's reader takes."""

import json
import math
import re
import secrets
from dataclasses import dataclass
from typing import Any

# A longer integer could overflow a float, and a far longer one Python refuses to read.
_MOST_DIGITS = 300


@dataclass(frozen=True, repr=False)
class Numeral:
    """A number that is kept as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


DECODER = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else Numeral(text),
    parse_float=lambda text: number if math.isfinite(number := float(text)) else Numeral(text),
)


def read_json(text: str | bytes) -> Any:
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), "surrogatepass")
    return DECODER.decode(text)


def write_json(value: object, **layout: Any) -> str:
    """The encoder can write a numeral only as a string, so that is marked, and then unquoted."""
    mark = ""

    def marked(numeral: object) -> str:
        nonlocal mark
        if not isinstance(numeral, Numeral):
            raise TypeError(f"{type(numeral).__name__} is no JSON value")
        mark = mark or secrets.token_hex(16)
        return mark + numeral.text

    text = json.dumps(value, ensure_ascii=False, default=marked, **layout)
    return re.sub(f'"{mark}([^"]*)"', r"\1", text) if mark else text
