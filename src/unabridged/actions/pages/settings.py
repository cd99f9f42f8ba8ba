"""Every setting of a session, with where its value came from."""

from dataclasses import replace

from rich.text import Text

from unabridged.actions.action import Caller
from unabridged.actions.pages.lines import NOTICE, QUIET, Row, line
from unabridged.actions.results import as_json
from unabridged.actions.settings import settings_of
from unabridged.config import mirror_file
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count


def read(caller: Caller) -> Json:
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
    return {
        "session": session.id,
        "sizes": {"budget": limits.budget} | {k: limits.calibrated(v) for k, v in shares.items()},
        "files": {name: str(path) for name, path in files.items() if path},
        "settings": as_json(settings_of(replace(caller, session_id=session.id))),
    }


def heading(data: Json, width: int) -> list[Text]:
    sizes = [f"{name} {short_count(tokens)}" for name, tokens in data["sizes"].items()]
    return [
        line((", ".join(sizes[:3]).capitalize(), "bold")),
        line(", ".join(sizes[3:]).capitalize()),
        *(line((f"{name.capitalize()}: {path}", QUIET)) for name, path in data["files"].items()),
        line(),
    ]


def rows(data: Json, width: int) -> list[Row]:
    names, sources = (max(len(row[key]) for row in data["settings"]) for key in ("name", "source"))
    found = []
    for row in data["settings"]:
        style = {"default": QUIET, "session": NOTICE}.get(row["source"], "")
        facts = f"{row['source']:{sources}}  {row['value']}"
        found.append(Row(line(f"{row['name']:{names}}  ", (facts, style)), row["name"]))
    return found
