"""Whose token a request has. A replica keeps a copy of all the hashes, so no request needs a query.

The copy is read again every few seconds, which is how a revoked token stops. A token that is not
in it waits for the next reading, which is how a new one works at once.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from unabridged.store import Store, StoreError
from unabridged.store.records import token_hash
from unabridged.wire.request import Refused

logger = logging.getLogger("unabridged")

NOT_YET = "this replica has not reached its database yet"
_FRESH_SECONDS = 2
_LEAST_GAP_SECONDS = 0.25
_PATIENCE_SECONDS = 2


class Users:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_hash: dict[str, str] = {}
        self._wanted, self._next_reading = asyncio.Event(), asyncio.Event()
        self.were_read = False
        self.problem = ""
        """Why the latest reading failed, if it did."""

    @property
    def is_current(self) -> bool:
        return self.were_read and not self.problem

    async def named_by(self, token: str) -> str:
        hashed = token_hash(token)
        if token and hashed not in self._by_hash:
            await self.read_again()
        if user := self._by_hash.get(hashed):
            return user
        if token and not self.were_read:
            raise Refused(NOT_YET, 503)
        raise Refused("this gateway needs a good token in the X-Unabridged-Token header", 401)

    async def read_again(self) -> None:
        """All who wait at one time share one reading."""
        self._wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._next_reading.wait()

    async def keep_fresh(self) -> None:
        # A thread of its own, so that a busy replica does not go on taking a revoked token.
        thread = ThreadPoolExecutor(1, "tokens")
        try:
            while True:
                done, self._next_reading = self._next_reading, asyncio.Event()
                self._wanted.clear()
                await asyncio.wrap_future(thread.submit(self._read))
                done.set()
                await asyncio.sleep(_LEAST_GAP_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), _FRESH_SECONDS)
        finally:
            thread.shutdown(wait=False)

    def _read(self) -> None:
        try:
            self._by_hash = {each.hash: each.user for each in self._store.tokens.all()}
        except Exception as error:
            problem = str(error) if isinstance(error, StoreError) else type(error).__name__
            if not self.problem:
                logger.error("the tokens cannot be read, so those last read stand: %s", problem)
            self.problem = problem
        else:
            if self.problem:
                logger.info("the tokens can be read again")
            self.were_read, self.problem = True, ""
