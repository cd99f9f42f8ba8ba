"""Looking into a tangled span before it is summarized."""

import re
from collections.abc import Iterator

from unabridged.core.ledger import MessageFacts, between
from unabridged.core.ledger.facts import Checked, Touched
from unabridged.core.model.messages import Call, Json, full_text
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.digests import headline
from unabridged.core.summaries.tree import Summary
from unabridged.recall.addresses import RecallError
from unabridged.recall.grep import grep
from unabridged.store.search import Filter
from unabridged.summarize import prompt
from unabridged.summarize.client import Client
from unabridged.summarize.reading import investigate
from unabridged.summarize.subject import Subject

MOST_CALLS = 8
_MOST_MESSAGES = 12


def _tool(name: str, description: str, argument: str = "") -> Json:
    properties = {argument: {"type": "string"}} if argument else {}
    return {
        "name": name,
        "description": description,
        "schema": {"type": "object", "properties": properties},
    }


TOOLS = (
    _tool("read_range", "Messages, such as m41-m46.", "range"),
    _tool("search", "Excerpts that hold these words.", "query"),
    _tool("user_messages", "The user's latest messages."),
    _tool("file_changes", "Each edit of a file.", "path"),
    _tool(
        "error_chain", "A failed check, by address, then the edits and reruns after it.", "address"
    ),
)


async def explore(subject: Subject, client: Client, leaves: list[Summary], tokens: int) -> str:
    first, last = min(leaf.first for leaf in leaves), max(leaf.last for leaf in leaves)
    ordered = sorted(leaves, key=lambda leaf: leaf.first)
    outline = mask_secrets("\n".join(headline(subject.ledger, leaf, 100) for leaf in ordered))

    def run(call: Call) -> str:
        given = next((str(value) for value in call.fields.values() if value), "")
        return mask_secrets("\n".join(_look_up(subject, call.name, given, first, last)))

    client = client.using(client.settings.explore_model)
    return await investigate(
        client, "explore", prompt("explore"), outline, TOOLS, run, calls=MOST_CALLS, tokens=tokens
    )


def _look_up(subject: Subject, tool: str, given: str, first: int, last: int) -> Iterator[str]:
    """Nothing later than the span, and nothing from another branch."""
    entries = subject.entries(first, last)
    numbers = [int(number) for number in re.findall(r"\d{1,9}", given)] or [0]
    chosen: list[int] = []
    match tool:
        case "read_range":
            chosen = [entry.number for entry in subject.entries(numbers[0], min(numbers[-1], last))]
        case "user_messages":
            said = between(subject.ledger.said, 0, last)[-_MOST_MESSAGES:]
            yield from (f"m{number} user: {words.text}" for number, words in said)
        case "search":
            yield from _search(subject, given, {entry.number for entry in subject.entries(1, last)})
        case "file_changes":
            steps = subject.ledger.steps
            changed = (entry.number for entry in entries if _changes(entry, given))
            chosen = [step[0] for number in changed for step in between(steps, 0, number)[-1:]]
        case "error_chain":
            later = subject.entries(numbers[0], last)
            chosen = [
                e.number
                for e in later
                if _changes(e, "") or any(isinstance(f, Checked) for f in e.facts)
            ]
    for number in list(dict.fromkeys(chosen))[:_MOST_MESSAGES]:
        message = subject.messages(number, number)[number]
        yield f"m{number} {message.role}: {full_text(message)}"


def _changes(entry: MessageFacts, path: str) -> bool:
    changed = (f.path for f in entry.facts if isinstance(f, Touched) and f.action != "read")
    return any(each.endswith(path) or path.endswith(each) for each in changed)


def _search(subject: Subject, query: str, allowed: set[int]) -> Iterator[str]:
    session = subject.log.session.id
    try:
        found = grep(
            subject.store,
            query,
            Filter([session]),
            how="words",
            limit=_MOST_MESSAGES,
            home=session,
            mask=lambda _, text: mask_secrets(text),
        )
    except RecallError as error:
        yield str(error)
        return
    for hit in found.hits:
        if int(hit.address[1:].partition(".")[0]) in allowed:
            yield f"{hit.address} {hit.role}: {hit.excerpt}"
