"""Running model work on a thread of its own, so that no turn waits for it."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from unabridged.core.settings.table import PASS_TOKENS, Settings
from unabridged.engine.cache import SessionKey
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.plan.checkpoints import new_digests
from unabridged.engine.stored import read_ledger
from unabridged.engine.tokenizer import count_tokens
from unabridged.store import Conflict, Store, StoreError
from unabridged.store.events import ModelCallEvent
from unabridged.store.log import Changes
from unabridged.summarize.client import Client, Expenses, Servers
from unabridged.summarize.endpoints import Endpoint
from unabridged.summarize.reports import WorkReport
from unabridged.summarize.subject import Subject

R = TypeVar("R", bound=WorkReport)

_LEASE_SECONDS, _POLL_SECONDS = 30.0, 0.2


@dataclass(frozen=True)
class Job(Generic[R]):
    run: Callable[[Subject, Client], Awaitable[R]]
    through: int = 0
    """The messages up to here first get their digests."""
    focus: str = ""
    tokens: int = 0
    """The most that it may spend, if the caps on a pass are not to decide."""
    exclusive: bool = True
    """Whether it waits for the session's other such jobs, so that no summary is paid for twice."""
    work: str = "summaries"
    """Which jobs those are, in any process."""


class Jobs:
    def __init__(self) -> None:
        self.servers: defaultdict[str, Servers] = defaultdict(Servers)
        """By user, so that a server's answer to one never holds up another."""
        self._running: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Started by the first job. There must be only one, since jobs share its semaphores."""
        with self._lock:
            self._running = self._running or _start_loop()
            return self._running

    def submit(
        self,
        job: Job[R],
        store: Store,
        session: SessionKey,
        models: list[Endpoint],
        settings: Settings,
        cache: LedgerCache | None = None,
    ) -> Future[R]:
        async def work() -> R:
            def note(call: ModelCallEvent) -> None:
                subject.record(call)

            of_a_pass = Expenses(settings.max_pass_tokens or PASS_TOKENS, settings.max_pass_calls)
            expenses = Expenses(job.tokens) if job.tokens else of_a_pass
            client = Client(
                models, settings, self.servers[session.user], expenses, count_tokens, note
            )
            lease = _leased(store, session.id, job.work)
            async with lease if job.exclusive else contextlib.nullcontext():
                subject = load_subject(store, session.id, cache, job.through, job.focus)
                report = await job.run(subject, client)
            spent = client.expenses
            return replace(
                report, calls=spent.calls, input_tokens=spent.input, output_tokens=spent.output
            )

        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def wait(self, work: Future[R]) -> R:
        """On Ctrl-C the work is stopped, and given the chance to let go of what it holds."""
        try:
            return work.result()
        except KeyboardInterrupt:
            work.cancel()
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.1), self._loop).result(10)
            raise

    def close(self) -> None:
        """Stops the work in hand, so that its calls are counted while the store is still open."""

        async def stop() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        with self._lock:
            loop, self._running = self._running, None
        if loop:
            asyncio.run_coroutine_threadsafe(stop(), loop).result()
            loop.call_soon_threadsafe(loop.stop)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        with contextlib.closing(loop):
            loop.run_forever()

    threading.Thread(target=run, name="summarizers", daemon=True).start()
    return loop


@contextlib.asynccontextmanager
async def _leased(store: Store, session_id: str, work: str) -> AsyncIterator[None]:
    """The lease is short and is renewed, so that it soon passes on if this process is killed."""
    expires = 0.0

    def take(seconds: float) -> bool:
        nonlocal expires
        now = time.time()
        # One that runs past our own is another's, who took it while we were held up.
        if is_ours := store.lease(session_id, work, now + seconds, unless_after=max(now, expires)):
            expires = now + seconds
        return is_ours

    async def renew() -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            with contextlib.suppress(StoreError):
                take(_LEASE_SECONDS)

    while not take(_LEASE_SECONDS):
        await asyncio.sleep(_POLL_SECONDS)
    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        with contextlib.suppress(StoreError):
            take(-_LEASE_SECONDS)


def load_subject(
    store: Store,
    session_id: str,
    cache: LedgerCache | None = None,
    through: int = 0,
    focus: str = "",
) -> Subject:
    """The session as a summarizer works on it, with digests stored up to the message `through`."""
    while log := store.log(session_id):
        ledger = read_ledger(store, log, cache)
        if through in log.live_branch() and (digests := new_digests(ledger, log, through)):
            changes = Changes(log.session, summaries=digests)
            try:
                store.commit(log.session.version, changes)
            except Conflict:
                continue
            log = log.after(changes)
        return Subject(store, log, ledger, focus)
    raise StoreError(f"session {session_id} has been deleted")
