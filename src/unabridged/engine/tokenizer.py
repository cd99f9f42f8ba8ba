"""The token counter. Its vocabulary ships in the package and loads at the first count."""

from unabridged.core.text import encodable

# One unbroken run of a megabyte is slow to merge; a seam costs at most a token.
_CHUNK = 100_000


def count_tokens(text: str) -> int:
    if not text:
        return 0
    import toktok

    text = encodable(text)
    chunks = [text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK)]
    return sum(toktok.batch_count(chunks, "o200k_base", threads=1))
