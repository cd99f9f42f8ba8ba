"""What a report's HTML page holds beside the report, and the file that it goes to."""

from dataclasses import replace
from pathlib import Path

from unabridged.actions.caller import Caller
from unabridged.actions.checkpoint import run_checkpoint
from unabridged.actions.files import named_file, write_lines
from unabridged.recall.describe import revision_text


def checkpoints(caller: Caller) -> dict[str, str]:
    """Each by the first revision that holds it. If none has one, that of the whole session."""
    first: dict[str, str] = {}
    for revision in caller.log().revisions:
        first.setdefault(revision_text(revision), f"r{revision.number}")
    if texts := {address: text for text, address in first.items() if text}:
        return texts
    # As inside a host, no model is called for it.
    return {"": run_checkpoint(replace(caller, in_host=True)).checkpoint}


def write(folder: Path, name: str, html: str) -> Path:
    # Swapped arguments must not cost the user a transcript.
    is_page = name.lower().endswith((".html", ".htm"))
    path = named_file(folder, name, replace=is_page, how="a name in .html")
    write_lines(path, [html])
    return path
