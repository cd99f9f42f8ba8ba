"""Logging each reply so that the host's next request finds it, at the least cost to the host."""

import asyncio

from unabridged.engine.engine import Engine
from unabridged.engine.prepared import Prepared
from unabridged.proxy.limits import Visit
from unabridged.wire.reply import Reply, ReplyReader

_LONGEST_WAIT_SECONDS, _LONGEST_HOLD_SECONDS = 5, 1


class Recorder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: dict[asyncio.Task[None], str] = {}
        """Each with the session that its request's headers named, if any."""

    async def start(self, prepared: Prepared, reader: ReplyReader, visit: Visit) -> None:
        """The work begins when the caller next waits, so it can send the last bytes first.

        On a shared store they wait for it, since the host's next call may reach another replica.
        """
        task = asyncio.create_task(self._record_and_keep_up(prepared, reader, visit))
        visit.count_until(task)
        self._running[task] = prepared.arrival.origin.session
        task.add_done_callback(self._running.pop)
        if self._engine.store.is_shared:
            await asyncio.wait([task], timeout=_LONGEST_HOLD_SECONDS)

    async def wait(self, session: str = "") -> None:
        """Until the session's replies are logged. With no session named, any could be the one."""
        if tasks := [task for task, named in self._running.items() if session in (named, "")]:
            await asyncio.wait(tasks, timeout=_LONGEST_WAIT_SECONDS)

    async def _record_and_keep_up(
        self, prepared: Prepared, reader: ReplyReader, visit: Visit
    ) -> None:
        if reply := await asyncio.to_thread(self._record, prepared, reader):
            # Not awaited: the next request needs the reply, but not the upkeep.
            visit.afterwards(self._engine.upkeep_threads, self._engine.keep_up, prepared, reply)

    def _record(self, prepared: Prepared, reader: ReplyReader) -> Reply | None:
        reply = None
        try:
            reply = reader.reply()
        except Exception as error:
            self._engine.notices.report_fault(
                prepared.scope, error, "the answer was passed on unread"
            )
        if reply:
            self._engine.record_reply(prepared, reply)
        else:
            self._engine.end_without_reply(prepared)
        return reply
