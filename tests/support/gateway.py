"""Replicas of a gateway, on real sockets and one store, in front of the scripted provider.

    with closing(Gateway(store=postgres_url, replicas=2, budget="20k")) as gateway:
        host = gateway.user("ann").host()      # Its requests go to the replicas in turn.
        host.say("Begin.").work(5)
        gateway.replicas[0].kill()             # The others then take them all.

With no `store`, they share the SQLite file in the data folder.
"""

import asyncio
import re
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from tests.support.host import Host
from tests.support.provider import Provider, serving
from tests.support.rig import Rig
from unabridged.config import data_folder, load_config
from unabridged.engine.engine import Engine
from unabridged.proxy.gateway import replica
from unabridged.proxy.limits import Limits
from unabridged.proxy.upstreams import Upstreams
from unabridged.store import open_store
from unabridged.store.records import Token, token_hash

# Tests listen only on loopback, where `serve` on SQLite would be the local proxy.
_SERVE = "from unabridged.cli import main, serve; serve.needs_tokens = lambda *given: True; main()"


class _Replica:
    is_up = True
    connect = Rig.connect

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def post(self, path, body=b"", headers=None, method="POST"):
        """With no token, unless `headers` has one."""
        return Rig.post(self, path, body, headers, method)

    def get(self, path):
        return self.post(path, method="GET")

    def settle(self):
        pass


class ThreadReplica(_Replica):
    def __init__(self, gateway):
        store, provider = open_store(gateway.place), gateway.provider
        self.engine = Engine(store, time.time if gateway.real_time else lambda: provider.now)
        config = load_config(gateway.settings, Path.cwd())
        listener = socket.create_server(("127.0.0.1", 0))
        self.port, started = listener.getsockname()[1], threading.Event()

        async def run():
            self._loop, self._ended = asyncio.get_running_loop(), asyncio.Event()
            upstreams = Upstreams.parse([gateway.upstream])
            async with replica(self.engine, config, upstreams, listener, gateway.limits):
                started.set()
                await self._ended.wait()

        def serve():
            with closing(store), listener:
                asyncio.run(run())

        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()
        assert started.wait(60)

    def terminate(self):
        """It starts to drain."""
        if self.is_up:
            self.is_up = False
            self._loop.call_soon_threadsafe(self._ended.set)

    def kill(self):
        """A thread can only be drained."""
        self.terminate()
        self._thread.join()


class ProcessReplica(_Replica):
    def __init__(self, gateway):
        given = gateway.settings | {"port": 0, "upstream": gateway.upstream}
        program = ["-c", _SERVE]
        if isinstance(gateway.place, str):
            program, given["store"] = ["-m", "unabridged"], gateway.place
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
        command = [sys.executable, *program, "serve", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.port = int(re.search(rb":(\d+) ->", self.process.stdout.readline())[1])

    def terminate(self):
        self.is_up = False
        self.process.terminate()

    def kill(self):
        self.is_up = False
        with self.process:
            self.process.kill()


class Gateway:
    def __init__(
        self,
        provider=None,
        *,
        store=None,
        replicas=1,
        process=False,
        limits=None,
        real_time=False,
        **settings,
    ):
        """`limits` and the provider's clock reach only replicas that are threads."""
        self.provider = provider or Provider()
        self.provider.now = 1e9
        self.place, self.settings = store or data_folder(), settings
        self.limits, self.real_time, self._process = limits or Limits(), real_time, process
        self._stack, self._turns, self.replicas = ExitStack(), count(), []
        self.upstream = self._stack.enter_context(serving(self.provider))
        self.store = self._stack.enter_context(closing(open_store(self.place)))
        for _ in range(replicas):
            self.add_replica()

    def close(self):
        self._stack.close()

    def add_replica(self):
        self.replicas.append(added := (ProcessReplica if self._process else ThreadReplica)(self))
        self._stack.callback(added.kill)
        return added

    def next_replica(self):
        running = [each for each in self.replicas if each.is_up]
        return running[next(self._turns) % len(running)]

    def user(self, name):
        """Makes the user's token."""
        token = secrets.token_urlsafe()
        assert self.store.tokens.add(Token(name, token_hash(token), time.time()))
        return User(self, name, token)


class User:
    """What a `Rig` is to a test host: `post` carries the token, and `store` is the user's."""

    def __init__(self, gateway, name, token):
        self.gateway, self.name, self.headers = gateway, name, {"X-Unabridged-Token": token}
        self.provider, self.store = gateway.provider, gateway.store.of_user(name)
        self.replica = None
        """Set it to send all requests to one replica."""
        self.settles = True
        """Whether `post` waits until the reply is logged, as the checks of the promises need."""

    def host(self, protocol="anthropic", **options):
        return Host(self, protocol, **options)

    def post(self, path, body, headers=None, method="POST"):
        replica = self.replica or self.gateway.next_replica()
        answer = replica.post(path, body, self.headers | (headers or {}), method)
        if self.settles and replica.is_up and not path.startswith("/_unabridged/"):
            # A message for the tools waits for the replies that are being logged.
            replica.post("/_unabridged/mcp", {}, self.headers)
        return answer

    def tool(self, name, session="work", headers=None, meta=None, **arguments):
        """The text of the tool's answer."""
        call = {"name": name, "arguments": arguments, "_meta": meta or {}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        named = {"X-Unabridged-Session": session} if session else {}
        answer = self.post("/_unabridged/mcp", message, named | (headers or {}))
        assert answer.status == 200, answer.body
        return answer.json()["result"]["content"][0]["text"]


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
