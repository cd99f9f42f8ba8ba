"""No text in a history kills or stalls the proxy.

The sizes are such that quadratic work would take many minutes, or more memory than the cap.
"""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.core.ledger.session import Session
from tests.fuzz import injected, shell
from tests.support.host import sent_text
from unabridged.core.model.messages import Call, Message, full_text
from unabridged.core.summaries.verification.evidence import gather_evidence
from unabridged.core.summaries.verification.verdict import verify
from unabridged.engine.tokenizer import count_tokens

ICONS = "for icon in {\U000f0079,Y}; do echo $icon; done"
PIPES = "a | " * 25_000
_READ_UNDER_A_CAP = """
import sys
from tests.fuzz.hostile import cap_memory
from tests.core.ledger.session import Session
cap_memory()
session = Session()
session.bash(sys.stdin.buffer.read().decode())
session.bash("touch /after.py")
print(*session.state["modifiedFiles"])
"""
SCRIPTS = {
    "private plane": ICONS,
    "pipes": PIPES,
    "substitutions": '"$(' * 100_000,
    "braces": "${" * 100_000,
    "heredocs": "cat " + "<<a " * 5000 + "\nb" * 500_000,
    "deep path": "touch " + "a/" * 200_000 + "b",
    "long folder": f"cd {'a' * 500_000}; touch {'b ' * 9000}",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_hostile_command_costs_only_its_own_facts(name):
    ended = subprocess.run(
        [sys.executable, "-c", _READ_UNDER_A_CAP],
        input=SCRIPTS[name].encode(),
        capture_output=True,
        cwd=Path(__file__).parents[2],
    )
    assert (ended.returncode, ended.stdout.split()) == (0, [b"/after.py"])


def test_two_sessions_with_long_scripts_at_once_stay_within_budget(start):
    rig = start(process=True, budget="12k")

    def work(name):
        history = [{"role": "user", "content": f"Work on {name}."}]
        long = f"touch {name}.py\n" + f"echo {'word ' * 8}| wc\n" * 450
        for index, command in enumerate([long, ICONS, PIPES, *[long] * 6]):
            call = {"type": "tool_use", "id": f"c{index}", "name": "Bash"}
            result = {"type": "tool_result", "tool_use_id": f"c{index}", "content": "ok"}
            history += [
                {"role": "assistant", "content": [call | {"input": {"command": command}}]},
                {"role": "user", "content": [result]},
            ]
            body = {"model": "test-model", "max_tokens": 100, "messages": history}
            assert rig.post("/v1/messages", body, {"X-Unabridged-Session": name}).status == 200

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, ["peas", "beans"]))
    sent = [sent_text(exchange) for exchange in rig.provider.exchanges]
    assert len(sent) == 18 and max(map(count_tokens, sent)) <= 12_000
    for name, other in (("peas", "beans"), ("beans", "peas")):
        last = next(text for text in reversed(sent) if f"Work on {name}." in text)
        assert f"## Files Modified\n- {name}.py" in last and other not in last


def test_thousands_of_distinct_tags_are_all_the_hosts():
    session = Session()
    session.user("".join(f"<ide_{n}>x</ide_{n}>\n" for n in range(100_000)) + "Water the peas.")
    assert session.words == ["Water the peas."]


def test_a_run_of_linking_words_in_a_summary_is_no_claim_of_success():
    session = Session()
    session.bash("pytest", "1 failed", 1)
    evidence = gather_evidence(session.ledger, 1, session.last, "")
    verdict = verify(f"It works: the tests {'handed ' * 60}over.", evidence)
    assert "false success" not in [fault.kind for fault in verdict.faults]


def test_arguments_at_any_depth_of_nesting_can_be_read_and_printed():
    session = Session()
    for depth in range(1, 1200, 3):
        arguments = f'{{"a": {"[" * depth}{"]" * depth}}}'
        session.call("tool", arguments)
        assert "[" * depth in full_text(Message("assistant", (Call("c", "tool", arguments),)))
    assert len(session.ledger.steps) == 400


@pytest.mark.parametrize("fuzzer", [shell, injected])
def test_a_few_seeds_of_each_fuzzer(fuzzer):
    assert len({fuzzer.run(random.Random(seed))[0] for seed in range(150)}) == 2
