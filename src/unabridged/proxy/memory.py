"""Keeping a proxy that runs for weeks as small as its present work allows."""

import asyncio
import ctypes
import sys

from unabridged.engine.tokenizer import count_on_one_thread, warm_up

_TIDYING_SECONDS = 3
_M_ARENA_MAX = -8


async def stay_small() -> None:
    """It must start before any thread does. It also readies the token counter."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    # glibc gives each thread a heap of its own, and keeps the pages that were freed unless asked.
    glibc = libc if hasattr(libc, "malloc_trim") else None
    if glibc:
        glibc.mallopt(_M_ARENA_MAX, 1)
    count_on_one_thread()
    await asyncio.sleep(_TIDYING_SECONDS)
    await asyncio.to_thread(warm_up)
    while glibc:
        await asyncio.to_thread(glibc.malloc_trim, 0)
        await asyncio.sleep(_TIDYING_SECONDS)
