"""Where the data and the user's settings live."""

import os
import re
from pathlib import Path

from unabridged.core.model.messages import stable_hash
from unabridged.core.settings.table import SettingError, Settings

# PostgreSQL would take the rest of a password with a bare @ or / for a host, and repeat it.
_STORE_URL = re.compile(r"(?!.*%(?![0-9a-fA-F]{2}))postgres(?:ql)?://(?:[^@/\s]*@)?[^@\s]*")


def store_place(given: str | None = None) -> Path | str:
    """The URL of `--store` or UNABRIDGED_STORE, else the data folder. No file can set it."""
    url = (os.environ.get("UNABRIDGED_STORE") or None) if given is None else given
    if url is None:
        return data_folder()
    if not (_STORE_URL.fullmatch(url) and url.isprintable()):
        # The text is not repeated: it may hold a password.
        raise SettingError(
            f"{'UNABRIDGED_STORE' if given is None else '--store'} takes a PostgreSQL URL such as "
            "postgresql://USER@HOST/DATABASE; within a password or name, write @ as %40, "
            "/ as %2F, % as %25 and a space as %20"
        )
    return url


def data_folder() -> Path:
    # A launcher tells its children, to whom a host may give another HOME or none.
    launched = os.environ.get("UNABRIDGED_DATA")
    return _home() or (Path(launched) if launched else _platform_folder("user_data_path"))


def state_folder() -> Path:
    """For what must outlast a deletion of the data folder."""
    return _home() or _platform_folder("user_state_path")


def gateway_folder() -> Path:
    """For exports from PostgreSQL, which has no folder of its own."""
    return data_folder() / "gateway"


def launches_folder() -> Path:
    """Each running proxy has a folder here, with its address and its token."""
    return data_folder() / "launches"


def mirrors_folder(settings: Settings, started_in: str = "") -> Path:
    """Each project has a folder of its own here, so that a host is given no other's mirrors."""
    root = Path(settings.mirror_dir) if settings.mirror_dir else data_folder() / "mirrors"
    return root / stable_hash(started_in)[:8] if started_in else root


def mirror_file(settings: Settings, started_in: str, session_id: str, user: str = "") -> Path:
    return mirrors_folder(settings, started_in) / folder_name(session_id, user) / "LIVE_CONTEXT.md"


def dumps_folder(session_id: str, user: str = "") -> Path:
    return data_folder() / "requests" / folder_name(session_id, user)


def folder_name(session_id: str, user: str = "") -> str:
    """A session's id comes from a header, so it cannot be trusted as a name."""
    return (stable_hash(user, session_id) if user else stable_hash(session_id))[:12]


def user_file() -> Path:
    return (_home() or _platform_folder("user_config_path")) / "config.toml"


def _home() -> Path | None:
    home = os.environ.get("UNABRIDGED_HOME")
    return Path(home).expanduser().absolute() if home else None


def _platform_folder(kind: str) -> Path:
    import platformdirs

    return Path(getattr(platformdirs, kind)("unabridged", appauthor=False))
