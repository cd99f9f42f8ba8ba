"""The model edits its context on a real host. Drivers are as in scenarios.py."""

import re
import sys

from tests.hosts.scenarios import CODE, call, last_result, turn
from tests.support.host import sent_text
from tests.support.provider import Reply
from unabridged.actions.caller import Caller
from unabridged.config.scope import Scope
from unabridged.present.calls import run_line
from unabridged.store.events import EditEvent, ErrorEvent

NOTE = "Bed one is ready"
SHRINK = ("--gate", "shrink")
MIRROR = ("--mode", "mirror", *SHRINK)
SKILL = "managing-context"

# What a model would write: it rewrites the last block that holds a word.
SCRIPT = r"""
import re, sys
path, word, text, times = sys.argv[1:]
parts = re.split(r"(?m)^(\[\[CTX_TURN .*\n)", open(path).read())
last = max(at for at in range(2, len(parts), 2) if word in parts[at])
parts[last] = f"{text}. " * int(times) + "\n\n"
open(path, "w").write("".join(parts))
"""


def mirror_path(exchange):
    return re.search(r"in the file (/.*?/LIVE_CONTEXT\.md)", exchange.raw.decode())[1]


def rewrite(driver, word, text, times=1):
    (driver.bench.project / "rewrite.py").write_text(SCRIPT)

    def step(exchange):
        arguments = f"'{mirror_path(exchange)}' '{word}' '{text}' {times}"
        return call(driver.shell(f"{sys.executable} rewrite.py {arguments}"))

    return step


def through_the_mirror(driver, options=()):
    steps = (rewrite(driver, "quince", NOTE), rewrite(driver, NOTE, "Weeds", 3000))
    _shrinks_and_may_not_grow(driver, *steps, (*MIRROR, *options), "mirror")


def through_the_tool(driver):
    def replace(text):
        def step(_):
            store = driver.bench.store()
            (session,) = store.sessions()
            found = run_line(
                Caller(store, Scope.local(), session.id), "grep --role tool quince-7919"
            )
            return call(driver.ctx("edit", edits=[{"at": found.split()[0], "text": text}]))

        return step

    _shrinks_and_may_not_grow(driver, replace(NOTE), replace("Weeds. " * 3000), SHRINK, "tool")


def _shrinks_and_may_not_grow(driver, shrink, grow, options, via):
    turn(driver, [Reply("Hello.")], "Hello there", options=options)
    plan = [call(driver.shell("cat bed1.txt")), shrink, grow, Reply("Tidied.")]
    _, read, shrunk, refused = turn(driver, plan, "Read one bed", resume=True, options=options)
    (resumed,) = turn(driver, [Reply("Yes.")], "Still there", resume=True, options=options)
    assert CODE in sent_text(read)
    for request in (shrunk, refused, resumed):
        assert re.search(rf"{NOTE}\.?\s+\[edited by the agent", sent_text(request))
        assert CODE not in sent_text(request)
    assert "shrink" in last_result(refused)
    store = driver.bench.store()
    (session,) = store.sessions()
    edits = store.events(session.id, EditEvent)
    assert [(each.accepted, each.via) for each in edits] == [(True, via), (False, via)]
    assert store.counts(session.id)["revisions"] == session.last_turn.revision == 1
    assert not store.events(session.id, ErrorEvent)


def the_skill(driver, load):
    """It is listed, the host can load it, and the setting takes it away."""
    listed, loaded = turn(driver, [lambda each: call(load(each)), Reply("Read.")], "Hello")
    assert re.search(rf"{SKILL}.{{1,80}}Free room in your context", listed.raw.decode())
    assert "Look before you guess" in last_result(loaded)
    (request,) = turn(driver, [Reply("Hello.")], "Hello again", options=("--no-skill",))
    assert SKILL not in request.raw.decode()
    return listed


def skill_file(exchange):
    return re.search(rf"/[^\s<>]*/{SKILL}/SKILL\.md", exchange.raw.decode())[0]
