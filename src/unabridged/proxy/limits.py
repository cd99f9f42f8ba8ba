"""How much of a replica one request, one user and all users may take."""

import asyncio
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from unabridged.config.scope import Scope
from unabridged.wire.request import Refused

_MB = 2**20
_SAMPLES, _SAMPLE_BYTES = 64, 512


Form = Literal["sent", "decompressed", "parsed"]


@dataclass(frozen=True)
class Limits:
    body: int = 128 * _MB
    """Also once it is decompressed."""
    upload_seconds: float = 300
    requests: int = 1000
    """One user's, at once."""
    user_bytes: int = 512 * _MB
    """Of one user's bodies, at once."""
    all_bytes: int = 1024 * _MB
    threads: int = 16
    """For turns. One user gets half of them."""
    tool_calls: int = 32
    """One user's, at once. Each has a thread, and the others wait."""
    searches: int = 4
    """How many of all users' tool calls work at once. One user gets half of them."""
    drain_seconds: float = 120


@dataclass(frozen=True)
class Visit:
    """A request that has been let in: whose it is, and what it may take. By default, anything."""

    scope: Scope
    hold: Callable[[Form, int], None] = lambda form, size: None
    """Counts more bytes of its body, or raises `Refused`. Any thread may call it."""
    weigh: Callable[[bytes], None] = lambda json: None
    """The same, for JSON that is about to be parsed."""
    upload_seconds: float | None = None
    thread: AbstractAsyncContextManager[object] = nullcontext()  # noqa: RUF009
    """Waits until it may have a thread."""


class Share:
    """What one user has of the replica."""

    def __init__(self, limits: Limits) -> None:
        self.requests = self.bytes = 0
        self.threads = asyncio.Semaphore(limits.threads // 2)
        self.tool_calls = asyncio.Semaphore(limits.tool_calls)
        self.searches = threading.Semaphore(limits.searches // 2)
        self.questions = threading.Semaphore(limits.searches)


class Shares:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.requests, self.bytes = limits, 0, 0
        self.of_user: dict[str, Share] = {}
        """Of those who have a request in flight."""
        self._searches, self._lock = threading.Semaphore(limits.searches), threading.Lock()

    @contextmanager
    def visit(self, scope: Scope, most: int) -> Iterator[Visit]:
        """For a request whose body may have `most` bytes."""
        limits, sizes = self.limits, Counter[Form]()
        share = self.of_user.get(scope.user) or Share(limits)
        if share.requests >= limits.requests:
            raise Refused(f"one user may have {limits.requests} requests at once", 429)

        def hold(form: Form, size: int) -> None:
            with self._lock:
                refuse_past(most, sizes[form] + size, form)
                if share.bytes + size > limits.user_bytes:
                    megabytes = limits.user_bytes // _MB
                    raise Refused(f"one user's requests may hold {megabytes} MB at once", 429)
                if self.bytes + size > limits.all_bytes:
                    raise Refused("this replica has no room for another request just now", 503)
                sizes[form] += size
                share.bytes += size
                self.bytes += size

        def weigh(json: bytes) -> None:
            hold("parsed", max(_weight(json) - len(json), 0))

        self.of_user[scope.user] = share
        share.requests += 1
        self.requests += 1
        try:
            yield Visit(scope, hold, weigh, limits.upload_seconds, share.threads)
        finally:
            with self._lock:
                share.bytes -= sizes.total()
                self.bytes -= sizes.total()
            share.requests -= 1
            self.requests -= 1
            if not share.requests:
                del self.of_user[scope.user]

    @contextmanager
    def working(self, share: Share, tool: str) -> Iterator[None]:
        """Blocks until the tool may work. `ask` mostly waits for a model, so it queues apart."""
        if tool == "ask":
            with share.questions:
                yield
        else:
            with share.searches, self._searches:
                yield


def refuse_past(most: int, size: int, form: Form = "sent") -> None:
    if size > most:
        when = "" if form == "sent" else f" once {form}"
        raise Refused(f"the request is larger than {most // _MB} MB{when}", 413)


def _weight(json: bytes) -> int:
    """The size of ordinary text that would take as much memory. Tiny messages take far more."""
    # A sample from places that the sender cannot know costs the same for any size.
    step = max(len(json) // _SAMPLES, _SAMPLE_BYTES)
    starts = range(random.randint(0, step - _SAMPLE_BYTES), len(json), step)
    sample = b"".join(json[start : start + _SAMPLE_BYTES] for start in starts)
    quotes = sample.count(b'"') - sample.count(b'\\"')
    weight = 32 * quotes + 8 * (sample.count(b"{") + sample.count(b"[")) + 4 * sample.count(b",")
    return weight * step // _SAMPLE_BYTES
