"""A Provider behind real HTTP, on a thread of its own."""

import asyncio
import gzip
import threading
import zlib
from contextlib import contextmanager

from aiohttp import web

_MAX_BODY = 300 * 1024 * 1024
_POLL_SECONDS = 0.005


@contextmanager
def serving(provider):
    """Yields the base URL. An exception in the provider's script is raised on leaving."""
    failures = []

    async def respond(request):
        headers = {name: ", ".join(request.headers.getall(name)) for name in request.headers}
        body = await request.read()
        try:
            exchange = await asyncio.to_thread(
                provider.handle, request.raw_path, headers, body, request.method
            )
        except Exception as failure:
            failures.append(failure)
            return web.Response(status=500, text=repr(failure))
        return await _write(provider, exchange, request)

    app = web.Application(client_max_size=_MAX_BODY)
    app.router.add_route("*", "/{path:.*}", respond)
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="provider", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    if failures:
        raise failures[0]


async def _write(provider, exchange, request):
    headers = dict(exchange.response_headers)
    chunks = exchange.chunks
    if provider.compress == "gzip" and "content-encoding" not in headers:
        headers["content-encoding"] = "gzip"
        chunks = _gzip_each(chunks) if exchange.streamed else [gzip.compress(chunks[0])]
    if not exchange.streamed:
        return web.Response(status=exchange.status, headers=headers, body=chunks[0])

    response = web.StreamResponse(status=exchange.status, headers=headers)
    try:
        await response.prepare(request)
        for index, chunk in enumerate(chunks):
            if index:
                await _pass_gate(provider, request)
            await response.write(chunk)
    except ConnectionError:
        exchange.cancelled.set()
    return response


async def _pass_gate(provider, request):
    # A thread blocked on the semaphore could not notice a hang-up, and would steal a permit.
    while request.transport and not request.transport.is_closing():
        gate = provider.gate
        if gate is None or gate.acquire(blocking=False):
            return
        await asyncio.sleep(_POLL_SECONDS)
    raise ConnectionResetError


def _gzip_each(chunks):
    stream = zlib.compressobj(wbits=31)
    flushed = [stream.compress(chunk) + stream.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
    return [*flushed[:-1], b"".join(flushed[-1:]) + stream.flush()]
