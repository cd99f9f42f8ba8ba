"""Claude Code's session files: a tree of records, one for each block of a reply."""

from itertools import takewhile

from unabridged.core.model.messages import Json, Message, Role
from unabridged.dialects.words import MID_TURN_OPENINGS
from unabridged.transcripts import charges, content
from unabridged.transcripts.model import Record, Transcript
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import (
    ShapeError,
    dig,
    need_list,
    need_object,
    seconds,
    string,
)
from unabridged.transcripts.tree import Tree

_SPEAKERS = ("user", "assistant")
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}


def recognizes(record: Json) -> bool:
    if record.get("type") in _SPEAKERS:
        return isinstance(record.get("message"), dict)
    return "type" in record and ("parentUuid" in record or "leafUuid" in record)


def second_session(records: list[Json]) -> int | None:
    """A new id alone is no second session: a resumed one has an earlier record as its parent."""
    has_main = any(_speaks(record) and not _is_subagents(record) for record in records)

    def owner(record: Json) -> tuple[str, str]:
        session = string(record, "sessionId") or string(record, "session_id")
        return session, "" if has_main else string(record, "agentId")

    # A file opens with a prompt, which sets it apart from a stray record with a wrong id.
    first_speakers = {owner(each): each["type"] for each in reversed(records) if _speaks(each)}
    owners, names = set[tuple[str, str]](), set[str]()
    for index, record in enumerate(records):
        name, who = string(record, "uuid"), owner(record)
        if name:
            names.add(name)
        if who[0] and who in first_speakers and who not in owners and (name or _speaks(record)):
            if owners and first_speakers[who] == "user" and _parent(record) not in names:
                return index
            owners.add(who)
    return None


def read(values: list[object]) -> Transcript:
    records = [value for value in values if isinstance(value, dict)]
    reader = _ClaudeCode()
    reader.transcript.skipped = len(values) - len(records)
    reader.note_charges(charges.of_claude_code(records))
    # A subagent's records are the conversation only in a file of their own.
    main = [record for record in records if not _is_subagents(record)]
    if any(map(_speaks, main)):
        records = main
    reader.transcript.title = _title(records)
    for record in records:
        if "worktreeSession" in record:
            reader.note_trace("checkout", string(record, "worktreeSession", "originalCwd"))
    records = _live(_without_repeats(records))
    prompts = (dig(record, "attachment", "systemPrompt") for record in records)
    if isinstance(prompt := next(filter(None, prompts), None), list):
        reader.add(content.message("system", "\n\n".join(map(string, prompt))))
    reader.read_records(records)
    reader.deliver()
    transcript = reader.transcript
    # A subagent's file names its parent's session. Its own id is formed as the proxy forms it.
    if agent := next((string(each, "agentId") for each in records if _is_subagents(each)), ""):
        transcript.parent, transcript.session = transcript.session, f"{transcript.session}.{agent}"
    else:
        spoken_under = (string(each, "sessionId") for each in reversed(records) if _speaks(each))
        names = dict.fromkeys(spoken_under)
        transcript.later_ids = [name for name in names if name not in ("", transcript.session)]
    checkout, is_worktree, _ = transcript.folder.partition("/.claude/worktrees/")
    if is_worktree:
        reader.note_trace("checkout", checkout)
    return transcript


def _title(records: list[Json]) -> str:
    """The user's before the host's. A file can also hold the `summary` of other sessions."""
    own = {string(record, "uuid") for record in records}
    titles = {
        field: title
        for record in records
        if (field := _TITLES.get(string(record, "type"))) and (title := string(record, field))
        if field != "summary" or string(record, "leafUuid") in own
    }
    return next(filter(None, map(titles.get, _TITLES.values())), "")


def _is_subagents(record: Json) -> bool:
    return bool(record.get("isSidechain") or record.get("parent_tool_use_id"))


