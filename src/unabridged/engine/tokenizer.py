"""The token counter. Its vocabulary ships in the package and loads at the first count."""

import concurrent.futures
import functools
import sys
import threading
from typing import Any

from unabridged.core.text import encodable

_ENCODING = "o200k_base"
# One unbroken run of a megabyte is slow to merge; a seam costs at most a token.
_CHUNK = 100_000

# Two threads that both came first would each load the vocabulary.
_loading = threading.Lock()
_only_thread: concurrent.futures.Executor | None = None


def count_tokens(text: str) -> int:
    text = encodable(text)
    chunks = [text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK)]
    if _only_thread:
        return sum(_only_thread.submit(_count, chunk).result() for chunk in chunks)
    return sum(map(_count, chunks))


def _count(chunk: str) -> int:
    with _loading:
        toktok = _loaded()
    # A batch lets other threads run meanwhile, but takes as long to start as a page takes to count.
    if len(chunk) < _CHUNK:
        return int(toktok.truncate(chunk, sys.maxsize, _ENCODING)[1])
    return int(toktok.batch_count([chunk], _ENCODING, threads=1)[0])


@functools.cache
def _loaded() -> Any:
    import toktok

    toktok.truncate("", 1, _ENCODING)
    return toktok


def warm_up() -> None:
    """Loading takes most of a second, which is best spent while no request is waiting."""
    count_tokens("ready")


def count_on_one_thread() -> None:
    """Each count takes 0.1 ms longer, but toktok keeps another 16 MB if a second thread calls."""
    global _only_thread
    _only_thread = concurrent.futures.ThreadPoolExecutor(1)
