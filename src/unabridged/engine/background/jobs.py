"""Running model work on a thread of its own, so that no turn waits for it."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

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
from unabridged.summarize.reports import Report
from unabridged.summarize.span import Subject

R = TypeVar("R", bound=Report)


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


class Jobs:
    def __init__(self) -> None:
        self.servers = Servers()
        self._locks: WeakValueDictionary[SessionKey, asyncio.Lock] = WeakValueDictionary()

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        threading.Thread(target=run, name="summarizers", daemon=True).start()
        return loop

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
            client = Client(models, settings, self.servers, expenses, count_tokens, note)
            lock = self._locks.setdefault(session, asyncio.Lock())
            async with lock if job.exclusive else contextlib.nullcontext():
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

        if loop := vars(self).pop("_loop", None):
            asyncio.run_coroutine_threadsafe(stop(), loop).result()
            loop.call_soon_threadsafe(loop.stop)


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
