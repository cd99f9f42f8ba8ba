"""What a project looks like, from the files that its sessions touched."""

from dataclasses import dataclass

from unabridged.core.ledger import Ledger


@dataclass(frozen=True)
class Fingerprint:
    language: str = ""
    framework: str = ""
    folders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    sessions: int = 0


def fingerprint(ledger: Ledger, earlier: Fingerprint | None, new_session: bool) -> Fingerprint:
    return Fingerprint(sessions=(earlier.sessions if earlier else 0) + new_session)
