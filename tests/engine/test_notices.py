"""What a host says once reaches the model after any number of cuts."""

import json
import re

import pytest

from tests.support.host import PROTOCOLS


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_one_time_notices_survive_cuts(start, protocol):
    host = start(budget="16k").host(protocol)
    host.say(reminder("Plan mode is active.") + "\nPlan the beds.")
    host.finish("Here is a plan.")
    host.say(reminder("## Exited Plan Mode") + "\nDig them.")
    rules = reminder("Contents of /srv/beds/CLAUDE.md:\n\nBeds run north to south.")
    host.step(f"1\tx = 1\n\n{rules}", tool="Read", arguments={"file_path": "/srv/beds/a.py"})
    serve = {"command": "npm run dev", "run_in_background": True}
    host.step("Command running in background with ID: bq41", tool="Bash", arguments=serve)
    host.work(30)
    sent = json.dumps(host.finish().body)
    assert "## Exited Plan Mode" not in sent
    assert "plan mode has ended" in sent
    assert re.search(r"beds/CLAUDE.md, attached by the host at m\d: Beds run north to south", sent)
    assert "id bq41, `npm run dev`" in sent
