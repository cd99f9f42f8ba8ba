"""The texts that settings choose: ours, or files of the user's. Each raises `SettingError`."""

from pathlib import Path

from unabridged.config import mirror_file, read_prompt
from unabridged.config.scope import Scope
from unabridged.core.model.messages import stable_hash
from unabridged.core.settings.table import Settings
from unabridged.core.text import filled
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.records import Session, SystemSection

_TEXTS = Path(__file__).parent / "texts"


def wanted_section(settings: Settings, scope: Scope, session: Session) -> SystemSection:
    """The session's own unless a setting or the user's file changed: upgrades reword nothing."""
    last, mirror, name = session.system_section, "", ""
    if settings.has_mirror:
        mirror = str(mirror_file(settings, scope.stored_start, session.id, scope.user))
    if settings.revises and settings.steering != "none":
        name = settings.steering
    same_sources = (mirror, name) == (last.mirror, last.steering)
    is_complete = bool(mirror or name) == bool(last.text)
    if same_sources and is_complete and name in ("", "house"):
        return last
    steering = hashed = ""
    if name:
        steering = bundled(name) if name == "house" else read_prompt("steering", name).strip()
        hashed = stable_hash(steering)[:12]
    if same_sources and is_complete and hashed == last.steering_hash:
        return last
    protocol = filled(bundled("mirror"), mirror=mirror) if mirror else ""
    text = "\n\n".join(filter(None, (protocol, steering)))
    return SystemSection(text, count_tokens(text), mirror, name, hashed)


def users_compact_prompt(settings: Settings) -> str:
    """Empty if they have none."""
    path = settings.compact_prompt
    return "" if path == "default" else read_prompt("compact_prompt", path).strip()


def bundled(name: str) -> str:
    return (_TEXTS / f"{name}.txt").read_text(encoding="utf-8").strip()
