"""From a file to the rows that `import` stores."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from unabridged.actions.admin.diagnose import is_private
from unabridged.actions.admin.export import MARKDOWN_TITLE
from unabridged.actions.admin.export_file import parse_export
from unabridged.config import Config, load_config, mirror_file
from unabridged.config.scope import storable
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.dialects.titles import as_title
from unabridged.engine.saved_session import log_whole
from unabridged.store import open_store
from unabridged.transcripts import Transcript, TranscriptError, is_our_export, parse_transcript
from unabridged.transcripts.decoding import read_text, reading
from unabridged.transcripts.repair import as_resent


def rows_to_import(file: Path, name: str, warn: Callable[[str], None]) -> list[Json]:
    """The session's own row comes first. It has the id `name`, if one is given."""
    config = load_config({}, Path.cwd())
    with reading(file):
        if (text := read_text(file)).startswith(MARKDOWN_TITLE):
            raise TranscriptError("it is a Markdown export; only JSON Lines can be imported")
        if is_our_export(text):
            rows = parse_export(text)
        else:
            transcript = parse_transcript(text)
            rows = _rows_of(as_resent(transcript), config)
            if transcript.skipped:
                warn(f"{file}: unreadable records skipped: {transcript.skipped}")
    rows[0]["id"] = name or rows[0]["id"]
    _distrust(rows[0], config, warn)
    return rows


def _distrust(session: Json, config: Config, warn: Callable[[str], None]) -> None:
    """An export can come from anyone, so it decides no server to call and no file to touch."""
    for name, value in list(session["settings"].items()):
        if is_private(name, value):
            warn(f"the session's own {name} was left out; set it again if you want it")
            del session["settings"][name]
    if (brief := session["last_turn"].get("brief", {})).get("mirror"):
        # The engine may write to this path once more, so it must be one of ours. If the system
        # prompt names another, a stand-in path makes the engine renew the prompt and the mirror.
        ours = str(mirror_file(config.settings(), session["started_in"], session["id"]))
        elsewhere = str(mirror_file(Settings(), "imported", session["id"]))
        is_named = ours in brief.get("text", "")
        brief["mirror"] = ours if session["started_in"] and is_named else elsewhere


def _rows_of(transcript: Transcript, config: Config) -> list[Json]:
    if not transcript.records:
        raise TranscriptError("the session holds no messages")
    transcript = replace(transcript, folder=transcript.folder or str(Path.cwd()))
    values = config.values(transcript.model)
    sizes = {key: value for key, value in values.items() if key in ("budget", "window")}
    with closing(open_store(None)) as scratch:
        name = log_whole(transcript, scratch, transcript.session.strip(), sizes)
        rows = scratch.transfer.rows(name)
    messages = [row for row in rows if row["row"] == "message"]
    for row, record in zip(messages, transcript.records, strict=False):
        row["created"] = record.time or row["created"]
    rows[0] |= {
        "host": transcript.host,
        "project": transcript.folder,
        "parent": transcript.parent,
        "created": min(row["created"] for row in messages),
    }
    # It was logged in mode record; commands are to treat it as its next request will be.
    rows[0]["last_turn"]["settings"] = storable(values)
    if title := as_title(transcript.title):
        rows[0]["last_turn"]["title"] = title
    return rows
