"""Random histories, random damage to their mirror, and the provider's rules on what comes of it.

`python -m tests.fuzz.mirror SECONDS` runs new seeds for that long; the test suite runs a few.
"""

import json
import random
import re
import sys
import time
from collections import Counter

from tests.support.mirror import Copy
from unabridged.core.compaction.guard import Guard
from unabridged.core.editing.blocks import outline
from unabridged.core.editing.edits import Editor, Refusal, changes
from unabridged.core.editing.mirror import Mirror
from unabridged.core.model.cuts import head_length
from unabridged.core.model.identity import identities
from unabridged.core.model.view import Logged, Revision, make_recipe, make_view
from unabridged.dialects.words import has_typed_words
from unabridged.wire import FORMATS
from unabridged.wire.request import split
from unabridged.wire.splice import splice

_SCRAPS = (
    *("\n", "\r\n", "\r", "\\", " ", "\t", "\x00", "\x0c", "\x85", "\u2028", "\ufeff", "\ud83d"),
    *("[[CTX_TURN ", "[[LIVE_CONTEXT ", "]]", "id=new-a", "[thinking]", "[tool call: read]", "#"),
    *("</context-note>", "word", "çağ", "語", "\n\n", "role=user", "0", "-"),
)
_IMAGE = "data:image/png;base64,AAAA"


def scraps(rng, live=()):
    return "".join(rng.choices([*_SCRAPS, *live], k=rng.randrange(8)))


def history(rng, protocol, live):
    def said(role):
        return {"role": role, "content": f"{role} {rng.random()} {scraps(rng, live)}"}

    items = [said("user")]
    for step in range(rng.randrange(1, 9)):
        ids = [f"call{step}x{index}" for index in range(rng.randrange(3))]
        texts = [scraps(rng, live) for _ in ids]
        if not ids:
            items += [said("assistant"), said("user")]
        elif protocol == "chat":
            function = {"name": "read", "arguments": "{}"}
            calls = [{"id": id, "type": "function", "function": function} for id in ids]
            items.append(said("assistant") | {"tool_calls": calls})
            for id, text in zip(ids, texts, strict=True):
                items.append({"role": "tool", "tool_call_id": id, "content": text})
        elif protocol == "responses":
            call = {"type": "function_call", "name": "read", "arguments": "{}"}
            items += [call | {"call_id": id} for id in ids]
            for id, text in zip(ids, texts, strict=True):
                output = rng.choice([text, [{"type": "input_image", "image_url": _IMAGE}]])
                items.append({"type": "function_call_output", "call_id": id, "output": output})
        else:
            calls = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in ids]
            results = [
                {"type": "tool_result", "tool_use_id": id} | ({"content": text} if text else {})
                for id, text in zip(ids, texts, strict=True)
            ]
            typed = rng.choice(["", f"typed {step}", "<system-reminder>Mind.</system-reminder>"])
            results += [{"type": "text", "text": typed}] * bool(typed)
            items += [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    return items


def damaged(rng, text):
    for _ in range(rng.randrange(1, 5)):
        copy, at = Copy(text=text), rng.randrange(len(text) + 1)
        index = rng.randrange(len(copy.blocks)) if copy.blocks else None
        match rng.randrange(9) if copy.blocks else rng.randrange(3):
            case 0:
                copy = Copy(text=text[:at] + scraps(rng) + text[at:])
            case 1:
                copy = Copy(text=text[:at] + text[at + rng.choice([1, 20, 400]) :])
            case 2:
                copy = Copy(text=rng.choice([text[:at], text[at:], text + text]))
            case 3 | 4:
                del copy.blocks[index]
            case 5:
                copy.blocks.insert(rng.randrange(len(copy.blocks)), copy.blocks.pop(index))
            case 6:
                copy.insert(index, scraps(rng), f"new-{at}")
            case 7:
                copy.rewrite(copy.blocks[index], scraps(rng))
            case 8:
                copy.blocks[index] = re.sub(r"role=\w+", "role=system", copy.blocks[index])
        text = copy.text
    return text


def check_structure(protocol, body, users_words):
    """Read back from the bytes: every call answered at once, and turns that servers accept."""
    messages = split(FORMATS[protocol], body).messages
    assert messages[0].role == "user" and messages[-1].role != "assistant"
    waiting, last = set(), ""
    for message in messages:
        if message.role == "tool":
            waiting.remove(message.call_id)
        else:
            assert not waiting and (message.calls or message.text.strip())
            waiting = {call.id for call in message.calls}
        assert (last, message.role) != ("assistant", "assistant")
        assert (last, message.role) not in (
            ("user", "user"),
            ("tool", "user"),
        ) or protocol != "chat"
        if message.role == "user":
            bare = re.sub(r"(?s)<context-note .*?\n</context-note>", "", message.text)
            assert set(re.findall(r"\w+", bare)) <= users_words
        last = message.role
    assert not waiting


def run(seed):
    """How the last of three rounds of damage ended."""
    rng = random.Random(seed)
    protocol = rng.choice(["anthropic", "chat", "responses"])
    live = [Mirror("nonce", 0, []).first_line, "[[CTX_TURN " + Mirror("nonce", 0, [])._document]
    body = {FORMATS[protocol].history_key: history(rng, protocol, live)}
    request = split(FORMATS[protocol], json.dumps(body).encode())
    keys = [entry.key for entry in request.entries]
    columns = zip(request.messages, identities(keys), keys, strict=True)
    logged = [Logged(at, *column, number=at + 1) for at, column in enumerate(columns)]
    users_words = {
        w for m in request.messages if m.role == "user" for w in re.findall(r"\w+", m.text)
    }
    view, head = make_view(logged, None), head_length(request.messages)
    for _ in range(3):
        shape = outline(view, head, thinking=True)
        mirror, guard = (
            Mirror("nonce", 0, shape.blocks),
            Guard(len, lambda _: "read", has_typed_words),
        )
        editor = Editor(shape, len, guard.emptied, has_typed_words, protocol == "chat")
        pieces = mirror.parse(mirror.render(), mirror.first_line)
        assert not changes(shape.blocks, pieces) and editor.apply(pieces) == view
        try:
            view = editor.apply(mirror.parse(damaged(rng, mirror.render()), mirror.first_line))
        except Refusal:
            ending = "refused"
            continue
        tip = next(each.identity for each in reversed(logged) if each.key)
        assert (
            make_view(logged, Revision(1, tip, make_recipe(view), "model", "edit", "edit")) == view
        )
        check_structure(protocol, splice(request, view), users_words)
        ending = "accepted"
    return ending


if __name__ == "__main__":
    seed, deadline, endings = time.time_ns(), time.time() + float(sys.argv[1]), Counter()
    while time.time() < deadline:
        try:
            endings[run(seed := seed + 1)] += 1
        except Exception:
            print(f"seed {seed} fails")
            raise
    print(dict(endings))
