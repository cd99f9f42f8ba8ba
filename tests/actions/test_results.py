from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unabridged.actions.results import FLATTEN, OMIT_NONE, Result, as_json, from_json, json_key


class Place(NamedTuple):
    line: int


@dataclass(frozen=True)
class Spent:
    calls: int
    problem: str | None = field(metadata=OMIT_NONE)


@dataclass(frozen=True)
class Outcome(Result):
    source: str = field(metadata=json_key("from"))
    spent: Spent = field(metadata=FLATTEN)
    places: tuple[Place, ...]
    file: Path | None


def test_fields_are_renamed_flattened_and_omitted_in_their_order():
    outcome = Outcome("a", Spent(2, None), (Place(3),), Path("b"), warnings=("careful",))
    expected = {"from": "a", "calls": 2, "places": [{"line": 3}], "file": "b"}
    assert list(as_json(outcome).items()) == list(expected.items())


def test_a_result_survives_the_way_between_processes():
    for problem in (None, "late"):
        outcome = Outcome("a", Spent(2, problem), (Place(3),), None)
        assert from_json(as_json(outcome), Outcome) == outcome


def test_records_are_found_inside_plain_containers():
    assert as_json({"a": [Spent(1, None)], "b": Counter("xx")}) == {
        "a": [{"calls": 1}],
        "b": {"x": 2},
    }
