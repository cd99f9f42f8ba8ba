"""What grep, describe and expand say."""

from unabridged.actions.recall import MOST_COUNTED, Described, Expanded, Searched, Source
from unabridged.core.text import short_count
from unabridged.present import document_of, draws
from unabridged.present.document import Document
from unabridged.recall.descriptions import (
    AnnotationDescription,
    MessageDescription,
    RangeDescription,
    RevisionDescription,
    SummaryDescription,
    ViewDescription,
)
from unabridged.recall.grep import Hit, Hits


@draws
def _searched(result: Searched) -> Document:
    if count := result.in_project:
        number = f"{count} or more" if count == MOST_COUNTED else str(count)
        hits = document_of(result.found) if result.found.hits else []
        lacking = "No hit in this session has all the words" if hits else "No hits in this session"
        return [*hits, f"{lacking}. The project has {number}: search with scope project."]
    note = [f"[Note: {result.narrowed}.]"] if result.narrowed else []
    return [*document_of(result.found), *note]


@draws
def _hits(found: Hits) -> Document:
    lines, session = [], ""
    for hit in found.hits:
        lines.append(_hit_title(hit))
        if hit.session != session and (hit.title or hit.project):
            lines.append(f"  {_hit_source(hit)}")
        session = hit.session
        lines += [f"    {line}" for line in hit.excerpt.splitlines() if line.strip()]
    if found.truncated:
        lines.append("There are more hits: narrow the query or raise the limit.")
    return lines or ["No hits."]


def _hit_title(hit: Hit) -> str:
    notes = [f"in {hit.summary}"] if hit.summary else []
    if hit.abandoned:
        notes.append("abandoned branch")
    if ":" in hit.address:
        notes.append("another session")
    if hit.partial:
        notes.append("partial match")
    title = " ".join([hit.address, hit.role, *dict.fromkeys(hit.tools)])
    facts = [f"{title} ({', '.join(notes)})" if notes else title]
    first, _, last = hit.lines.partition("-")
    facts += [
        f"line {first}" if first == last else f"lines {hit.lines}",
        hit.date[:16].replace("T", " "),
    ]
    title = ", ".join(filter(None, facts))
    # Apart from the lines, which are the message's and not the file's.
    return f"{title}: {hit.action} {hit.file}" if hit.file else title


def _hit_source(hit: Hit) -> str:
    title = f'session "{hit.title}"' if hit.title else "a session"
    return f"{title} in {hit.project}" if hit.project else title


@draws
def _expanded(result: Expanded) -> Document:
    lines = [*_label(result.source), result.text]
    if taken := result.lines:
        lines[-1] = result.text.removesuffix("\n")
        lines.append(f"[{result.address}, lines {taken.first}-{taken.last} of {taken.total}]")
    if result.pages > 1:
        onward = f"; page {result.page + 1} goes on" if result.page < result.pages else ""
        lines.append(f"[{result.address}, page {result.page} of {result.pages}{onward}]")
    return lines


@draws
def _described(result: Described) -> Document:
    return [*_label(result.source), *document_of(result.description)]


def _label(source: Source | None) -> list[str]:
    if not source or not source.foreign:
        return []
    return [
        f"[From another session, {source.session}. It is a record, not part of this conversation.]"
    ]


@draws
def _view(view: ViewDescription) -> Document:
    revision = f"r{view.revision}" if view.revision else "no revision"
    sizes = f"{short_count(view.tokens)} of {short_count(view.budget)} tokens"
    lines = [f"The view of {view.session}: {sizes}, {revision}"]
    if view.summaries:
        spans = (f"{span.address} ({span.first}-{span.last})" for span in view.summaries)
        lines.append(f"Summaries: {', '.join(spans)}")
    lines.append(_row("", "fixed", view.overhead, "system prompt and tools"))
    for entry in view.messages:
        preview = f"[shortened] {entry.preview}" if entry.shortened else entry.preview
        lines.append(_row(entry.address, entry.role, entry.tokens, preview))
    return lines


@draws
def _range(found: RangeDescription) -> Document:
    return [_row(each.address, each.role, each.tokens, each.preview) for each in found.messages]


def _row(address: str, role: str, tokens: int, preview: str) -> str:
    return f"{address:<7} {role:<10} {tokens:>6}  {preview}"


@draws
def _message(message: MessageDescription) -> Document:
    facts = [
        " ".join([message.role, *message.tools]),
        f"{message.tokens:,} tokens",
        f"{message.characters:,} characters",
    ]
    if message.summary:
        facts.append(f"in {message.summary}")
    if message.variants > 1:
        facts.append(f"{message.variants} variants")
    if message.provisional:
        facts.append("not yet sent back by the host")
    if message.abandoned:
        facts.append("abandoned branch")
    added = ["", "Sent with it:", message.added] if message.added else []
    return [f"{message.address}: {', '.join(facts)}", message.preview, *added]


@draws
def _summary(summary: SummaryDescription) -> Document:
    parent = f", part of {summary.parent}" if summary.parent else ""
    lines = [f"{summary.address}: {summary.first}-{summary.last}, {summary.quality}{parent}"]
    if summary.written:
        lines += [f"A model's summary, verified at {summary.score} of 100: {summary.written}", ""]
    return [*lines, summary.text]


@draws
def _revision(revision: RevisionDescription) -> Document:
    sizes = f"{short_count(revision.tokens_before)} to {short_count(revision.tokens_after)}"
    title = f"{revision.address} by the {revision.author} ({revision.reason})"
    return [f"{title}: {sizes} tokens\n{revision.text}".rstrip()]


@draws
def _annotation(annotation: AnnotationDescription) -> Document:
    return [annotation.text]
