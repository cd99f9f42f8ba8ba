"""Every setting of a session, with where its value came from."""

from dataclasses import dataclass, replace

from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.actions.settings import settings_of
from unabridged.config import mirror_file
from unabridged.config.listing import ListedSetting


@dataclass(frozen=True)
class SessionSettings(Result):
    sizes: dict[str, int]
    """The budget and its shares, in tokens."""
    files: dict[str, str]
    settings: list[ListedSetting]


def read(caller: Caller) -> SessionSettings:
    session = caller.session()
    limits = session.limits()
    settings = session.turn_settings()
    mirror = mirror_file(settings, session.started_in, session.id) if settings.has_mirror else None
    shares = {
        "revise from": limits.swap,
        "at the latest": limits.recut,
        "checkpoint": limits.checkpoint,
        "recent steps": limits.recent,
    }
    files = {"store": caller.store.location, "mirror": mirror}
    return SessionSettings(
        {"budget": limits.budget} | {k: limits.calibrated(v) for k, v in shares.items()},
        {name: str(path) for name, path in files.items() if path},
        settings_of(replace(caller, session_id=session.id)),
    )
