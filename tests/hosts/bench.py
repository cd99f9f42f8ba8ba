"""A real host, started by `unabridged run`, with nothing of this machine's in its reach."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.support.host import prose
from tests.support.provider import Provider, Reply, serving
from unabridged.store import open_store

INSTALLS = Path(os.environ.get("HOST_INSTALLS", ".hosts")).resolve()
FILES = 12
PATIENCE = 240


class Bench:
    """A temporary HOME and project, the scripted provider, and the plan that it follows."""

    def __init__(self, folder, install):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make test-hosts`"
        self.home, self.project = folder / "user", folder / "garden"
        for each in (self.home / "tmp", self.project):
            each.mkdir(parents=True)
        for number in range(FILES):
            text = (
                f"{prose(1500, f'bed {number}')}\nharvest code {number}: quince-{number * 7919}\n"
            )
            (self.project / f"bed{number}.txt").write_text(text)
        paths = (INSTALLS / install / "bin", INSTALLS / "tools/bin", "/usr/bin", "/bin")
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, paths)),
            "TMPDIR": str(self.home / "tmp"),
            "XDG_RUNTIME_DIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "UNABRIDGED_SUMMARIZER": "none",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.environment, check=True)
        self.plan = []
        self.plain_names = False
        self.is_turn = lambda exchange: bool(exchange.body.get("tools"))
        self.provider = Provider(script=self._next_reply)
        self._stack = ExitStack()
        self.upstream = self._stack.enter_context(serving(self.provider))

    def close(self):
        self._stack.close()

    def _next_reply(self, exchange):
        """A step of the plan is a Reply, or a function from the request to one."""
        if not self.is_turn(exchange):
            return Reply("<summary>\n## Objective\n- Tend the garden.\n</summary>")
        step = self.plan.pop(0) if self.plan else Reply("Nothing more to do.")
        return step(exchange) if callable(step) else step

    def write(self, path, text):
        """A file of the user's, under HOME."""
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)
        return self.home / path

    def launcher(self, *command, options=()):
        if self.plain_names:
            return list(command)
        return [sys.executable, "-m", "unabridged", "run", *options, "--", *command]

    def run(self, command, typed=""):
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.environment,
            input=typed,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            # As a shell starts it. Our own group is outside the namespace, and has no id in it.
            process_group=0,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    @contextmanager
    def spawn(self, command, **pipes):
        with subprocess.Popen(
            command, cwd=self.project, env=self.environment, text=True, **pipes
        ) as p:
            try:
                yield p
            finally:
                p.terminate()

    def store(self):
        return self._stack.enter_context(closing(open_store(self.home / ".local/share/unabridged")))

    @contextmanager
    def terminal(self, command):
        """The command in a real terminal, on a tmux server of its own."""
        terminal = Terminal(self)
        terminal.tmux("new-session", "-d", "-x", "130", "-y", "45", "-c", self.project, *command)
        terminal.tmux("set-option", "remain-on-exit", "on")
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


class Terminal:
    def __init__(self, bench):
        self._bench = bench
        # A server that was told to end still listens for a moment, so no socket is used twice.
        self._socket = f"tmux-{secrets.token_hex(4)}.sock"

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self._socket, *map(str, arguments)]
        given = {"cwd": self._bench.home, "env": self._bench.environment}
        return subprocess.run(command, capture_output=True, text=True, check=True, **given).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, text):
        deadline = time.monotonic() + PATIENCE / 2
        while text not in (screen := self.screen()):
            assert time.monotonic() < deadline, f"no {text!r} in:\n{screen}"
            time.sleep(0.2)
        return screen

    def type(self, text, enter=True):
        self.tmux("send-keys", "-l", text)
        self.wait_for(text)
        if enter:
            # Some interfaces take an Enter straight after fast typing for part of a paste.
            time.sleep(0.5)
            self.tmux("send-keys", "Enter")
