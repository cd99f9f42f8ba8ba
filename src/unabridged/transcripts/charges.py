"""Every reply that a host's file shows to have been paid for.

The conversation leaves some out: abandoned branches, compactions, subagents and empty replies.
Each is named by what a fork or a resumed copy keeps of it, so that it can be counted once.
"""

from collections.abc import Iterator, Sequence

from unabridged.core.model.messages import stable_hash
from unabridged.core.model.usage import Usage
from unabridged.transcripts.model import SavedCharge
from unabridged.transcripts.shapes import count, dig, seconds, string

# A shorter id may come from a server that counts, and so be in other sessions too.
_RANDOM_ID = 20


def claude_code_usage(usage: object) -> Usage:
    read, written = (count(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
    total, output = count(usage, "input_tokens") + read + written, count(usage, "output_tokens")
    for_an_hour = count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return Usage(total, read, written, output, for_an_hour)


def codex_usage(usage: object) -> Usage:
    """Its input includes what was cached."""
    read, written = (count(usage, f"{kind}_input_tokens") for kind in ("cached", "cache_write"))
    total = max(count(usage, "input_tokens"), read + written)
    return Usage(total, read, written, count(usage, "output_tokens"))


def pi_usage(usage: object) -> Usage:
    read, written = count(usage, "cacheRead"), count(usage, "cacheWrite")
    total = count(usage, "input") + read + written
    return Usage(total, read, written, count(usage, "output"), count(usage, "cacheWrite1h"))


def opencode_usage(tokens: object) -> Usage:
    read, written = count(tokens, "cache", "read"), count(tokens, "cache", "write")
    output = count(tokens, "output") + count(tokens, "reasoning")
    return Usage(count(tokens, "input") + read + written, read, written, output)


def of_claude_code(records: Sequence[object]) -> Iterator[SavedCharge]:
    """A reply has a record for each block, and the one with the most output has the final count."""
    replies: dict[tuple[str, str], SavedCharge] = {}
    for saved in records:
        record = dig(saved, "data", "message") if string(saved, "type") == "progress" else saved
        if string(record, "type") != "assistant":
            continue
        usage, time = claude_code_usage(dig(record, "message", "usage")), _time(record)
        name = string(record, "message", "id") or string(record, "uuid")
        reply = name or str(len(replies)), string(record, "requestId")
        earlier = replies.get(reply)
        if usage.input and not (earlier and earlier.usage.output > usage.output):
            time = earlier.time if earlier else time
            identity = name if len(name) >= _RANDOM_ID else (reply, time)
            replies[reply] = _charge(identity, time, string(record, "message", "model"), usage)
    yield from replies.values()


def of_codex(records: Sequence[object]) -> Iterator[SavedCharge]:
    """A fork has its parent's counts under new times. A count is repeated until the next reply."""
    turn = model = ""
    latest, has_records = None, False
    for record in records:
        payload = dig(record, "payload")
        match string(record, "type"), string(payload, "type"):
            case "session_meta", _:
                turn = string(payload, "id")
            case ("turn_context", _) | ("event_msg", "task_started"):
                turn, model = string(payload, "turn_id") or turn, string(payload, "model") or model
            case "token_usage_record", _:
                has_records, usage = True, codex_usage(dig(payload, "usage"))
                reply = turn, string(payload, "response_id") or _time(record)
                yield _charge(reply, _time(record), string(payload, "model") or model, usage)
            case "event_msg", "token_count" if not has_records:
                usage = codex_usage(dig(payload, "info", "last_token_usage"))
                total = codex_usage(dig(payload, "info", "total_token_usage")).input
                if usage.input and (total, usage) != latest:
                    latest = total, usage
                    yield _charge((turn, total), _time(record), model, usage)


def of_pi(entries: Sequence[object]) -> Iterator[SavedCharge]:
    """A compaction or a branch's summary has its usage beside the text."""
    model = ""
    for entry in entries:
        model = string(entry, "message", "model") or string(entry, "modelId") or model
        usage = pi_usage(dig(entry, "message", "usage") or dig(entry, "usage"))
        yield _charge(_time(entry) or string(entry, "id"), _time(entry), model, usage)


def of_opencode(messages: Sequence[object]) -> Iterator[SavedCharge]:
    """A fork gives messages new ids. Where one has several steps, its own count is of the last."""
    model = ""
    for saved in messages:
        info, parts = dig(saved, "info") or saved, dig(saved, "parts")
        model = string(info, "modelID") or string(info, "model", "id") or model
        time = seconds(dig(info, "time", "created"))
        steps = [dig(part, "tokens") for part in parts] if isinstance(parts, list) else []
        for step, tokens in enumerate([*filter(None, steps)] or [dig(info, "tokens")]):
            yield _charge((time or string(info, "id"), step), time, model, opencode_usage(tokens))


def _time(record: object) -> float | None:
    return seconds(dig(record, "timestamp"))


def _charge(identity: object, time: float | None, model: str, usage: Usage) -> SavedCharge:
    return SavedCharge(stable_hash(ascii(identity), str(usage.input)), time, model, usage)