def _without_repeats(records: list[Json]) -> list[Json]:
    """Resuming and compacting can write a record again under its old id."""
    first: dict[str, Json] = {}
    kept, times, repeating = [], set[str](), False
    for record in records:
        time = string(record, "timestamp")
        if name := string(record, "uuid"):
            original = first.setdefault(name, record)
            repeating = original is not record and _is_repeat(record, original)
        # A record with no id, such as a queued prompt, is known by its time.
        if not (repeating and (name or (time and time in times))):
            kept.append(record)
        times.add(time)
    return kept


def _is_repeat(record: Json, original: Json) -> bool:
    if (time := seconds(record.get("timestamp"))) and time == seconds(original.get("timestamp")):
        return True
    fields = ("type",), ("message", "content"), ("attachment",)
    return all(dig(record, *keys) == dig(original, *keys) for keys in fields)


def _speaks(record: Json) -> bool:
    body = dig(record, "message", "content")
    return record.get("type") in _SPEAKERS and isinstance(body, str | list)


def _parent(record: Json) -> str | None:
    if record.get("subtype") == "compact_boundary":
        return string(record, "logicalParentUuid")
    return None if record.get("parentUuid", "") is None else string(record, "parentUuid")


def _live(records: list[Json]) -> list[Json]:
    """The last message's ancestors, and the forks that parallel tool calls make beside them."""
    links = [(string(record, "uuid"), _parent(record)) for record in records]
    spoken = [index for index, record in enumerate(records) if _speaks(record)]
    names = [links[index][0] for index in spoken]
    # Tools that convert or anonymize sessions leave links that mean nothing.
    if not spoken or len(set(names)) < len(names):
        return records
    if any(records[index]["type"] == "assistant" and links[index][1] is None for index in spoken):
        return records
    tree = Tree(links)
    branch = tree.branch(spoken[-1])
    replies = {string(records[index], "message", "id") for index in branch} - {""}
    live = set(branch)
    for index, record in enumerate(records):
        parent = tree.parents[index]
        if index in live or not (parent in live or index < spoken[0]):
            continue
        match record.get("type"):
            case "assistant" if _speaks(record):
                belongs = string(record, "message", "id") in replies
            case "user" if _speaks(record):
                follows_result = record.get("isMeta") and parent not in branch
                belongs = bool(follows_result or record.get("isCompactSummary") or _answers(record))
            case _:
                belongs = True
        if belongs:
            live.add(index)
    # Keep damaged messages wherever their links point, so that they are counted as skipped.
    messages = {index for index, record in enumerate(records) if record.get("type") in _SPEAKERS}
    live |= messages - set(spoken)
    return [records[index] for index in sorted(live)]


def _answers(record: Json) -> bool:
    blocks = dig(record, "message", "content")
    return isinstance(blocks, list) and any(dig(block, "type") == "tool_result" for block in blocks)


