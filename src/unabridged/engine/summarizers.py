"""Model work for a process's sessions, on a thread of its own so that no turn waits for it."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property

from unabridged.config import Config
from unabridged.core.cuts import head_length, safe_cuts
from unabridged.core.digests import grow
from unabridged.core.messages import Json
from unabridged.core.policy import make_limits
from unabridged.core.settings import Settings, make_settings
from unabridged.engine.memory import Memory
from unabridged.engine.revise import limits_of
from unabridged.engine.tokenizer import count_tokens
from unabridged.engine.turn import Turn
from unabridged.store import Conflict, Store, StoreError
from unabridged.store.log import Changes
from unabridged.store.rows import Event, LastTurn
from unabridged.summarize.client import PASS_TOKENS, Client, Purse, Servers
from unabridged.summarize.endpoints import Endpoint, chain, hosts_endpoint
from unabridged.summarize.passes import SMALLEST_LEAF, run_pass
from unabridged.summarize.span import Subject
from unabridged.summarize.spending import stored_billing

logger = logging.getLogger("unabridged")

Job = Callable[[Subject, Client], Awaitable[Json]]

# How far ahead of `swap_at` the work starts, and the least that is worth a leaf of its own then.
_AHEAD, _EARLY_LEAF = 0.75, 12_000
_MOST_SESSIONS = 64


@dataclass
class _Known:
    memory: Memory
    """The engine's own ledger changes under its turns, so this work keeps another."""
    served: bool = False
    host: Endpoint | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    background: Future[Json] | None = None
    settled: int = 0
    """The newest summary at the end of the last pass that left nothing undone."""


