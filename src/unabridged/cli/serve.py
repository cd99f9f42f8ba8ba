"""unabridged serve."""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unabridged.cli.options import setting_options, store_option, take_config
from unabridged.cli.tracing import logging_to
from unabridged.config import Config, store_place
from unabridged.config.scope import Scope
from unabridged.proxy.loading import loading_the_proxy
from unabridged.store import Store, open_store

if TYPE_CHECKING:
    import socket

    from unabridged.proxy.upstreams import Upstreams

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8787


@click.command(params=[store_option(), *setting_options()])
@click.option(
    "--upstream",
    "given_upstreams",
    multiple=True,
    required=True,
    metavar="[NAME=]URL",
    help="The provider, such as https://api.anthropic.com. A named one is served under /NAME/.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="N",
    help=f"0 takes a free one. Default: {DEFAULT_PORT}.",
)
@click.option(
    "--host",
    default=DEFAULT_HOST,
    metavar="ADDRESS",
    help=f"Where to listen. Default: {DEFAULT_HOST}.",
)
def serve(
    given_upstreams: tuple[str, ...], host: str, port: int, store: str | None, **given: Any
) -> None:
    """Run the proxy. Point your agent's or SDK's base URL at it.

    On PostgreSQL, or on any address but loopback, it is a gateway: each request needs a token.
    """
    with loading_the_proxy():
        import unabridged.proxy.local  # noqa: F401
        from unabridged.proxy.upstreams import Upstreams

    config, upstreams = take_config(given, traces=False), Upstreams.parse(given_upstreams)
    lines = logging_to(sys.stderr, verbose=config.settings().verbose)
    click.get_current_context().with_resource(lines)
    place = store_place(store)
    with _listen(host, port) as listener:
        if needs_tokens(place, listener):
            _run_a_replica(place, config, upstreams, listener)
        else:
            with closing(open_store(place)) as opened:
                _run_locally(opened, config, upstreams, listener)


def _listen(host: str, port: int) -> "socket.socket":
    import socket

    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        # Of a name's addresses, the one that most programs try: IPv4.
        family, *_, address = min(found, key=lambda each: each[0])
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except (socket.gaierror, UnicodeError):
        raise click.ClickException(
            f"--host takes an address or a known name, not {host!r}"
        ) from None
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise click.ClickException(
            f"cannot listen on port {port} of {host}: {cause}; try --port or --host"
        ) from None


def needs_tokens(place: Path | str, listener: "socket.socket") -> bool:
    from ipaddress import ip_address

    return isinstance(place, str) or not ip_address(listener.getsockname()[0]).is_loopback


def _announce(upstreams: "Upstreams", listener: "socket.socket") -> None:
    host, port = listener.getsockname()[:2]
    base_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for name, url in upstreams.urls.items():
        click.echo(f"unabridged: {base_url}{name and '/'}{name} -> {url}")


def _run_locally(
    store: Store, config: Config, upstreams: "Upstreams", listener: "socket.socket"
) -> None:
    import asyncio
    import signal

    from unabridged.engine.engine import Engine
    from unabridged.proxy import peers
    from unabridged.proxy.local import listening
    from unabridged.proxy.signing import signing_warning
    from unabridged.wire.clouds import AWS_URL

    may_sign = any(map(AWS_URL.match, upstreams.urls.values()))
    if may_sign and (warning := signing_warning(os.environ)):
        click.echo(f"unabridged: {warning}", err=True)
    guests = peers.can_be_told(listener.getsockname()[0])

    async def run() -> None:
        async with listening(
            Engine(store), Scope.local(config), upstreams, listener, guests=guests
        ):
            _announce(upstreams, listener)
            await asyncio.Event().wait()

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


def _run_a_replica(
    place: Path | str, config: Config, upstreams: "Upstreams", listener: "socket.socket"
) -> None:
    import asyncio
    import signal
    from importlib.util import find_spec

    if not find_spec("prometheus_client"):
        raise click.ClickException("a gateway needs unabridged installed as 'unabridged[gateway]'")
    from unabridged.engine.engine import Engine
    from unabridged.proxy.gateway import replica, store_once_up
    from unabridged.proxy.limits import Limits
    from unabridged.proxy.memory import stay_small

    async def run() -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(ended.set))
        tidying = asyncio.create_task(stay_small())
        if store := await store_once_up(place, listener, ended):
            click.get_current_context().call_on_close(store.close)
            async with replica(Engine(store), config, upstreams, listener, Limits()):
                _announce(upstreams, listener)
                await ended.wait()
        tidying.cancel()

    if sys.platform == "linux":
        import resource

        # Each request takes a few descriptors, and the usual limit is 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


COMMANDS = (serve,)
