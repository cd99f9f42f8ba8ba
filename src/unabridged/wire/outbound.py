"""The HTTP client that reaches providers."""

import aiohttp


def open_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A model can think for many minutes; giving up is the host's decision.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=2**16,
    )
