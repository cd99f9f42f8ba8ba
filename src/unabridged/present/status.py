"""What status says."""

import time

from unabridged.actions.status import OwnCalls, Status, StatusLine
from unabridged.core.text import short_count
from unabridged.present import draws
from unabridged.present.document import Document, Fields
from unabridged.present.hosts import host_rows
from unabridged.present.sessions import view_size

_HANDOVER_ROUTES = {
    "request": "asked for shortly before each cut, by a request of our own",
    "tool": "asked for shortly before each cut, if the model has the `note` tool",
}


@draws
def _status(status: Status) -> Document:
    session, own = status.session, status.summarizer
    window = short_count(status.window) if status.window else "unknown"
    rows = [
        ("Session", f"{session.id} ({session.host})" if session.host else session.id),
        ("Folder", session.project),
        ("Model", f"{session.model or 'not named'}, window {window}"),
        ("Mode", f"{status.mode}, profile {status.profile}"),
        *_sizes(status),
        (
            "Log",
            f"messages {session.messages:,}, revisions {session.revisions:,}, "
            f"summaries {session.summaries:,}, patches {session.patches:,}",
        ),
    ]
    if status.mirror:
        rows.append(("Mirror", status.mirror))
    if status.steering:
        rows.append(("Steering", f"{status.steering.name} ({status.steering.hash})"))
    rows.append(("Calls", _permission(own, status.mode)))
    if status.handover != "off":
        rows.append(("Handover", _HANDOVER_ROUTES[status.handover]))
    if own.calls:
        sizes = f"{short_count(own.input_tokens)} in, {short_count(own.output_tokens)} out"
        rows.append(("Spent", f"{own.calls} model calls of our own, {own.failed} failed; {sizes}"))
    if session.proposals:
        rows.append(("Waiting", f"{session.proposals} of your commands, for the next request"))
    rows += [
        ("Notice", f"{time.strftime('%H:%M', time.localtime(notice.time))} {notice.text}")
        for notice in status.notices
    ]
    return [Fields(rows + host_rows(status.hosts))]


def _sizes(status: Status) -> list[tuple[str, str]]:
    session = status.session
    revision = f"r{session.revision}" if session.revision else "no revision"
    view = f"{view_size(session)} tokens, {revision}"
    if status.imported_tokens:
        # A saved session lacks the tools, and most lack the system prompt.
        last = f"{short_count(status.imported_tokens)} tokens, with system prompt and tools"
        return [("View", f"{view}; saved messages only"), ("Imported", f"its last request: {last}")]
    return [
        ("View", f"{view}; the host sent {short_count(status.host_tokens)}"),
        ("Fixed", f"{short_count(status.fixed_tokens)} tokens of system prompt and tools"),
    ]


def _permission(own: OwnCalls, mode: str) -> str:
    if not own.models:
        return f"no model is called: {own.reason}"
    when = "" if mode == "auto" else f", in mode {mode} only on request"
    return f"the summarizer is {', '.join(own.models)}{when}: {own.reason}"


@draws
def _status_line(status: StatusLine) -> Document:
    """`ctx 41k / 64k · r3`."""
    if status.mode == "off":
        return ["ctx off"]
    if not status.session:
        return ["ctx ready"]
    parts = [f"ctx {view_size(status.session)}"]
    if status.session.revision:
        parts.append(f"r{status.session.revision}")
    if status.mode != "auto":
        parts.append(status.mode)
    return [" · ".join(parts)]
