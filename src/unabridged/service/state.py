"""The service's folder, and all that follows from the port and the secret in it."""

import hmac
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from unabridged.core.errors import PlainError

LOOPBACK = "127.0.0.1"
PREFIX = "/_unabridged/"

# Where the user's files are, and how to reach the network. Nothing else may depend on which host,
# in which project, happened to start the service.
_VARIABLES = {
    *("HOME", "USER", "LOGNAME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH"),
    *("UNABRIDGED_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
    *("SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PATHEXT", "TEMP"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),
    *("AWS_CA_BUNDLE", "AWS_EC2_METADATA_DISABLED"),
}


class ServiceError(PlainError):
    """The message gives the cause, and the command that gets the user working again."""


class Service:
    def __init__(self, folder: Path) -> None:
        self.folder, self.token_file = folder, folder / "token"
        self.log_file = folder / "service.log"
        self.key_file, self.trusted_file = folder / "key.pem", folder / "trusted.pem"
        self.port, self._secret, self._python = 0, "", sys.executable
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads((folder / "state.json").read_bytes())
            self.port, self._secret = int(saved["port"]), str(saved["secret"])
            self._python = str(saved["python"])

    @classmethod
    def here(cls) -> "Service":
        """The one of this user's data folder. It may not be set up."""
        from unabridged.config import data_folder

        return cls(data_folder() / "service")

    @property
    def is_set_up(self) -> bool:
        """Whether the folder holds this very port and secret."""
        return bool(self.port) and Service(self.folder).token == self.token

    @property
    def base_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def control_url(self) -> str:
        return self.base_url + PREFIX.rstrip("/")

    @property
    def token(self) -> str:
        """For the control routes. It is sent, so it must not give the secret away."""
        return self._signed("token")

    def proof(self, challenge: str) -> str:
        return self._signed(f"proof {challenge}")

    def _signed(self, text: str) -> str:
        return hmac.new(self._secret.encode(), ascii(text).encode(), "sha256").hexdigest()

    def command(self) -> list[str]:
        """What runs `__main__.py`, whatever the host's PATH and folder."""
        return [sys.executable, "-P", "-m", "unabridged.service", str(self.folder)]

    @property
    def daemon_command(self) -> list[str]:
        return [self._python, "-P", "-m", "unabridged.daemon", str(self.folder)]

    # Setting up

    def move_to(self, port: int) -> None:
        """Only in memory, until `save`."""
        self.port, self._secret = port, os.urandom(32).hex()

    def save(self) -> None:
        """Also records the caller's variables. Those that the user added to the file stay."""
        added = {k: v for k, v in self.environment().items() if k.upper() not in _VARIABLES}
        current = {k: self.own_value(k) for k in os.environ if k.upper() in _VARIABLES}
        current = {k: v for k, v in current.items() if v is not None}
        if home := current.get("UNABRIDGED_HOME"):
            current["UNABRIDGED_HOME"] = str(Path(home).expanduser().absolute())
        self.write("environment.json", json.dumps(added | current, indent=2, sort_keys=True))
        self.write("token", self.token)
        self._python = sys.executable
        state = {"port": self.port, "secret": self._secret, "python": self._python}
        self.write("state.json", json.dumps(state))

    def own_value(self, name: str) -> str | None:
        """The user's own value, also in a command run by Codex, which puts `trusted_file` there."""
        value = os.environ.get(name)
        return self.environment().get(name) if value == str(self.trusted_file) else value

    def environment(self) -> dict[str, str]:
        recorded = {}
        with suppress(OSError, ValueError, AttributeError):
            saved = json.loads((self.folder / "environment.json").read_bytes())
            recorded = {name: str(value) for name, value in saved.items()}
        return recorded | {"UNABRIDGED_DATA": str(self.folder.parent)}

    def write(self, name: str, text: str) -> None:
        from unabridged.store.files import whole_file

        try:
            for folder in (self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with whole_file(self.folder / name) as file:
                file.write_text(text, encoding="utf-8")
        except OSError as error:
            raise ServiceError(f"cannot write in {self.folder}: {error.strerror}") from None

    # Routes

    def url_for(self, upstream: str) -> str:
        """What `route` gives, with nothing written. It cannot be guessed by another user."""
        name = self._signed(f"route {upstream.rstrip('/')}")[:32]
        return f"{self.base_url}/{name}"

    def route(self, upstream: str) -> str:
        """The base URL that reaches `upstream` through the service, now and after any restart."""
        from unabridged.core.secrets.urls import checked_upstream

        upstream = checked_upstream(self.upstream_of(upstream) or upstream)
        if not self.upstream_of(url := self.url_for(upstream)):
            self.write(f"routes/{url.rpartition('/')[2]}", upstream)
        return url

    def upstream_of(self, url: str) -> str | None:
        """What a URL from `route` stands for, even if the service has since moved."""
        if url.startswith((f"http://{LOOPBACK}:", f"https://{LOOPBACK}:")):
            name, slash, rest = "".join(url.split("/", 3)[3:]).partition("/")
            if name.isalnum():
                with suppress(OSError):
                    return (self.folder / "routes" / name).read_text("utf-8") + slash + rest
        return None

    # Hosts

    def note_request(self, host: str) -> None:
        with suppress(OSError):
            (self.folder / f"{host}.seen").touch(0o600)

    def last_requests(self) -> dict[str, float]:
        """When each host last called a model through the service, by the name that sessions use."""
        return {file.stem: file.stat().st_mtime for file in self.folder.glob("*.seen")}
