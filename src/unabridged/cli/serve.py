"""unabridged serve."""

import sys
from typing import Any

import click

from unabridged.cli.options import setting_options, take_config
from unabridged.cli.tracing import logging_to
from unabridged.config import data_folder
from unabridged.config.scope import Scope
from unabridged.proxy.loading import loading_the_proxy
from unabridged.store import open_store

DEFAULT_PORT = 8787


@click.command(params=setting_options())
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
def serve(given_upstreams: tuple[str, ...], port: int, **given: Any) -> None:
    """Run the proxy on 127.0.0.1. Point your agent's or SDK's base URL at it."""
    with loading_the_proxy():
        import asyncio
        import contextlib
        import os
        import signal

        from unabridged.engine.engine import Engine
        from unabridged.proxy import peers
        from unabridged.proxy.server import LOOPBACK, listening
        from unabridged.proxy.signing import signing_warning
        from unabridged.proxy.upstreams import Upstreams
        from unabridged.wire.clouds import AWS_URL

    config, upstreams = take_config(given, traces=False), Upstreams.parse(given_upstreams)
    lines = logging_to(sys.stderr, verbose=config.settings().verbose)
    click.get_current_context().with_resource(lines)

    may_sign = any(map(AWS_URL.match, upstreams.urls.values()))
    if may_sign and (warning := signing_warning(os.environ)):
        click.echo(f"unabridged: {warning}", err=True)
    guests = peers.can_be_told(LOOPBACK)

    async def run(engine: Engine) -> None:
        async with listening(
            engine, Scope.local(config), upstreams, port, guests=guests
        ) as control:
            for name, url in upstreams.urls.items():
                own = control.base_url + (f"/{name}" if name else "")
                click.echo(f"unabridged: {own} -> {url}")
            await asyncio.Event().wait()

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        contextlib.closing(open_store(data_folder())) as store,
        contextlib.suppress(KeyboardInterrupt),
    ):
        try:
            asyncio.run(run(Engine(store)))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise click.ClickException(
                f"cannot listen on port {port}: {cause}; try --port"
            ) from None


COMMANDS = (serve,)
