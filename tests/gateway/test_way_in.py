"""Tokens, health, metrics and the end of a replica."""

import pytest


@pytest.mark.parametrize("process", [False, True])
def test_replicas_take_a_session_in_turn(open_gateway, process):
    gateway = open_gateway(replicas=2, process=process, budget="20k")
    ann = gateway.user("ann")
    host = ann.host().say("Sow the beans.")
    host.work(14)
    gateway.replicas[0].kill()
    host.finish()
    assert ann.store.counts("work")["revisions"]
    assert "Sow the beans." in ann.tool("expand", address="m1")
    assert not gateway.store.sessions()
    sent = {name.lower() for each in gateway.provider.exchanges for name in each.headers}
    assert "x-unabridged-token" not in sent
