"""Fuzzes the splitter against json.loads: python -m tests.fuzz.splitter [CPU_SECONDS [SEED]]

Each seed is a chain of requests. Every one is an edit of the last, and some have damaged bytes.
"""

import json
import random
import sys
import time
from collections import Counter
from itertools import count, takewhile
from unittest.mock import patch

from unabridged.core.exact_json import DECODER
from unabridged.wire import FORMATS, scanner
from unabridged.wire.request import HeldHistory, Unreadable, split

WORDS = ("", "a", "ab", 'say "}]," ', "\\", "é", "日本", "😀", "\ud83d", "\n\x00", "\x85\xa0", "1h")
NUMBERS = (0, 1, 12, 123, -1, 1.5, 1.5e300, 1e-7, 2**70, float("inf"), True, None)
KEYS = ("model", "system", "tools", "functions", "max_tokens", "ttl", "stream", "é", "conversation")
SCRAPS = (
    *(bytes([c]) for c in b'{}[],:"\\ \r\n0e.-\xff\xc3'),
    b"",
    b"{}",
    b"1:1,",
    b"\xef\xbb\xbf",
)


def text(rng):
    return "".join(rng.choices(WORDS, k=rng.choice((1, 1, 3, 30))))


def value(rng, depth=2):
    match rng.randrange(5 if depth else 2):
        case 0:
            return text(rng)
        case 1:
            return rng.choice(NUMBERS)
        case 2:
            return [value(rng, depth - 1) for _ in range(rng.randrange(3))]
        case 3:
            return [{"name": rng.choice("ab"), "defer_loading": rng.random() < 0.5}]
    return {rng.choice(KEYS): value(rng, depth - 1) for _ in range(rng.randrange(3))}


def item(rng, protocol):
    words, call = text(rng), rng.choice("xyz")
    result = {"type": "tool_result", "tool_use_id": call, "content": words}
    block = {"type": "text", "text": words}
    own = {
        "anthropic": (
            {"role": "user", "content": [result, result, block]},
            {"role": "user", "content": [{"type": "tool_reference", "tool_name": "a"}]},
            {"role": "user", "content": [block | {"cache_control": {"ttl": "1h"}}]},
        ),
        "chat": ({"role": "tool", "tool_call_id": call, "content": words},),
        "gemini": (
            {"role": "model", "parts": [{"functionCall": {"name": "f", "id": call}}] * 2},
            {"role": "model", "parts": [{"text": words}]},
            {"parts": [{"functionResponse": {"name": "f", "id": call, "response": block}}]},
            {"parts": [{"function_response": {"name": "f"}}, {"text": words}]},
            {"role": "user", "parts": value(rng)},
        ),
        "responses": (
            {"type": "reasoning", "summary": [block]},
            {"type": "function_call", "name": "f", "call_id": call, "arguments": words},
            {"type": "function_call_output", "call_id": call, "output": words},
            {"type": "additional_tools", "tools": [{"name": "b"}]},
        ),
    }
    plain = [{"role": role, "content": words} for role in ("user", "assistant", "system")]
    return rng.choice([*own[protocol.name], *plain, {"role": "user", "content": value(rng)}])


def edit(rng, protocol, history, members):
    at = rng.randrange(len(history) + 1)
    match rng.randrange(9):
        case 0:
            history[at : at + 1] = [item(rng, protocol)]
        case 1:
            history.insert(at, item(rng, protocol))
        case 2:
            del history[at : at + rng.choice((1, 2, 99))]
        case 3:
            members.append((rng.choice(KEYS), value(rng)))
            rng.shuffle(members)
        case 4 if (other := rng.choice(members))[1] is not history:
            members[members.index(other)] = (other[0], value(rng))
        case 5 if rng.random() < 0.2:
            members.insert(0, (protocol.history_key, rng.choice((text(rng), history[:at]))))
            members.reverse()
        case _:
            history += [item(rng, protocol) for _ in range(rng.randrange(5))]


def write(members, style):
    parts = (f"{json.dumps(key)}:{json.dumps(given, **style)}" for key, given in members)
    return ("{" + ", ".join(parts) + "}\n").encode("utf-8", "surrogatepass")


