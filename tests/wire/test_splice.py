"""The cost of writing a view into its request."""

import json

import pytest

from tests.support.work import lines_run
from unabridged.core.model.view import Logged, Note, Shown
from unabridged.wire import FORMATS
from unabridged.wire.request import split
from unabridged.wire.splice import splice


def user(content):
    return {"role": "user", "content": content}


def step(*ids):
    calls = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in ids]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in ids]
    return [{"role": "assistant", "content": calls}, user(results)]


def read(messages, protocol="anthropic"):
    request = split(FORMATS[protocol], json.dumps({"messages": messages}).encode())
    return request, [Shown(Logged(at, each, "", "")) for at, each in enumerate(request.messages)]


def results_of_one_step(count):
    request, view = read([user("Go."), *step(*(f"c{n}" for n in range(count)))])
    return request, [*view, Note("A note.", 1)]


def results_without_their_calls(count):
    request, view = results_of_one_step(count)
    return request, [view[0], *view[2:]]


def a_note_after_every_step(count):
    request, view = read([user("Go."), *(item for n in range(count) for item in step(f"c{n}"))])
    pairs = zip(view[1::2], view[2::2], strict=True)
    return request, [view[0], *(each for pair in pairs for each in (*pair, Note("A note.", 1)))]


@pytest.mark.parametrize(
    "case", [results_of_one_step, results_without_their_calls, a_note_after_every_step]
)
def test_six_times_the_view_is_six_times_the_work(case):
    assert lines_run(splice, *case(300)) < 7 * lines_run(splice, *case(50))


@pytest.mark.parametrize("third", ["c", [{"type": "text", "text": "c"}]])
def test_user_messages_that_a_view_makes_neighbours_become_one(third):
    reply = {"role": "assistant", "content": "ok"}
    request, view = read([user("a"), reply, user("b"), reply, user(third)], "chat")
    (joined,) = json.loads(splice(request, [view[0], Note("n", 1), view[2], view[4]]))["messages"]
    in_blocks = [{"type": "text", "text": "a\n\nn\n\nb"}, *third]
    assert joined == user("a\n\nn\n\nb\n\nc" if third == "c" else in_blocks)
