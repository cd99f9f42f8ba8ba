"""A real PostgreSQL server on a free loopback port. `tests/with_postgres.sh` installs it."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PASSWORD = "correct-horse-staple"


class Server:
    """Each database belongs to a role that is no superuser, as on a hosted service."""

    def __init__(self, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._numbers = count(1)
        # PostgreSQL refuses to run as root.
        self._account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = "-D data -U admin -E UTF8 --no-locale --no-sync --auth-host=scram-sha-256"
        self._run("initdb", *options.split(), "--auth-local=trust")
        own = {"port": self.port, "listen_addresses": "127.0.0.1", "fsync": "off"}
        own["unix_socket_directories"] = self.folder
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (own | settings).items())
        self.is_running = False
        self.start()
        self.sql(f"CREATE ROLE gateway LOGIN PASSWORD '{PASSWORD}'")

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "start")
        self.is_running = True

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "-D", "data", "-m", mode, "stop")
        self.is_running = False

    def close(self):
        if self.is_running:
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def sql(self, statement, database="postgres"):
        """As the superuser. Returns the rows, if there are any."""
        import psycopg

        place = {"host": str(self.folder), "port": self.port, "dbname": database}
        with psycopg.connect(**place, user="admin", autocommit=True) as connection:
            found = connection.execute(statement)
            return found.fetchall() if found.description else []

    @contextmanager
    def database(self):
        name = f"store{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER gateway")
        try:
            yield f"postgresql://gateway:{PASSWORD}@127.0.0.1:{self.port}/{name}"
        finally:
            if not self.is_running:
                self.start()
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def _run(self, program, *arguments):
        done = subprocess.run(
            [Path(os.environ["POSTGRES_BIN"], program), *arguments],
            cwd=self.folder,
            env={"LC_ALL": "C"},
            capture_output=True,
            text=True,
            **self._account,
        )
        assert done.returncode == 0, done.stdout + done.stderr