def damage(rng, body):
    at = rng.randrange(len(body))
    if rng.random() < 0.5:
        at = rng.choice([at for at, byte in enumerate(body) if byte in b"{}[],:"]) + rng.randrange(
            2
        )
    return body[:at] + rng.choice(SCRAPS) + body[at + rng.choice((0, 0, 1, 1, 5, len(body))) :]


def expected(protocol, body):
    """The fields and entries by json.loads, or None where the body must go upstream untouched."""

    def entries(history):
        if protocol.splits_replies and isinstance(history, str):
            history = [protocol.user_item(history)]
        if protocol.takes_one_for_a_list and isinstance(history, dict):
            history = [history]
        if not isinstance(history, list):
            raise TypeError
        return protocol.read_all(history)

    objects = []

    def remember(pairs):
        objects.append(pairs)
        return dict(pairs)

    try:
        numbers = {"parse_int": DECODER.parse_int, "parse_float": DECODER.parse_float}
        text = body.decode("utf-8", "surrogatepass")
        fields = json.loads(text, object_pairs_hook=remember, **numbers)
        # Of a history that is given twice the last counts, but both must be readable.
        read = [entries(given) for key, given in objects[-1] if key == protocol.history_key][-1]
        del fields[protocol.history_key]
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    held = any(fields.get(key) for key in protocol.held_history_keys)
    return (fields, read) if read and not held else None


def attempt(protocol, body, previous):
    try:
        return split(protocol, body, previous)
    except (Unreadable, HeldHistory):
        return None


def summary(request):
    raw = [bytes(request.raw(at)) for at in range(len(request.items))]
    derived = request.tool_definitions(), request.system, request.cache_seconds()
    return request.span, request.item_starts, raw, request.raw_fields, derived


def check_request(protocol, body, previous):
    wanted = expected(protocol, body)
    cold, warm = attempt(protocol, body, None), attempt(protocol, body, previous)
    for request in (cold, warm):
        assert (request and (request.fields, request.entries)) == wanted
    if not wanted:
        return None
    assert warm.messages == [entry.message for entry in warm.entries]
    assert warm.carriers == [at for at, message in enumerate(warm.messages) if message.carries]
    assert summary(cold) == summary(warm)
    history = json.loads(body[slice(*warm.span)].decode("utf-8", "surrogatepass"))
    if isinstance(history, list):
        joined = b"[%b]" % b",".join(map(warm.raw, range(len(warm.items))))
        assert json.loads(joined.decode("utf-8", "surrogatepass")) == history
    pairs = zip(warm.entries, previous.entries if previous else (), strict=False)
    assert warm.unchanged == len(list(takewhile(lambda pair: pair[0] is pair[1], pairs)))
    assert cold.unchanged == 0
    return warm


def check_chain(seed):
    """Counts the requests that were refused, parsed whole, and partly reused."""
    rng, outcomes = random.Random(seed), Counter()
    protocol = rng.choice(list(FORMATS.values()))
    history = [item(rng, protocol) for _ in range(rng.randrange(1, 12))]
    members = [("max_tokens", 1), ("tools", value(rng)), (protocol.history_key, history)]
    style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice((None, None, 1))}
    previous = None
    # Small windows put their edge inside every kind of value.
    with patch.object(scanner, "_FIRST_WINDOW", rng.choice((1, 2, 3, 5, 7, 40, 2**15))):
        for _ in range(20):
            edit(rng, protocol, history, members)
            body = write(members, style)
            body = damage(rng, body) if rng.random() < 0.3 else body
            try:
                request = check_request(protocol, body, previous)
            except Exception as error:
                error.add_note(f"seed {seed}, {protocol.name}: {body!r}")
                raise
            outcomes["refused" if not request else "reused" if request.unchanged else "parsed"] += 1
            previous = request or previous
    return outcomes


def main(seconds="300", first_seed="0"):
    end, outcomes = time.process_time() + float(seconds), Counter()
    for seed in takewhile(lambda _: time.process_time() < end, count(int(first_seed))):
        outcomes += check_chain(seed)
    print(f"{outcomes.total():,} requests agree with json.loads: {dict(outcomes)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
