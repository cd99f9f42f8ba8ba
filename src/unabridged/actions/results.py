"""What an action returns: a dataclass, whose fields are also the keys of its `--json`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from cattrs import Converter

T = TypeVar("T")

# Marks for `field(metadata=...)`, which say how a field appears in JSON. `|` combines them.
OMIT_NONE = {"omit_none": True}
"""No key when the value is None."""
FLATTEN = {"flatten": True}
"""The keys of this dataclass stand among its holder's. None adds no key."""
NOT_IN_JSON = {"not_in_json": True}


def json_key(name: str) -> dict[str, str]:
    return {"key": name}


@dataclass(frozen=True)
class Result:
    warnings: "tuple[str | Result, ...]" = field(default=(), kw_only=True, metadata=NOT_IN_JSON)
    """Said beside the result, on standard error."""

    @property
    def exact_text(self) -> str | None:
        """If there is one, a command prints it byte for byte and draws nothing."""
        return None

    @property
    def failed(self) -> bool:
        """Whether a command prints the result and then exits with 1."""
        return False


def as_json(result: object) -> Any:
    return _converter().unstructure(result)


def from_json(value: object, kind: type[T]) -> T:
    """For a result that another process made. A flattened field must not be optional."""
    return _converter().structure(value, kind)


@cache
def _converter() -> "Converter":
    from cattrs.cols import is_namedtuple, namedtuple_dict_structure_factory
    from cattrs.cols import namedtuple_dict_unstructure_factory as tuple_writer
    from cattrs.preconf.json import make_converter

    from unabridged.core.exact_json import Numeral

    converter = make_converter(unstruct_collection_overrides={tuple: list})
    converter.register_unstructure_hook_factory(is_dataclass, _writer)
    # As a string, since few readers could take it as a number.
    converter.register_unstructure_hook(Numeral, repr)
    converter.register_structure_hook_factory(is_dataclass, _reader)
    converter.register_unstructure_hook_factory(is_namedtuple, tuple_writer)
    converter.register_structure_hook_factory(is_namedtuple, namedtuple_dict_structure_factory)
    return converter


def _writer(kind: Any) -> Callable[[Any], dict[str, Any]]:
    def write(record: Any) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for each in fields(record):
            marks = each.metadata
            if "not_in_json" in marks:
                continue
            value = as_json(getattr(record, each.name))
            if "flatten" in marks:
                written |= value or {}
            elif value is not None or "omit_none" not in marks:
                written[marks.get("key", each.name)] = value
        return written

    return write


def _reader(kind: Any) -> Callable[[dict[str, Any], Any], Any]:
    from cattrs.gen import make_dict_structure_fn, override

    hidden: dict[str, Any] = {
        each.name: override(omit=True) for each in fields(kind) if "not_in_json" in each.metadata
    }
    structure = make_dict_structure_fn(kind, _converter(), **hidden)

    def read(written: dict[str, Any], _: Any) -> Any:
        values: dict[str, Any] = {}
        for each in fields(kind):
            key = each.metadata.get("key", each.name)
            if "flatten" in each.metadata:
                values[each.name] = written
            elif key in written or "omit_none" in each.metadata:
                values[each.name] = written.get(key)
        return structure(values, kind)

    return read
