"""What a test scripts, and what it reads back."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolCall:
    """String arguments go out verbatim on Chat, and make a free-text call on Responses."""

    name: str
    arguments: dict | str
    id: str | None = None
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    """`blocks` are raw content blocks or output items, placed before the text."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    thinking: str = ""
    redacted: bool = False
    blocks: Sequence[dict] = ()


@dataclass(frozen=True)
class Raw:
    """Answers the next request on any route, valid or not. A list is streamed."""

    status: int
    body: bytes | list[bytes]
    headers: dict = field(default_factory=dict)


class Flag(threading.Event):
    """A boolean that a test can also wait for."""

    def __bool__(self):
        return self.is_set()


@dataclass(eq=False)
class Exchange:
    """One request and its answer. `status` is 0 until the answer is ready."""

    method: str
    path: str
    headers: dict = field(repr=False)
    raw: bytes = field(repr=False)
    body: Any = field(default=None, repr=False)
    protocol: str | None = None
    status: int = 0
    signed_by: str | None = None
    error: str | None = None
    tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    thinking_kept: int = 0
    thinking_dropped: int = 0
    prefix: list[str] = field(default_factory=list, repr=False)
    items: list[dict] = field(default_factory=list, repr=False)
    response_headers: dict = field(default_factory=dict, repr=False)
    chunks: list[bytes] = field(default_factory=list, repr=False)
    truncated: bool = False
    streamed: bool = False
    cancelled: Flag = field(default_factory=Flag, repr=False)


class Refusal(Exception):
    """A broken rule. Hosts match on wording, so only `message` goes on the wire, not `rule`."""

    def __init__(self, rule, message, status=400, **fields):
        super().__init__(f"{rule}: {message}")
        self.rule = rule
        self.message = message
        self.status = status
        self.fields = fields
