"""What the commands that look after the data say."""

import shlex
import time
from collections.abc import Mapping

from unabridged.actions.admin.backup import BackedUp
from unabridged.actions.admin.diagnose import Diagnosis
from unabridged.actions.admin.export import Exported
from unabridged.actions.admin.forget import Forgotten
from unabridged.actions.admin.forget_user import UserForgotten
from unabridged.actions.admin.gc import Collected
from unabridged.actions.admin.importing import Imported, ImportedMany
from unabridged.actions.admin.migrate import Migration
from unabridged.core.text import counted
from unabridged.present import draws
from unabridged.present.document import Document, Fields
from unabridged.present.hosts import host_rows

_SIZES = {"bytes": "size", "free_bytes": "free"}
_IN_POSTGRESQL = (
    "PostgreSQL can still hold the text: in dead rows until VACUUM FULL, in its WAL and the WAL's "
    "archives, on standbys, and in dumps and other backups."
)


@draws
def _backed_up(result: BackedUp) -> Document:
    return [
        f"Backed up to {result.file} ({result.bytes / 1e6:.1f} MB).",
        *(f"Backed up user {user} to {file}." for user, file in (result.users or {}).items()),
    ]


@draws
def _exported(result: Exported) -> Document:
    return [f"Exported session {result.session} to {result.file}."]


@draws
def _imported(result: Imported) -> Document:
    if not result.added:
        return [f"Session {result.session} already holds these messages."]
    added = counted(result.added, "message")
    return [f"Imported {added} into session {result.session}, of {result.project}."]


@draws
def _imported_many(result: ImportedMany) -> Document:
    grown = sum(bool(each.added) for each in result.sessions)
    lines = []
    if grown:
        lines.append(
            f"Imported {counted(result.added, 'message')} into {counted(grown, 'session')}. "
            "Search them with `unabridged grep --scope all WORDS`."
        )
    if unchanged := len(result.sessions) - grown:
        lines.append(f"Nothing new in {counted(unchanged, 'session')}.")
    if result.forgotten:
        lines.append(
            f"Left out {counted(result.forgotten, 'session')} that `forget` or `gc` removed. "
            "To bring one back, import its file."
        )
    if result.failures:
        lines.append(f"Could not import {counted(len(result.failures), 'file')}:")
        lines += [f"  {each.reason}" for each in result.failures]
    return lines or ["No saved session was found."]


@draws
def _migration(result: Migration) -> Document:
    found, latest = result.format, result.latest
    if found is None:
        return ["Nothing is stored yet."]
    if found == latest:
        return [f"The store has format {found}, the latest."]
    if not result.applied:
        return [f"The store has format {found}; --apply backs it up and migrates it to {latest}."]
    kept = f" The backup is {result.backup}." if result.backup else ""
    return [f"Migrated the store from format {found} to {latest}.{kept}"]


@draws
def _diagnosis(report: Diagnosis) -> Document:
    store = {
        _SIZES.get(name, name): f"{value / 1e6:,.1f} MB" if name in _SIZES else f"{value:,}"
        for name, value in report.store.items()
    }
    database = f"PostgreSQL {report.postgresql}" if report.postgresql else f"SQLite {report.sqlite}"
    versions = f"Python {report.python}, {database}, {report.system}"
    no_store = "none was read" if report.problems else "none yet; the first request makes it"
    rows = [
        ("Release", f"{report.release}; {versions}"),
        ("Settings", _listed(report.settings) or "the defaults"),
        ("Store", _listed(store) or no_store),
        *(host_rows(report.hosts) or [("Hosts", "none is installed")]),
        *(("Error", f"{count} times: {text}") for text, count in report.errors.items()),
        *(("Rebuilt", text) for text in report.repaired),
        *(("Problem", text) for text in report.problems or ["none found"]),
    ]
    if report.saved:
        rows.append(("Saved", report.saved))
    return [Fields(rows)]


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


@draws
def _collected(result: Collected) -> Document:
    delete, clear = ("Deleted", "Cleared") if result.applied else ("Would delete", "Would clear")
    lines = [f"Session {each.id}{_of(each.user)} stays: {each.reason}." for each in result.kept]
    for each in result.sessions:
        used = time.strftime("%Y-%m-%d", time.localtime(each.updated))
        export = f"; exported to {each.export}" if each.export else ""
        lines.append(
            f"{delete} session {each.id}{_of(each.user)}: {each.messages:,} messages, "
            f"last used {used}{export}"
        )
    lines += [f"{clear} {folder}" for folder in result.folders]
    if result.sessions and result.is_shared:
        lines.append(_IN_POSTGRESQL)
    if not result.sessions and not result.folders:
        lines.append("Nothing to delete.")
    elif not result.applied:
        lines.append("Nothing was deleted; --apply exports each session and then deletes it.")
    return lines


def _of(user: str | None) -> str:
    return f" of {user}" if user else ""


@draws
def _user_forgotten(result: UserForgotten) -> Document:
    verb = "Forgot" if result.applied else "Would forget"
    lines = [
        f"{verb} user {result.user}: {counted(result.sessions, 'session')}, their rules and "
        "their token.",
        *(f"  and {folder}" for folder in result.folders),
        "Their text can remain in their hosts' saved sessions, and in copies made elsewhere.",
    ]
    if result.is_shared:
        lines.append(_IN_POSTGRESQL)
    return lines if result.applied else [*lines, "Nothing was deleted. To do it, add --apply."]


@draws
def _forgotten(result: Forgotten) -> Document:
    verb = "Forgot" if result.applied else "Would forget"
    lines = [
        f"{verb} session {result.session}{_of(result.user)}: {result.messages:,} messages in the "
        "store, and all that was made from them.",
        *(f"  and its subagent {name}" for name in result.subagents),
        *(f"  and rule {number}, which was said in it" for number in result.rules),
        *(f"  and {folder}" for folder in result.folders),
        *(f"  and its copy in {path}" for path in result.copies),
        "Its text can remain in:",
        *(f"  fork or handoff {name}" for name in result.remains.forks),
        *(f"  parent {name}" for name in result.remains.parent),
        *(f"  file {path}" for path in result.remains.files),
        *(f"  rule {number}, which was given elsewhere" for number in result.rules_kept),
        *(
            f"  the briefing or rules sent to session {each.session}"
            + (f", in {each.file}" if each.file else "")
            for each in result.quoted_in
        ),
        "  the host's own saved session, files outside the data folder, and other sessions that "
        "were forked from it or recalled it",
        "If the host goes on with this conversation, the history that it sends is logged again.",
    ]
    if result.quoted_in:
        lines.append(
            "What a session was sent stays as it is, since its prompt cache and signed thinking "
            "depend on it, and is sent again if it goes on. Forget that session too to erase it."
        )
    if result.is_shared:
        lines.append(_IN_POSTGRESQL)
    if not result.applied:
        command = f"unabridged forget --session {shlex.quote(result.session)} --apply"
        command += f" --user {shlex.quote(result.user)}" if result.user else ""
        command += " --store URL" if result.has_store_flag else ""
        lines.append(f"Nothing was deleted. To do it, run: {command}")
    return lines