class Summarizers:
    def __init__(self, store: Store, config: Config | None = None) -> None:
        self._store, self._servers = store, Servers()
        self._users_config = (config or Config()).without_project()
        self._sessions: dict[str, _Known] = {}
        self._lock = threading.Lock()

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        threading.Thread(target=run, name="summarizers", daemon=True).start()
        return loop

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

    def release(self, in_use: Collection[str]) -> None:
        """Lets go of the other sessions' ledgers. Their endpoints stay, for commands."""
        with self._lock:
            for name in self._sessions.keys() - in_use:
                self._sessions[name].memory = Memory(self._store)

    def has_served(self, session: str) -> bool:
        """Whether a turn of the session came through this process."""
        return session in self._sessions and self._known(session).served

    def models(self, session: str, settings: Settings, model: str) -> list[Endpoint]:
        return chain(settings, self._known(session).host, model)

    def after(self, turn: Turn) -> Future[Json] | None:
        """Start a pass if history is about to leave the view, or has left it as a digest."""
        if not turn.held or turn.arrival.kind != "turn":
            return None
        log, request, settings = (
            turn.held.log,
            turn.arrival.request,
            make_settings(turn.state.settings),
        )
        name = log.session.id
        known = self._known(name)
        known.served = True
        host = hosts_endpoint(
            request.protocol, turn.arrival.url, request.model, turn.arrival.headers, request.fields
        )
        before, known.host = known.host, host
        if host.billing != (before.billing if before else stored_billing(self._store, name)):
            event = Event("billing", {"billing": host.billing})
            self._store.add_event(name, event, turn.state.time)
        models = self.models(name, settings, request.model)
        busy = known.background and not known.background.done()
        if busy or settings.mode != "auto" or all(map(self._servers.is_resting, models)):
            return None
        unasked = settings.summarizer == ("auto",) and not settings.summarizer_url
        if unasked and host.billing == "metered":
            own = self._users_config.values(request.model) | log.session.settings
            if _is_due_only_by_project(turn.state, make_settings(own)):
                return None
        through = _soon_to_leave(turn)
        if through or (log.summaries and log.summaries[-1].number > known.settled):
            known.background = self.submit(
                name, models, settings, self._background, through=through
            )
            return known.background
        return None

    def submit(
        self,
        session: str,
        models: list[Endpoint],
        settings: Settings,
        job: Job,
        *,
        through: int = 0,
        focus: str = "",
        tokens: int = PASS_TOKENS,
        exclusive: bool = True,
    ) -> Future[Json]:
        """`through` first gives the messages up to there their digests."""
        known = self._known(session)

        async def work() -> Json:
            def note(call: Json) -> None:
                subject.record("model_call", **call)

            client = Client(models, settings, self._servers, Purse(tokens), count_tokens, note)
            async with known.lock if exclusive else asyncio.Lock():
                memory = known.memory if exclusive else Memory(self._store)
                subject = self.subject(session, memory, through, focus)
                report = await job(subject, client)
            purse = client.purse
            return report | {
                "calls": purse.calls,
                "input_tokens": purse.input,
                "output_tokens": purse.output,
            }

        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def wait(self, work: Future[Json]) -> Json:
        """On Ctrl-C the work is stopped, and given the chance to let go of what it holds."""
        try:
            return work.result()
        except KeyboardInterrupt:
            work.cancel()
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.1), self._loop).result(10)
            raise

    def subject(self, session: str, memory: Memory, through: int = 0, focus: str = "") -> Subject:
        while log := self._store.log(session):
            ledger, branch = memory.ledger(log), log.live_branch()
            existing = [each for each in log.summaries_on(branch) if each.last <= through]
            try:
                if through in branch and all(summary.last < through for summary in existing):
                    digests = grow(ledger, existing, through, log.next_summary)
                    self._store.commit(
                        log, Changes(log.session, summaries=digests), log.session.updated
                    )
            except Conflict:
                continue
            project = self._store.fingerprint(log.session.project, time.time()) or {}
            return Subject(self._store, log, ledger, project, focus)
        raise StoreError(f"session {session} has been deleted")

    async def _background(self, subject: Subject, client: Client) -> Json:
        name = subject.log.session.id
        try:
            report = await run_pass(subject, client)
        except Exception as error:
            report = {"left": [], "problem": f"internal {type(error).__name__}"}
        if not report["left"]:
            self._known(name).settled = subject.log.next_summary - 1
        if report["problem"]:
            text = f"summaries are left as digests for now: {report['problem']}"
            logger.warning(text, extra={"session": name})
            subject.note(Event("notice", {"text": text}))
        return report

    def _known(self, session: str) -> _Known:
        with self._lock:
            known = self._sessions.pop(session, None) or _Known(Memory(self._store))
            self._sessions = dict([*self._sessions.items(), (session, known)][-_MOST_SESSIONS:])
        return known


def _is_due_only_by_project(state: LastTurn, own: Settings) -> bool:
    """A project's smaller sizes cut history sooner, but do not bring forward what the user pays."""
    conditions = state.conditions
    if own.window != make_settings(state.settings).window:
        conditions = replace(conditions, window=own.window)
    swap = make_limits(own, conditions).swap
    return limits_of(state).swap < swap and state.host_tokens / conditions.factor < swap * _AHEAD


def _soon_to_leave(turn: Turn) -> int:
    """The last address that the next revision is sure to drop, once enough has gathered."""
    limits, history = limits_of(turn.state), turn.history
    if not turn.held or turn.counted < limits.fixed + (limits.swap - limits.fixed) * _AHEAD:
        return 0
    covered = max(
        (each.last for each in turn.held.log.summaries_on([m.number for m in history])), default=0
    )
    head = head_length([logged.message for logged in history])
    new = [logged for logged in history[head:] if logged.number > covered]
    enough = max(min(_EARLY_LEAF, limits.room // 4), SMALLEST_LEAF)
    for cut in reversed(safe_cuts([logged.message for logged in new])):
        if cut and sum(logged.tokens for logged in new[cut:]) >= limits.recent:
            return new[cut - 1].number if sum(each.tokens for each in new[:cut]) >= enough else 0
    return 0
