"""Random histories, budgets, rewinds and retries. The host checks the promises on each request."""

import contextlib
import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.host import PROTOCOLS, prose, sent_text
from tests.support.provider import Provider
from tests.support.rig import Rig
from unabridged.store.rows import Proposal

SIZES = st.sampled_from([10, 300, 1200, 2500, 2500, 7000, 30_000])
MOVES = st.one_of(
    st.tuples(st.just("step"), st.lists(SIZES, min_size=1, max_size=3), st.booleans()),
    st.tuples(st.just("step"), st.lists(SIZES, min_size=2, max_size=4), st.booleans()),
    st.tuples(st.just("say"), SIZES),
    st.tuples(st.just("rewind"), st.integers(0, 30)),
    st.tuples(st.sampled_from(["retry", "restart", "wait", "compact", "undo", "reset"])),
)
_names = itertools.count()


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    protocol=st.sampled_from(PROTOCOLS),
    budget=st.integers(9000, 30_000),
    options=st.fixed_dictionaries({"stream": st.booleans()}),
    manual_thinking=st.booleans(),
    moves=st.lists(MOVES, min_size=12, max_size=30),
)
def test_the_promises_hold(protocol, budget, options, manual_thinking, moves):
    if manual_thinking and protocol == "anthropic":
        options["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    name = f"session-{next(_names)}"
    with contextlib.closing(Rig(Provider(), budget=budget)) as rig:
        host = rig.host(protocol, session=name, **options).say(f"Begin {name}.")
        host.work(1)
        labels, abandoned = [], []
        for number, (move, *detail) in enumerate(moves):
            label = f"move{number}x"
            if move in ("step", "say"):
                labels.append((len(host.history), label))
            if move == "step":
                sizes, thinks = detail
                host.step(*(prose(size, label) for size in sizes), thinking=label * thinks)
            elif move == "say":
                host.finish()
                host.say(prose(detail[0], label))
            elif move == "rewind" and labels:
                keep = detail[0] % len(labels)
                host.rewind(labels[keep][0])
                abandoned += [label for _, label in labels[keep:]]
                del labels[keep:]
            elif move == "retry":
                assert host.send().raw == host.send().raw
            elif move == "restart":
                rig.restart()
            elif move == "wait":
                rig.provider.now += 7200
            elif move != "rewind":
                rig.store.propose(name, Proposal(move))
            text = sent_text(host.send())
            assert [label for label in abandoned if label in text] == []
