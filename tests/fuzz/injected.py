"""Typed words among a host's blocks, which must be told apart, and then the same text damaged.

`python -m tests.fuzz.injected SECONDS` runs new seeds for that long; the test suite runs a few.
"""

import json

from tests.core.ledger.session import Session, message
from tests.fuzz.hostile import characters, damaged, fuzz, scraps
from unabridged.dialects import requests, words

_TAGS = ("system-reminder", "ide_selection", "environment_context", "system-update", "checkpoint")
_OTHER_TAGS = ("command-name", "command-args", "observation", "user_query", "new_tag0", "cwd")
_PROSE = (*" \t\n\r#`\"'.?!:-*0", "\n\n", "\u2028", "Never ", "m0 user", "```", "Ran `", "\n## ")
_PIECES = (
    *_PROSE,
    *(form.format(tag) for tag in _TAGS + _OTHER_TAGS for form in ("<{}>", "\n<{} ", "</{}>\n")),
    *("<", ">", "</", "\n<file name=", "\n# Checkpoint of m1-m0\n", "Working directory: /"),
    *("# Context from my IDE setup:", "## My request for Codex:", "\nIMPORTANT: After completing"),
    *("The user doesn't want to ", "the user said:\n", words.OPENCODE_SUMMARY_PROMPT),
    *("Contents of /a.md:\n", "\nInstructions from: /a.md\n", "## Exited Plan Mode", "<path>"),
    *("<task-notification>\n<task-id>0</task-id>", "<status>", '<skill name="', "no longer "),
    *words.MID_TURN_OPENINGS,
    *words.INTERRUPTIONS,
)


def block(rng, tag):
    quoted = f"<{tag}>{characters(rng)}</{tag}>" if rng.random() < 0.3 else ""
    return f"<{tag}>\n{scraps(rng, _PROSE, 9)}{quoted}\n</{tag}>\n"


def run(rng):
    typed = f"Keep {characters(rng)} as it is"
    parts = [block(rng, tag) for tag in rng.choices(_TAGS, k=rng.randrange(4))]
    parts.insert(rng.randrange(len(parts) + 1), f"{typed}\n")
    text = "".join(parts)
    assert [said.text for said in words.human_words(message("user", text))] == [typed]

    text = damaged(rng, text, _PIECES)
    sent = message("user", text)
    spoken = list(words.human_words(sent))
    assert words.is_injected(text) == (bool(text.strip()) and not spoken)
    assert all(set(said.text) <= {*text, " "} for said in spoken)
    words.is_standing(text)
    requests.working_folder(text, [sent])
    requests.epoch_summary([sent], "opencode")
    session = Session(root="")
    session.add(message("system", text))
    session.add(sent)
    session.call("Read", {"file_path": "a.py"}, text, say=text, error=rng.random() < 0.5)
    json.dumps(session.state)
    session.checkpoint(count=len).encode()
    return "the user's" if spoken else "the host's", len(text)


if __name__ == "__main__":
    fuzz(run)
