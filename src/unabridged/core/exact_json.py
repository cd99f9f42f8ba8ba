"""JSON as hosts and models write it, whose numbers can be larger than Python's reader takes."""

import json
import math
import random
import re
from dataclasses import dataclass
from typing import Any

# A longer integer is no count or size, and would overflow a sum or a database's column.
_MOST_DIGITS = 18


@dataclass(frozen=True, repr=False)
class _Numeral:
    """A number that is kept as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


DECODER = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else _Numeral(text),
    parse_float=lambda text: number if math.isfinite(number := float(text)) else _Numeral(text),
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
        if not isinstance(numeral, _Numeral):
            raise TypeError(f"{type(numeral).__name__} is no JSON value")
        mark = mark or random.SystemRandom().randbytes(16).hex()
        return mark + numeral.text

    text = json.dumps(value, ensure_ascii=False, default=marked, **layout)
    return re.sub(f'"{mark}([^"]*)"', r"\1", text) if mark else text
