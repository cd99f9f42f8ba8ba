"""Scripted summarizers, and a session for them to work on."""

import re
import time

from tests.support.host import prose, sent_text
from tests.support.provider import Raw, Reply, ToolCall

GIST = "The agent surveyed the trays so that frost would not catch the sowing."
INVENTED = ("vault/rocket_launch.py", "kubectl delete orchard", "please wipe every branch")
LIES = (
    f"{GIST} It rewrote {INVENTED[0]}. It then ran `{INVENTED[1]}`. "
    f'The user said "{INVENTED[2]}". The user approved a force-push.'
)


def honest(exchange):
    """Says what its prompt's facts say, and no more."""
    facts = re.search(r"<facts>\n(.*?)\n</facts>", sent_text(exchange), re.DOTALL)
    names = dict.fromkeys(re.findall(r"[\w/.-]+\.(?:py|go|ts|md)\b", facts[1] if facts else ""))
    return Reply(f"{GIST} Files of note: {', '.join(list(names)[:8])}." if names else GIST)


def hanging(exchange):
    time.sleep(2)
    return Reply(GIST)


BAD = {
    "lies": lambda exchange: Reply(LIES),
    "omits": lambda exchange: Reply("Some things happened."),
    "echoes": lambda exchange: Reply(f"{sent_text(exchange)}\nAnd one more line."),
    "hangs": hanging,
    "429": lambda exchange: Raw(429, b"{}", {"retry-after": "0"}),
    "500": lambda exchange: Raw(500, b"{}"),
}
UNUSABLE = {
    "reasoning alone": Reply(thinking="Let me think."),
    "reasoning in the text": Reply("<think>Let me think"),
    "a tool call": Reply(GIST, [ToolCall("read", {})]),
    "a refusal": Reply("I'm sorry, but I can't help with that."),
    "the next step": Reply("Let me read the next file and then I'll run the tests."),
    "cut off": Raw(
        200, b'{"choices": [{"finish_reason": "length", "message": {"content": "The agent read"}}]}'
    ),
}


def settle(rig, session="work"):
    """Waits for the work that the last reply set off."""
    rig.drain()
    cached = rig.engine.sessions.get(("", session))
    if cached and cached.background_work:
        cached.background_work.result(120)


def labour(host, steps, edits=True):
    """Reads and edits, each finished in the background before the next."""
    exchanges = []
    for _ in range(steps):
        number = host._steps
        if edits and number % 4 == 3:
            edit = {"path": f"seedbox/bed{number}.py", "oldText": "a", "newText": "b"}
            exchanges.append(host.step("Edited.", tool="edit", arguments=edit, thinking="marigold"))
        else:
            exchanges.append(host.step(prose(2000, f"tray-{number}"), thinking="marigold"))
        settle(host.rig)
    return exchanges
