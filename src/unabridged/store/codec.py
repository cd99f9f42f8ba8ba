"""Records to and from the JSON that they are stored as. Field names are the format."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from unabridged.core.model.messages import Json
from unabridged.store.events import Event
from unabridged.store.records import MirrorState, RequestTraits, Session, Told

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
E = TypeVar("E", bound=Event)

_LARGEST_NUMBER = 2**63


class Flaw(NamedTuple):
    field: str
    """A nested one has dots in its name."""
    problem: Literal["is missing", "is unknown", "has the wrong type"]


class Malformed(ValueError):
    """JSON that is not the record that it should be."""

    def __init__(self, flaws: list[Flaw]) -> None:
        super().__init__("; ".join(f"{field} {problem}" for field, problem in flaws[:10]))
        self.flaws = flaws


def dump(value: Any) -> str:
    return _ENCODER.encode(value)


def load(kind: type[T], stored: Any, *, untrusted: bool = False) -> T:
    """What is `untrusted` has every value checked, and its faults named in a `Malformed`."""
    if not untrusted:
        return _converter(untrusted).structure(stored, kind)
    try:
        return _converter(untrusted).structure(stored, kind)
    except Exception as error:
        raise Malformed(list(_flaws(error, ()))) from error


def parse(kind: type[T], text: str) -> T:
    return load(kind, json.loads(text))


def event_detail(event: Event) -> Json:
    """The time has a column of its own."""
    return {name: value for name, value in vars(event.bounded()).items() if name != "time"}


def load_event(kind: type[E], detail: Json, time: float, *, untrusted: bool = False) -> E:
    # A later release may have added fields, and no turn depends on them.
    known = {name: detail[name] for name in kind.__annotations__ if name in detail}
    return load(kind, known | {"time": time}, untrusted=untrusted)


def session_state(session: Session) -> Json:
    """All that turns change, as the one flat object that is stored as `last_turn`."""
    state = _fields(session.last_turn)
    for part in (state.pop("request"), session.mirror, session.told):
        state |= _fields(part)
    return state | {
        "brief": session.system_section,
        "reruns": session.reruns,
        "summarized_through": session.summarized_through,
        "host_summary": session.host_summary,
        "title": session.title,
        "traces": session.traces,
    }


def load_session(row: Json, *, untrusted: bool = False) -> Session:
    """Gives each field of the flat `last_turn` back to the part that it came from."""
    state = dict(row["last_turn"])

    def take(*names: str) -> Json:
        return {name: state.pop(name) for name in names if name in state}

    parts = take("reruns", "summarized_through", "host_summary", "title", "traces") | {
        "system_section": state.pop("brief", {}),
        "mirror": take(*MirrorState.__annotations__),
        "told": take(*Told.__annotations__),
    }
    state["request"] = take(*RequestTraits.__annotations__)
    return load(Session, row | parts | {"last_turn": state}, untrusted=untrusted)


def _fields(record: Any) -> Json:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


# Every commit writes records, and this is faster than unstructuring them first.
_ENCODER = json.JSONEncoder(default=_fields, separators=(",", ":"))


@cache
def _converter(untrusted: bool) -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=untrusted)
    # By itself cattrs would coerce: any value would pass for a string, and "1" for a number.
    for kind in (str, bytes, bool, int, float):
        converter.register_structure_hook(kind, _checked if untrusted else lambda value, _: value)

    def with_numbered_keys(hint: Any) -> Callable[[Json, Any], dict[int, Any]]:
        inner = get_args(hint)[1]
        hook = converter.get_structure_hook(inner)
        return lambda stored, _: {int(key): hook(value, inner) for key, value in stored.items()}

    converter.register_structure_hook_factory(_has_numbered_keys, with_numbered_keys)
    return converter


def _has_numbered_keys(hint: Any) -> bool:
    """JSON has made strings of them."""
    return get_origin(hint) in (dict, Mapping) and get_args(hint)[0] is int


def _checked(value: Any, kind: type) -> object:
    if kind in (int, float):
        fits = type(value) in (int, float) and abs(value) < _LARGEST_NUMBER
        fits = fits and (kind is float or value == int(value))
    else:
        fits = type(value) is kind
    if not fits:
        raise TypeError
    return value


def _flaws(error: BaseException, path: tuple[str, ...]) -> Iterator[Flaw]:
    """cattrs nests a group of errors for each record, and notes the field on each error."""
    from cattrs.errors import AttributeValidationNote, ForbiddenExtraKeysError

    notes = getattr(error, "__notes__", ())
    path += tuple(note.name for note in notes if isinstance(note, AttributeValidationNote))
    if isinstance(error, ExceptionGroup):
        for inner in error.exceptions:
            yield from _flaws(inner, path)
    elif isinstance(error, ForbiddenExtraKeysError):
        for name in sorted(error.extra_fields):
            yield Flaw(".".join((*path, name)), "is unknown")
    else:
        is_missing = isinstance(error, KeyError)
        yield Flaw(".".join(path), "is missing" if is_missing else "has the wrong type")


def in_json(text: str) -> str:
    """As it stands inside a stored string."""
    return dump(text)[1:-1]