class _ClaudeCode(SessionReader):
    host = "claude-code"

    def __init__(self) -> None:
        super().__init__()
        self.reply_name = ("", "")
        self.positions: dict[str, int] = {}
        self.kept_from: int | None = None
        self.queue: list[Message] = []
        """Typed while the agent worked, and still waiting."""
        self.taken: list[Record] = []
        """Taken off the queue for the next request."""
        self.attached: list[Record] = []
        """The messages in `taken` again: newer versions also save each as an attachment."""

    def read_record(self, record: Json) -> None:
        self.time = seconds(record.get("timestamp"))
        self.note(record.get("sessionId"), record.get("cwd"))
        if (branch := string(record, "gitBranch")) not in ("", "HEAD"):
            self.transcript.branch = branch
        name, position = string(record, "uuid"), len(self.records)
        match record.get("type"), record.get("subtype"):
            case "assistant", _ if record.get("isApiErrorMessage"):
                pass  # Shown to the user, never sent.
            case "assistant", _:
                position = self.read_reply(record, need_object(record.get("message")))
            case "user", _:
                self.read_user(record, need_object(record.get("message")))
            case "system", "local_command":
                self.add(content.as_reminder(content.message("user", record.get("content"))))
            case "system", "compact_boundary":
                head = string(record, "compactMetadata", "preservedSegment", "headUuid")
                self.kept_from = self.positions.get(head) if head else None
            case "queue-operation", _:
                self.read_queue_operation(record)
            case "attachment", _:
                self.read_attachment(record)
            case _ if name and dig(record, "message", "role"):
                raise ShapeError
        self.positions[name] = position

    def read_reply(self, record: Json, saved: Json) -> int:
        piece = content.message("assistant", saved.get("content"))
        name = string(saved, "id"), string(record, "requestId")
        if not name[0] or name != self.reply_name or self.open_reply is None:
            self.deliver()
            self.reply_name, self.open_reply = name, None
        position = len(self.records) if self.open_reply is None else self.open_reply
        self.add_to_reply(piece)
        if saved.get("model") != "<synthetic>":
            self.note(model=saved.get("model"))
            self.note_usage(charges.claude_code_usage(saved.get("usage")))
        return position

    def read_user(self, record: Json, saved: Json) -> None:
        for message in content.messages("user", saved.get("content")):
            if message.role == "tool":
                self.add(message)
            elif record.get("isCompactSummary"):
                self.deliver()
                self.add_compaction(message.text, self.kept_from)
                self.kept_from = None
            elif _is_hosts(record):
                self.add(content.as_reminder(message))
            else:
                self.deliver(message)
                self.queue = [waiting for waiting in self.queue if waiting.text != message.text]
                self.add(message)
                if not _answers(record):
                    self.open_reply = None

    def read_queue_operation(self, record: Json) -> None:
        typed = content.message("user", record.get("content") or [])
        match record.get("operation"):
            case "enqueue":
                self.queue.append(typed)
            case "popAll":
                self.queue.clear()
            case "dequeue":
                # It starts a turn, so a user record follows.
                del self.queue[:1]
            case "remove" if self.queue:
                index = self.queue.index(typed) if typed in self.queue else 0
                self.taken.append(Record(self.queue.pop(index), self.time))

    def read_attachment(self, record: Json) -> None:
        kind = dig(record, "attachment", "type")
        if kind == "queued_command":
            attachment = record["attachment"]
            typed = content.message("user", attachment.get("prompt"))
            if _is_hosts(attachment) or attachment.get("commandMode", "prompt") != "prompt":
                typed = content.as_reminder(typed)
            self.attached.append(Record(typed, self.time))
        elif record.get("rendered") and kind != "compact_file_reference":
            role: Role = "system" if record.get("renderedRole") == "system" else "user"
            items = need_list(record["rendered"])
            for message in [content.message(role, dig(item, "content")) for item in items]:
                self.add_context(content.as_reminder(message) if role == "user" else message)

    def deliver(self, *upcoming: Message) -> None:
        """Adds what was typed mid-turn, unless this step holds it already."""
        if not (self.taken or self.attached):
            return
        earlier = (record.message for record in reversed(self.records))
        step = [*upcoming, *takewhile(lambda message: message.role != "assistant", earlier)]
        # Where both records exist, the attachment is the one that says who wrote the text.
        typed = self.attached or self.taken
        self.records += [
            record for record in typed if not any(_holds(old, record.message) for old in step)
        ]
        self.taken, self.attached = [], []


def _is_hosts(fields: Json) -> bool:
    return bool(fields.get("isMeta")) or string(fields, "origin", "kind") not in ("", "human")


def _holds(message: Message, typed: Message) -> bool:
    if message.role == "user" and message.text == typed.text:
        return True
    quoted = (message.text.partition(opening)[2] for opening in MID_TURN_OPENINGS)
    return any(text and typed.text in text for text in quoted)
