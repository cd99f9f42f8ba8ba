"""export: one session as a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.admin.files import EXPORTS, FORCE, dated_file, home_of
from unabridged.actions.caller import Caller
from unabridged.actions.files import named_file, write_lines
from unabridged.actions.results import Result
from unabridged.config import folder_name
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import printable
from unabridged.store import Store

MARKDOWN_TITLE = "# A session kept by unabridged"


@dataclass(frozen=True)
class Exported(Result):
    session: str
    file: str
    format: str


def write_export(store: Store, session_id: str, target: Path) -> None:
    from unabridged.actions.admin.export_file import export_lines

    if not (rows := store.transfer.rows(session_id)):
        raise ActionError(f"session {session_id} has been deleted")
    write_lines(target, export_lines(rows))


def run_export(caller: Caller, path: str | None, format: str | None, force: bool) -> Exported:
    name = caller.session().id
    if path:
        target = named_file(caller.folder, path, replace=force)
    else:
        suffix = ".md" if format == "markdown" else ".jsonl"
        target = dated_file(home_of(caller) / EXPORTS, folder_name(name), suffix)
    format = format or ("markdown" if target.suffix.lower() in (".md", ".markdown") else "jsonl")
    if format == "markdown":
        write_lines(target, _markdown(caller))
    else:
        write_export(caller.store, name, target)
    return Exported(name, str(target), format)


def _markdown(caller: Caller) -> Iterator[str]:
    log = caller.log()
    session, branch = log.session, log.live_branch()
    yield MARKDOWN_TITLE
    yield _fenced(f"Session {session.id}\nFolder  {session.project}")
    for summary in log.summaries_on(branch):
        if summary.written:
            yield f"\n## {summary.label}, a model's summary"
            yield _fenced(summary.written)
    for number in branch:
        if content := caller.store.content(session.id, number, 1):
            yield f"\n## m{number} {log.messages[number].role}"
            yield _fenced(content.text)


def _fenced(text: str) -> str:
    """No text can close its own fence, so none is read as Markdown or HTML."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}text\n{printable(mask_secrets(text))}\n{fence}"


ACTION = Action(
    "export",
    "Write a session to a file. Secrets are masked in Markdown only.",
    run_export,
    parameters=(
        Parameter("path", "Default: under exports in the data folder.", positional=True),
        Parameter(
            "format",
            "jsonl can be imported; markdown is for reading. Default: by the file's name.",
            choices=("jsonl", "markdown"),
        ),
        FORCE,
    ),
)
