"""One user fills their share of a replica, while another takes small turns. Linux only.

tests/with_postgres.sh .venv/bin/python -m benchmarks.gateway_flood KIND [SECONDS]
"""

import asyncio
import gzip
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from io import BytesIO
from itertools import count
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.support.postgres import Server
from unabridged.store import open_store
from unabridged.store.records import Token, token_hash

MB, PROSE = 2**20, "The quick brown fox jumps over it. "
REPLY = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Done."}]}


def body(texts, **fields):
    roles = ("user", "assistant")
    messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
    request = {"model": "m", "max_tokens": 9, "messages": messages} | fields
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()


def image(number):
    data = f"{number:04}" * MB
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


# How many connections keep sending, and what. One emoji makes Python's text four times as large.
KINDS = {
    "none": (0, lambda: b""),
    "large": (5, lambda: body([PROSE * (120 * MB // len(PROSE)) + "🌱"])),
    "images": (1, lambda: body([[image(n) for n in range(30)]])),
    "compressed": (50, lambda: gzip.compress(body([PROSE * (120 * MB // len(PROSE))]), 1)),
    "medium": (150, lambda: body([PROSE * 300] * 351)),
    "dense": (50, lambda: body(["Go."], metadata=[[]] * (4 * MB))),
    "tiny": (50, lambda: body(map(str, range(32_001)))),
}


async def provider(request):
    async for _ in request.content.iter_any():
        pass
    await asyncio.sleep(5 if request.headers["X-Api-Key"] == "ann" else 0)
    return web.json_response(REPLY | {"stop_reason": "end_turn"})


async def measure(url, kind, seconds):
    senders, flood = KINDS[kind][0], KINDS[kind][1]()
    runner = web.ServerRunner(web.Server(provider, auto_decompress=False), shutdown_timeout=0.1)
    await runner.setup()
    await (site := web.TCPSite(runner, "127.0.0.1", 0)).start()
    flags = ["--port=0", "--window=200k", f"--store={url}", f"--upstream={site.name}"]
    command = [sys.executable, "-m", "unabridged", "serve", *flags]
    replica = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    base, names, answers, waits = replica.stdout.readline().split()[1], count(), Counter(), []

    async def send(user, data):
        headers = {"X-Unabridged-Token": user, "X-Api-Key": user}
        headers["X-Unabridged-Session"] = f"job{next(names)}"
        if data.startswith(b"\x1f"):
            headers["Content-Encoding"] = "gzip"
        with suppress(aiohttp.ClientError):
            async with client.post(
                f"{base}/v1/messages", data=BytesIO(data), headers=headers
            ) as got:
                await got.read()
                answers[user, got.status] += 1

    async def keep_sending(delay):
        await asyncio.sleep(delay)
        while True:
            await send("ann", flood)
            await asyncio.sleep(5)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        try:
            await send("bob", body(["Begin."]))
            floods = [asyncio.create_task(keep_sending(5 * at / senders)) for at in range(senders)]
            end = time.monotonic() + seconds
            while (start := time.monotonic()) < end:
                await send("bob", body([f"Sow row {len(waits)}."]))
                waits.append(time.monotonic() - start)
                await asyncio.sleep(0.2)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{replica.pid}/status").read_text())
            for each in floods:
                each.cancel()
        finally:
            replica.kill()
    await runner.cleanup()
    median, longest = statistics.median(waits), max(waits)
    print(f"{kind}: peak {int(peak[1]) // 1024} MB, answers {dict(answers)}")
    print(f"the other user's turns: median {median:.2f} s, longest {longest:.2f} s")


def main(kind, seconds="30"):
    with closing(Server()) as server, server.database() as url:
        with closing(open_store(url)) as store:
            for user in ("ann", "bob"):
                store.tokens.add(Token(user, token_hash(user), 0))
        asyncio.run(measure(url, kind, float(seconds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
