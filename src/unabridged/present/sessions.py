"""What sessions says."""

import time
from pathlib import Path

from unabridged.actions.sessions import SessionFacts, SessionList
from unabridged.core.text import short_count
from unabridged.present import draws
from unabridged.present.document import Document, Table


@draws
def _sessions(result: SessionList) -> Document:
    if not result.sessions:
        return ["No session is stored yet. `unabridged import --all` brings in your hosts' own."]
    rows = [
        (
            session.short_id,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated)),
            (session.host or "-") + (" subagent" if session.parent else ""),
            str(session.messages),
            view_size(session),
            _from_home(session.project_root),
            session.title,
        )
        for session in result.sessions
    ]
    header = ("SESSION", "LAST USED", "HOST", "MESSAGES", "VIEW", "PROJECT", "TITLE")
    table = Table([[" ".join(cell.splitlines()) for cell in row] for row in rows], header)
    if result.elsewhere:
        return [table, f"{result.elsewhere} more in other projects; --all lists them."]
    if result.is_widened:
        return [table, "None is of this project, so these are those of all projects."]
    return [table]


def _from_home(folder: str) -> str:
    path, home = Path(folder), Path.home()
    return str("~" / path.relative_to(home)) if home in path.parents else folder


def view_size(session: SessionFacts) -> str:
    mark = "~" if session.estimated else ""
    return f"{mark}{short_count(session.tokens)} / {short_count(session.budget)}"
