"""The service's process: `python -m unabridged.daemon FOLDER`. See `service/` for the whole."""

import errno
import os
import socket
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unabridged.core.errors import PlainError
from unabridged.service.process import version_of
from unabridged.service.standby import take_the_port
from unabridged.service.state import LOOPBACK, Service

if TYPE_CHECKING:
    from unabridged.store import Store


def main() -> None:
    """It exits with 0 if it is not wanted, which tells `ensure` and a unit that nothing failed."""
    service = Service(Path(sys.argv[1]))
    if not service.port:
        return
    # First of all: a copy that is late leaves at once, and callers queue while the rest loads.
    try:
        listener = take_the_port(service)
    except OSError as error:
        sys.exit(0 if error.errno == errno.EADDRINUSE else f"port {service.port}: {error.strerror}")
    version = version_of(service)
    # A unit's manager gives variables and a folder of its own.
    os.environ.clear()
    os.environ.update(service.environment())
    os.chdir(service.folder.anchor)
    os.umask(0o077)
    try:
        _serve(service, listener, version)
    except PlainError as error:
        sys.exit(str(error))


def _serve(service: Service, listener: socket.socket, version: str) -> None:
    from unabridged.proxy.loading import loading_the_proxy

    with loading_the_proxy():
        import asyncio
        import signal

        from unabridged.cli.tracing import log_to_file
        from unabridged.config.live import LiveConfig
        from unabridged.config.scope import LOCAL_USER, Scope
        from unabridged.engine.engine import Engine
        from unabridged.hosts.claude_code import variables_for_plugin
        from unabridged.hosts.install.installer import refresh_own_files
        from unabridged.proxy import peers
        from unabridged.proxy.lifecycle import Lifecycle
        from unabridged.proxy.local import listening
        from unabridged.proxy.memory import stay_small
        from unabridged.proxy.upstreams import ServiceUpstreams
        from unabridged.store import open_store

    # Requests that name no folder count as one project, which is none of the user's.
    scope = Scope(LOCAL_USER, str(service.folder), wants_project_memory=True)
    config, _ = LiveConfig().of(scope.project)

    async def run(store: "Store") -> None:
        tidying = asyncio.create_task(stay_small())
        engine, life = Engine(store), Lifecycle(service, version, listener)
        engine.finder.recover_history = lambda session: _recover_history(store, session)
        upstreams = ServiceUpstreams(service)
        private = peers.can_be_told(LOOPBACK)
        async with listening(
            engine, scope, upstreams, listener, private=private, life=life
        ) as control:
            control.for_plugins["claude"] = partial(
                variables_for_plugin, route=control.route, lend=control.lend
            )
            log_to_file(service.log_file, verbose=config.settings().verbose)
            # Whoever started us has read standard error until now, and is about to leave.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            try:
                refresh_own_files(service)
            except PlainError as error:
                engine.notices.tell(scope, f"the hosts' plugins are out of date: {error}")
            signal.signal(signal.SIGTERM, lambda *_: life.stop())
            await life.until_ended()
        tidying.cancel()

    with closing(open_store(service.folder.parent)) as store:
        asyncio.run(run(store))


def _recover_history(store: "Store", session: str) -> None:
    """From the host's own file, for a session that it compacted before the service was there."""
    from unabridged.engine.saved.as_a_turn import import_before_compaction
    from unabridged.transcripts.gemini import file_with_summary
    from unabridged.transcripts.opencode_database import sessions_in
    from unabridged.transcripts.places import gemini_folder, hosts_files

    endings = (f"-{session}", f"_{session}")
    for file in hosts_files():
        if f"-{file.stem}".endswith(endings) or (
            file.suffix == ".db" and session in sessions_in(file)
        ):
            import_before_compaction(file, store, session)
            return
    import_before_compaction(file_with_summary(gemini_folder(os.environ), session), store, session)


if __name__ == "__main__":
    main()
