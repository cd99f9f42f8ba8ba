"""What the fuzzers of a history's text share: the text, the cap on memory, and the loop."""

import random
import resource
import sys
import time
from collections import Counter

MEMORY_CAP = 1 << 30
# A case may take this much processor time, and this much more for each character.
_SLOW_SECONDS, _SLOW_SECONDS_PER_CHARACTER = 1.0, 10e-6
_CODE_POINTS = (
    range(0x80),
    range(0x80, 0x3100),
    range(0xD800, 0xE000),  # lone surrogates
    range(0xE000, 0xF900),  # private use
    range(0xF0000, 0x110000),  # private planes
    range(0x110000),
)


def characters(rng):
    return "".join(chr(rng.choice(rng.choice(_CODE_POINTS))) for _ in range(rng.randrange(1, 6)))


def scraps(rng, pieces, most):
    count = rng.randrange(1, most + 1)
    return "".join(
        characters(rng) if rng.random() < 0.15 else rng.choice(pieces) for _ in range(count)
    )


def long_run(rng, pieces):
    """A few pieces over and over, at times with a new number in the place of each 0."""
    unit, size = scraps(rng, pieces, 4), rng.choice([2_000, 20_000, 400_000])
    if rng.random() < 0.5:
        return unit * (size // len(unit))
    return "".join(unit.replace("0", str(n)) for n in range(size // len(unit)))[:size]


def damaged(rng, text, pieces):
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(text) + 1)
        new = long_run(rng, pieces) if rng.random() < 0.02 else scraps(rng, pieces, 6)
        text = text[:at] + new + text[at + rng.choice([0, 0, 1, 5, len(text)]) :]
    return text


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def fuzz(run):
    """`run` takes a seeded generator, and returns how the case ended and the size of its text."""
    cap_memory()
    seed, deadline, endings = time.time_ns(), time.time() + float(sys.argv[1]), Counter()
    slowest = 0.0
    while time.time() < deadline:
        start = time.process_time()
        try:
            ending, size = run(random.Random(seed := seed + 1))
        except Exception:
            print(f"seed {seed} fails")
            raise
        took = time.process_time() - start
        if took > _SLOW_SECONDS + size * _SLOW_SECONDS_PER_CHARACTER:
            print(f"seed {seed} is slow: {took:.1f} s for {size:,} characters", flush=True)
            ending = "slow"
        endings[ending] += 1
        slowest = max(slowest, took)
    print(dict(endings), f"slowest: {slowest:.2f} s")
    sys.exit(bool(endings["slow"]))
