"""A real proxy, on a real socket and store, in front of the scripted provider."""

import asyncio
import http.client
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from tests.support.host import Host
from tests.support.provider import Provider, serving
from unabridged.cli import main
from unabridged.config import data_folder, load_config
from unabridged.config.scope import Scope
from unabridged.engine.engine import Engine
from unabridged.proxy.local import listening
from unabridged.proxy.upstreams import Upstreams
from unabridged.store import open_store


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Workers(ThreadPoolExecutor):
    """The proxy's threads, with a way to wait for what it does after a reply."""

    def __init__(self):
        super().__init__(8)
        self._started = []

    def submit(self, *given):
        self._started.append(future := super().submit(*given))
        return future

    def drain(self):
        while self._started:
            wait([self._started.pop()])


class Rig:
    def __init__(self, provider=None, *, process=False, **settings):
        self.provider = provider or Provider()
        self.provider.now = 1e9
        self.settings, self._process = settings, process
        self._stack, self._proxy = ExitStack(), ExitStack()
        self.upstream = self._stack.enter_context(serving(self.provider))
        self._stack.callback(self._proxy.close)
        self.restart()
        # A second connection, as another process would have.
        self.store = self._stack.enter_context(closing(open_store(data_folder())))

    def close(self):
        self._stack.close()

    def restart(self, **settings):
        """A proxy in its own process is killed with SIGKILL."""
        self._proxy.close()
        self.settings |= settings
        self.port = self._proxy.enter_context(self._spawn() if self._process else self._thread())
        self.url = f"http://127.0.0.1:{self.port}"

    @contextmanager
    def _spawn(self):
        # A stated window spares each new process the second that it takes to look the model up.
        settings = {"window": "1m"} | self.settings if "budget" in self.settings else self.settings
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        command = [sys.executable, "-m", "unabridged", "serve", "--port=0", *flags]
        with subprocess.Popen([*command, "--upstream", self.upstream], stdout=subprocess.PIPE) as p:
            try:
                yield int(re.search(rb":(\d+) ->", p.stdout.readline())[1])
            finally:
                p.kill()

    @contextmanager
    def _thread(self):
        store = open_store(data_folder())
        self.scope = Scope.local(load_config(self.settings, Path.cwd()))
        self.engine = Engine(store, lambda: self.provider.now)
        self.upstreams = Upstreams.parse([self.upstream])
        loop = asyncio.new_event_loop()
        loop.set_default_executor(workers := Workers())
        self.drain = lambda: (self.settle(), workers.drain())
        server = listening(self.engine, self.scope, self.upstreams, 0)
        port = int(loop.run_until_complete(server.__aenter__()).base_url.rpartition(":")[2])
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield port
        finally:
            for step in (server.__aexit__(None, None, None), loop.shutdown_default_executor()):
                asyncio.run_coroutine_threadsafe(step, loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
            store.close()

    def host(self, protocol="anthropic", **options):
        return Host(self, protocol, **options)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def post(self, path, body, headers=None, method="POST"):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            received = {name.lower(): value for name, value in response.getheaders()}
            answer = Answer(response.status, received, response.read())
        self.settle()
        return answer

    def settle(self):
        """The proxy logs a reply after sending it, and before it answers anything else."""
        with closing(self.connect()) as connection, suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/_unabridged/")
            connection.getresponse().read()


def cli(*arguments, fails=False):
    """With `fails=None` it may end either way, but for a traceback."""
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert fails in (bool(result.exit_code), None), result.output
    return result


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)
