"""How much of a replica one request, one user and all users may take."""

import asyncio
import random
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from unabridged.config.scope import Scope
from unabridged.wire.request import Refused

_MB = 2**20
_FEWEST_SAMPLES, _SAMPLE_BYTES, _LONGEST_STEP = 64, 256, 2**15
# Inside a string a quote is escaped, so this finds few of the braces in a program's text.
_OBJECT = re.compile(rb'\{\s*["}]')


Form = Literal["sent", "decompressed", "parsed"]
T = TypeVar("T")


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
    large_body: int = 4 * _MB
    """Work on a body takes many times its size, so a user's larger ones go one at a time."""
    tool_calls: int = 32
    """One user's, at once. Each has a thread, and the others wait."""
    searches: int = 4
    """How many of all users' tool calls work at once. One user gets half of them."""
    drain_seconds: float = 120


class Visit:
    """A request that has been let in: whose it is, and what it may take. This one, anything."""

    upload_seconds: float | None = None
    thread: AbstractAsyncContextManager[object] = nullcontext()
    """Waits until it may have a thread."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def hold(self, form: Form, size: int) -> None:
        """Counts more bytes of its body, or raises `Refused`. Any thread may call it."""

    def weigh(self, json: bytes) -> int:
        """The same, for JSON that is about to be parsed. Returns the size that it counts as."""
        return 0

    def count_until(self, work: asyncio.Future[Any]) -> None:
        """For work that holds the body, and may go on after the answer."""

    def in_turn(self) -> AbstractContextManager[object]:
        """Blocks its thread until the engine may work on a body of this size."""
        return nullcontext()

    async def run(self, work: Callable[..., T], *given: object) -> T:
        return await asyncio.to_thread(work, *given)

    def afterwards(
        self, threads: Executor | None, work: Callable[..., object], *given: object
    ) -> None:
        """Runs work that nobody waits for."""
        asyncio.get_running_loop().run_in_executor(threads, work, *given)


class Share:
    """What one user has of the replica."""

    def __init__(self, limits: Limits) -> None:
        self.requests = self.bytes = 0
        self.threads = asyncio.Semaphore(limits.threads // 2)
        self.large_turn, self.upkeep = threading.Lock(), asyncio.Lock()
        self.tool_calls = asyncio.Semaphore(limits.tool_calls)
        self.searches = threading.Semaphore(limits.searches // 2)
        self.questions = threading.Semaphore(limits.searches)


class _LimitedVisit(Visit):
    def __init__(self, scope: Scope, shares: "Shares", most: int) -> None:
        super().__init__(scope)
        self._shares, self._share, self._most = shares, shares.of_user[scope.user], most
        self.upload_seconds, self.thread = shares.limits.upload_seconds, self._share.threads
        self._sizes, self._holders = Counter[Form](), 1

    def hold(self, form: Form, size: int) -> None:
        refuse_past(self._most, self._sizes[form] + size, form)
        self._shares.count(self._share, size)
        self._sizes[form] += size

    def weigh(self, json: bytes) -> int:
        refuse_past(self._most, weight := max(_weight(json), len(json)), "parsed")
        self.hold("parsed", weight - len(json))
        return weight

    def count_until(self, work: asyncio.Future[Any]) -> None:
        self._holders += 1
        work.add_done_callback(lambda _: self.let_go())

    def let_go(self) -> None:
        self._holders -= 1
        if not self._holders:
            self._shares.count(self._share, -self._sizes.total())

    def in_turn(self) -> AbstractContextManager[object]:
        is_large = self._sizes.total() > self._shares.limits.large_body
        return self._share.large_turn if is_large else nullcontext()

    async def run(self, work: Callable[..., T], *given: object) -> T:
        return await self._run_on(None, partial(work, *given))

    def afterwards(
        self, threads: Executor | None, work: Callable[..., object], *given: object
    ) -> None:
        async def later() -> None:
            async with self._share.upkeep:
                await self._run_on(threads, partial(work, *given))

        self.count_until(asyncio.create_task(later()))

    async def _run_on(self, threads: Executor | None, work: Callable[[], T]) -> T:
        def in_turn() -> T:
            with self.in_turn():
                return work()

        async with self.thread:
            return await to_the_end(asyncio.get_running_loop().run_in_executor(threads, in_turn))


class Shares:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.requests, self.bytes = limits, 0, 0
        self.of_user: defaultdict[str, Share] = defaultdict(lambda: Share(limits))
        self._searches, self._lock = threading.Semaphore(limits.searches), threading.Lock()

    @contextmanager
    def visit(self, scope: Scope, most: int) -> Iterator[Visit]:
        """For a request whose body may have `most` bytes."""
        share, visit = self.of_user[scope.user], _LimitedVisit(scope, self, most)
        if share.requests >= self.limits.requests:
            raise Refused(f"one user may have {self.limits.requests} requests at once", 429)
        share.requests += 1
        self.requests += 1
        try:
            yield visit
        finally:
            visit.let_go()
            share.requests -= 1
            self.requests -= 1

    def count(self, share: Share, size: int) -> None:
        with self._lock:
            if share.bytes + size > self.limits.user_bytes:
                megabytes = self.limits.user_bytes // _MB
                raise Refused(f"one user's requests may hold {megabytes} MB at once", 429)
            if self.bytes + size > self.limits.all_bytes:
                raise Refused("this replica has no room for another request just now", 503)
            share.bytes += size
            self.bytes += size

    @contextmanager
    def working(self, share: Share, tool: str) -> Iterator[None]:
        """Blocks until the tool may work. `ask` mostly waits for a model, so it queues apart."""
        if tool == "ask":
            with share.questions:
                yield
        else:
            with share.searches, self._searches:
                yield


async def to_the_end(
    work: asyncio.Future[T],
    if_unwanted: Callable[[asyncio.Future[T]], object] = asyncio.Future.exception,
) -> T:
    """A thread cannot be stopped, so a request counts until it ends, even if the host hangs up."""
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        work.add_done_callback(if_unwanted)
        await asyncio.wait([work])
        raise


def refuse_past(most: int, size: int, form: Form = "sent") -> None:
    if size > most:
        when = "" if form == "sent" else f" once {form}"
        raise Refused(f"the request is larger than {most // _MB} MB{when}", 413)


def _weight(json: bytes) -> int:
    """The size of ordinary text that would take as much memory. Tiny messages take far more."""
    # Samples from places that the sender cannot know cost far less than reading it all.
    step = min(max(len(json) // _FEWEST_SAMPLES, _SAMPLE_BYTES), _LONGEST_STEP)
    starts = (at + random.randint(0, step - _SAMPLE_BYTES) for at in range(0, len(json), step))
    sample = b"".join(json[start : start + _SAMPLE_BYTES] for start in starts)
    objects, quotes = len(_OBJECT.findall(sample)), sample.count(b'"') - sample.count(b'\\"')
    weight = 512 * objects + 32 * quotes + 16 * sample.count(b"[") + 8 * sample.count(b",")
    return weight * step // _SAMPLE_BYTES
