"""What a turn keeps in memory for the next, and for how long."""

import gc
import weakref
from functools import partial

import pytest

from unabridged.core.ledger.state import ledger_state
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import matching
from unabridged.engine.shelf import Shelf
from unabridged.engine.stored import read_ledger, read_messages, whole_checkpoint
from unabridged.wire.request import Request


def alive(rig):
    gc.collect()
    return [each for each in gc.get_objects() if isinstance(each, CachedSession | Request)]


def test_an_idle_session_leaves_memory_and_goes_on_from_the_store(start):
    rig = start(budget="12k")
    before = set(map(id, alive(rig)))
    host = rig.host().say("Go.")
    sent = host.work(12)[-1]
    rig.drain()
    kept = [weakref.ref(each) for each in alive(rig) if id(each) not in before]
    rig.provider.now += 1801
    rig.engine.release_idle_sessions()
    gc.collect()
    assert kept and not [each for each in kept if each()]
    assert host.step("fine").prefix[:1] == sent.prefix[:1]


def test_a_request_looks_up_only_its_newest_messages(start, protocol, monkeypatch):
    host = start(budget="12k").host(protocol).say("Go.")
    host.work(20, 500)
    looked_up, as_logged = [], matching.as_logged

    def counting(log, logged, number):
        looked_up.append(number)
        return as_logged(log, logged, number)

    monkeypatch.setattr(matching, "as_logged", counting)
    host.work(10, 500)
    assert 0 < len(looked_up) <= 10 * 3


@pytest.mark.parametrize("kept_steps", [0, 5, 8, 21])
def test_a_ledger_that_went_back_equals_one_read_afresh(start, kept_steps):
    rig = start()
    host, lengths = rig.host("chat").say("Never touch the schema."), []

    def work(steps, label):
        for step in range(steps):
            lengths.append(len(host.history))
            edit = {"path": f"{label}/bed{step % 4}.py", "oldText": "a", "newText": "b"}
            output = (
                "1 passed" if step % 5 == 0 else f"FAILED tests/{label}.py::test_{step}\n1 failed"
            )
            if step % 2:
                host.step("Edited.", tool="edit", arguments=edit)
            else:
                host.step(output, tool="bash", arguments={"command": "pytest"})
            if step % 7 == 6:
                host.finish()
                host.say(f"Always keep {label} {step}.")
        host.finish()
        rig.drain()

    work(24, "first")
    host.rewind(lengths[kept_steps])
    work(9, "second")
    log, cache = rig.store.log("work"), rig.engine.sessions.get(("", "work")).ledger_cache
    fresh = read_ledger(rig.store, log)
    with cache.ledger(log, partial(read_messages, rig.store, "work")) as kept:
        assert ledger_state(kept) == ledger_state(fresh)
        assert whole_checkpoint(rig.store, log, kept, 4000) == whole_checkpoint(
            rig.store, log, fresh, 4000
        )


@pytest.mark.parametrize(("rounds", "kept"), [(1, 8), (3, 20)])
def test_histories_are_kept_for_as_many_sessions_as_take_turns(start, rounds, kept):
    rig = start()
    hosts = [rig.host(session=f"s{number}").say(f"Task {number}.") for number in range(20)]
    for host in hosts * rounds:
        host.step("fine")
    rig.drain()
    assert sum(bool(each.history) for each in rig.engine.sessions.of_user("")) == kept


@pytest.mark.parametrize("size", [1, 400])
def test_one_user_cannot_push_out_all_others(size):
    shelf, gone = Shelf(most_bytes=1000), []
    for key, user in enumerate(["ann", "bob", "cy", *["greedy"] * 500]):
        shelf.put(key, user, size if user == "greedy" else 300, now=0)
        gone += shelf.take_excess(user, most=10, now=0)
    assert min(gone) == 3
    assert len(shelf.of_user("greedy")) == min(10, 1000 // size)


def test_many_users_together_stay_within_twice_the_limit():
    shelf = Shelf(most_bytes=1000)
    for user in "abcdefgh":
        shelf.put(user, user, 600, now=0)
        list(shelf.take_excess(user, most=10, now=0))
    assert [user for user in "abcdefgh" if shelf.of_user(user)] == ["f", "g", "h"]
