"""What a turn keeps in memory for the next, and for how long."""

import gc
import weakref

from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import matching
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
