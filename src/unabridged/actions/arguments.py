"""Reading an action's arguments as a person or a model gives them."""

import contextlib
import json
import re
from typing import Any

from unabridged.actions.action import ActionError, Parameter

JSON_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array"}


def read_value(parameter: Parameter, given: Any) -> Any:
    if given is None:
        if parameter.required:
            raise ActionError(f"{parameter.name} is missing: {parameter.meaning}")
        return parameter.default
    # Models often quote numbers, booleans and lists.
    text = str(given)
    if parameter.type is list:
        with contextlib.suppress(ValueError, RecursionError):
            listed = json.loads(given) if isinstance(given, str) else given
            if isinstance(listed, list | dict):
                return listed if isinstance(listed, list) else [listed]
        raise ActionError(f"{parameter.name} takes a JSON list. {parameter.meaning}")
    if parameter.type is tuple:
        return (text,)
    if parameter.type is str and text in (parameter.choices or [text]):
        return text
    if parameter.type is int and re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    if parameter.type is bool and text.lower() in ("true", "false"):
        return text.lower() == "true"
    kind = "an integer" if parameter.type is int else f"a {JSON_TYPES[parameter.type]}"
    takes = " or ".join(parameter.choices) or kind
    raise ActionError(f"{parameter.name} takes {takes}, not {given!r}")
