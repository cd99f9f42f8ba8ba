"""What a provider's error says of the request, whatever the server, status and form."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from unabridged.core.text import captured

UNAUTHORIZED = (401, 403)
"""The statuses with which a provider refuses the caller."""

Cause = Literal["tokens", "bytes", "size", "thinking", "unknown", "fault", "passing", "other"]
"""`size` only hints at `tokens` or `bytes`. `fault` is an error that the server calls its own.

A wait or a login cures `passing`. `other` has nothing to do with the history.
"""


@dataclass(frozen=True)
class Complaint:
    cause: Cause
    limit: int | None = None
    """The most tokens that the provider takes, the reply's included."""
    tokens: int | None = None
    """The size of the input, by the provider's count."""
    is_allowance: bool = False
    """Whether the limit is the account's, and not the model's window."""
    figures: tuple[int, ...] = ()
    """Numbers of tokens that it gives in words that we do not know. One may be a limit."""


_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(?:prompt|input) (?:is )?too long"
    r"|maximum (?:context|prompt|allowed input) length|exceeds? (?:the )?(?:available )?context"
    r"|(?:input|prompt) token count.{0,40} exceeds|context.window.exceed|prompt exceeds max"
    r"|(?:longer|greater) than the (?:model's )?context length|exceeded model token limit"
    r"|reduce the length of the messages|configured context size|range of input length"
    r"|context length (?:is|of) only|>= n_ctx|model only supports up to"
)
_WINDOW = re.compile(
    r"(?:tokens|\d) > (\d+)|n_ctx:? \(?(\d+)|(\d+) maximum context|supports up to (\d+)"
    r"|(?:context|prompt) (?:length|size) (?:(?:is|of) (?:only )?\(?|\()(\d+)"
    r"|exceeds the (?:maximum[a-z ]*|limit of) \(?(\d+)|token limit: (\d+)|should be \[1, (\d+)"
)
_TOKENS = re.compile(
    r"too long: (\d+)|n_prompt_tokens: (\d+)|resulted in (\d+)|(\d+) in the messages"
    r"|token count (?:of |is )?\(?(\d+)|(?:contains|has|passed) (\d+) (?:input )?tokens"
    r"|limit: (\d+) \+|input (?:length \(?|\()(\d+)"
)
_ALLOWANCE = re.compile(r"\blimit:? (\d{4,9})\b.{0,40}?requested:? ~?(\d{1,9})")
_BYTES = re.compile(
    r"(?:entity|payload|body|request)[ _](?:is )?too[ _](?:large|big)|body size|total text bytes"
)
_SIZE = re.compile(
    r"(?<!took )too[ _](?:long|large|big)|\+ .?max_|\d ?(?:bytes|[km]i?b)\b"
    r"|(?:context|prompt|input|payload|sequence)[ _](?:window|length|size|limit)"
)
_INPUT = re.compile(r"(?:input|prompt|total|many)[ _]tokens|kv.cache")
_FIGURE = re.compile(r"(?<![\w.-])\d{4,7}(?=-token|[.:]?(?:[\s,;)\]]|$))")
# These speak of what earlier requests have taken, or of the reply.
_NOT_OF_INPUT = re.compile(r"\bused\b|remaining|(?<!input or )output|completion")
_FIREWALL = re.compile(r"\A(?:forbidden)?\Z|blocked|firewall")
_OWN_KEYS = re.compile(
    r"errors?|message|msg|detail|code|type|param|loc|metadata|raw", re.IGNORECASE
)
_THINKING = re.compile(
    r"signature|encrypted.content|(?:thinking|reasoning)(?![._](?:budget|effort|type))"
)
_THROTTLED = re.compile(r"rate.?limit|throttl|please wait")
_PASSING = re.compile(r"overloaded|time.?out|timed out|unavailable|busy")
_OTHER = re.compile(
    r"credit|billing|api.?key|quota|policy|content.filter|moderation|not.found|does not exist"
    r"|unsupported|not supported|unrecognized|not permitted|balance|budget.exceeded"
    r"|inappropriate|\bsensitive|safety|flagged|guardrail|\brisk|temperature|top_p|tool_choice"
)


def read_complaint(status: int | None, error: str, fields: Iterable[str] = ()) -> Complaint:
    """`status` is None for an error inside a 200. `fields` name the request's other parts."""
    with contextlib.suppress(ValueError, RecursionError):
        error = "\n".join(_own_words(json.loads(error)))
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", error[:2000].lower())
    text = re.sub(r"\b(\d{1,3})k(?=[ -]token)", r"\g<1>000", text)
    status = status or _implied_status(text)
    is_page = text.lstrip().startswith(("<!doctype", "<html"))
    if status == 401:
        return Complaint("passing")
    if is_page and (title := re.search("<title>([^<]+)", text)):
        text = title[1]
    if _OVERFLOW.search(text):
        window, tokens = _figure(_WINDOW, text), _figure(_TOKENS, text)
        return Complaint("tokens", window if window >= 1000 else None, tokens or None)
    # No wait makes room for a request that is larger than a whole minute's allowance.
    if (figures := _ALLOWANCE.search(text)) and int(figures[2]) > int(figures[1]):
        return Complaint("tokens", int(figures[1]), is_allowance=True)
    cause = _cause(status, text, fields)
    # A company's firewall answers 403 to a body that it finds too large, with a page or few words.
    if status == 403 and not is_page and cause not in ("bytes", "size"):
        cause = "fault" if _FIREWALL.search(text.strip()) else "passing"
    counts = _FIGURE.findall(text) if "token" in text and not _NOT_OF_INPUT.search(text) else ()
    return Complaint(cause, figures=tuple(map(int, counts)))


def _cause(status: int, text: str, fields: Iterable[str]) -> Cause:
    if status == 413 or _BYTES.search(text):
        return "bytes"
    if status in (408, 429) or _THROTTLED.search(text):
        return "passing"
    if _SIZE.search(text):
        return "size"
    if status > 502 or _PASSING.search(text):
        return "passing"
    if _THINKING.search(text):
        return "thinking"
    if _INPUT.search(text) and status != 402 and not _OTHER.search(text):
        return "size"
    if status < 400 or status in (402, 404, 405) or _OTHER.search(text) or _names(text, fields):
        return "other"
    return "unknown" if status < 500 else "fault"


def _implied_status(text: str) -> int:
    if code := re.search(r"^(?:code|status): ([45]\d\d)$", text, re.MULTILINE):
        return int(code[1])
    return 500 if re.search(r"server|api_error|internal", text) or not text else 400


def _names(text: str, fields: Iterable[str]) -> bool:
    """A field whose name is also a common word counts only where it is written as a name."""
    for name in fields:
        ending = r"\b" if len(name) > 8 else r"(?:[`'\":\[]|\.\w)"
        if name != "model" and re.search(rf"\b{re.escape(name)}{ending}", text):
            return True
    return False


def _figure(pattern: re.Pattern[str], text: str) -> int:
    digits = captured(match) if (match := pattern.search(text)) else ""
    return int(digits) if 0 < len(digits) < 10 else 0


def _own_words(error: object) -> Iterator[str]:
    """An error can quote the request, whose text proves nothing."""
    if isinstance(error, str):
        yield error
    for each in error if isinstance(error, list) else ():
        yield from _own_words(each)
    for key, value in error.items() if isinstance(error, dict) else ():
        if key in ("n_ctx", "n_prompt_tokens", "code", "status") and isinstance(value, int):
            yield f"{key}: {value}"
        elif _OWN_KEYS.fullmatch(key):
            yield from _own_words(value)
