"""Random histories, budgets, edits, rewinds and retries, with the promises checked throughout."""

import contextlib
import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.host import PROTOCOLS, prose, sent_text
from tests.support.provider import Provider
from tests.support.rig import Rig
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.config.scope import Scope
from unabridged.present.calls import call_tool
from unabridged.store.records import Proposal

SIZES = st.sampled_from([10, 300, 1200, 2500, 2500, 7000, 30_000])
MOVES = st.one_of(
    st.tuples(st.just("step"), st.lists(SIZES, min_size=1, max_size=3), st.booleans()),
    st.tuples(st.just("step"), st.lists(SIZES, min_size=2, max_size=4), st.booleans()),
    st.tuples(st.just("say"), SIZES),
    st.tuples(st.just("edit"), st.integers(2, 30), st.integers(0, 6), st.booleans()),
    st.tuples(st.just("rewind"), st.integers(0, 30)),
    st.tuples(st.sampled_from(["retry", "restart", "wait", "compact", "undo", "reset"])),
)
_names = itertools.count()


@settings(max_examples=24, suppress_health_check=list(HealthCheck))
@given(
    protocol=st.sampled_from([*PROTOCOLS, "gemini"]),
    budget=st.integers(9000, 30_000),
    options=st.fixed_dictionaries({"stream": st.booleans()}),
    manual_thinking=st.booleans(),
    ways=st.sampled_from([{}, {}, {"mode": "mirror"}, {"layout": "suffix", "trailer": True}]),
    moves=st.lists(MOVES, min_size=12, max_size=30),
)
def test_the_promises_hold(protocol, budget, options, manual_thinking, ways, moves):
    if manual_thinking and protocol == "anthropic":
        options["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    name = f"session-{next(_names)}"
    with contextlib.closing(Rig(Provider(), budget=budget, **ways)) as rig:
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
            elif move == "edit":
                first, length, leaves_a_note = detail
                edit = {"at": f"m{first}-m{first + length}", "text": "Seen." * leaves_a_note}
                with contextlib.suppress(ActionError):
                    call_tool(Caller(rig.store, Scope.local(), name), "edit", {"edits": [edit]})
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
