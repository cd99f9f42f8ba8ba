"""A request as the engine sees it, before the log has been consulted."""

import shlex
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field
from functools import cached_property

from unabridged.core.budget.tokens import message_tokens
from unabridged.core.model.cuts import head_length
from unabridged.core.model.identity import identities, own_key
from unabridged.core.model.messages import Message, Text, stable_hash
from unabridged.core.model.notes import without_checkpoint
from unabridged.core.model.view import Logged, Shown, View
from unabridged.core.text import encodable
from unabridged.dialects import requests
from unabridged.dialects.providers import Habits, habits_of
from unabridged.dialects.tools import has_shell, own_tool
from unabridged.dialects.words import is_human_turn, is_standing
from unabridged.engine.recent import Recent
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.records import Session
from unabridged.wire.format import Entry
from unabridged.wire.network import Target
from unabridged.wire.request import Request
from unabridged.wire.routes import Route

_counts: Recent[int, int] = Recent(8192)


def _count_fixed(text: str) -> int:
    """The system prompt and the tools come again with every request. Only their hashes are kept."""
    if (count := _counts.get(hash(text))) is None:
        count = _counts.put(hash(text), count_tokens(text))
    return count


@dataclass(eq=False)
class Arrival:
    request: Request
    headers: Mapping[str, str] = field(repr=False)
    time: float
    route: Route
    target: Target
    previous: InitVar["Arrival | None"] = None
    """The request whose parsed messages it shares. Their identities are not worked out again."""
    keys: list[str] = field(init=False)
    identities: list[str] = field(init=False)
    reply: Entry | None = field(default=None, init=False)
    """Of a turn that is logged late."""

    def __post_init__(self, previous: "Arrival | None") -> None:
        self.keys, self.identities = [], []
        if previous and previous.epoch == self.epoch:
            same = self.request.unchanged
            self.keys, self.identities = previous.keys[:same], previous.identities[:same]
        keys = [entry.key for entry in self.request.entries[len(self.keys) :]]
        self.keys += keys
        self.identities += identities(keys, self.epoch, next(reversed(self.identities), ""))

    def continues(self, previous: "Arrival") -> bool:
        """Whether it holds most of that request's conversation."""
        middle = len(previous.identities) * 3 // 4
        return self.identities[middle : middle + 1] == previous.identities[middle : middle + 1]

    def caller(self, session: Session) -> str:
        """Tells its credentials from others. Salted and short, so that it gives none away."""
        url = self.target.url
        credentials = requests.credentials(self.headers, url)
        return stable_hash(session.id, str(session.created), *credentials)[:6] if url else ""

    @cached_property
    def origin(self) -> requests.Origin:
        return requests.origin(self.headers)

    @property
    def habits(self) -> Habits:
        return habits_of(self.target.upstream, self.request.model)

    @cached_property
    def head(self) -> list[Message]:
        return self.request.messages[: head_length(self.request.messages)]

    @property
    def opening(self) -> str:
        """The identity of its head, which every request of its conversation has."""
        return self.identities[max(len(self.head) - 1, 0)].partition("+")[0]

    @cached_property
    def folder(self) -> str:
        named = encodable(requests.named_folder(self.headers))
        return named or requests.working_folder(self.request.system, self.head, self.origin.host)

    @cached_property
    def kind(self) -> str:
        if self.route.kind != "turn":
            return self.route.kind
        if self.request.output_limit == 0 or self._is_probe:
            return "side"
        if kind := requests.kind_by_fields(self.request.fields, self.is_opening):
            return kind
        kind = requests.request_kind(self.headers, self.request.system, self.request.messages)
        lacks_tools = self.origin.host in requests.TURNS_HAVE_TOOLS and not self.request.tool_names
        return "side" if kind == "turn" and lacks_tools else kind

    @property
    def _is_probe(self) -> bool:
        """A host asks a cloud for one token, to see which models it may use there."""
        may_probe = bool(self.origin.host or self.route.model)
        return may_probe and self.request.output_limit == 1 and self.is_opening

    @property
    def is_flattened(self) -> bool:
        """A compaction with the history written into one message. It adds nothing to the log."""
        return self.kind == "compaction" and self.is_opening

    @property
    def is_opening(self) -> bool:
        return all(message.role != "assistant" for message in self.request.messages)

    @property
    def is_small_task(self) -> bool:
        """A host's own, such as reading a web page. It has the session's id, but no tools."""
        return bool(self.origin.host) and not self.request.tool_names and self.is_opening

    @property
    def is_main_conversation(self) -> bool:
        """An opening under the session's id may be another conversation, such as a title's."""
        return self.kind == "turn" and not self.is_opening

    @cached_property
    def manual_thinking(self) -> bool:
        return self.request.format.manual_thinking(self.request.fields)

    @cached_property
    def loggable(self) -> int:
        """How many messages belong to the conversation: not the host's request for a summary."""
        messages = self.request.messages
        prompt = requests.compaction_prompt(messages) if self.kind == "compaction" else None
        return len(messages) if prompt is None else prompt

    @cached_property
    def summary(self) -> Message | None:
        return requests.epoch_summary(self.request.messages, self.origin.host)

    @property
    def summary_name(self) -> str:
        parts = self.summary.parts if self.summary else ()
        texts = [part.text for part in parts if isinstance(part, Text)]
        return requests.summary_name(texts[-1]) if texts else ""

    @cached_property
    def epoch(self) -> str:
        return (own_key(self.summary) or self.summary.content_hash) if self.summary else ""

    def unlogged(self, start: int = 0) -> View:
        """Its messages from `start` on, to be sent as they are."""
        messages, names, keys = self.request.messages, self.identities, self.keys
        return [
            Shown(Logged(at, messages[at], names[at], keys[at])) for at in range(start, len(keys))
        ]

    @property
    def last_spoken(self) -> int:
        """The position of the last message but for the host's system messages, if there is one."""
        messages = self.request.messages
        spoken = (at for at in reversed(range(len(messages))) if messages[at].role != "system")
        return next(spoken, len(messages) - 1)

    @property
    def is_human_turn(self) -> bool:
        return is_human_turn(self.request.messages[self.last_spoken])

    @cached_property
    def overhead(self) -> int:
        request = self.request
        prompt = sum(message_tokens(m, count_tokens) for m in request.messages[self.loggable :])
        return _count_fixed(request.system) + _count_fixed(request.tool_definitions()) + prompt

    @cached_property
    def fixed(self) -> int:
        total = self.overhead
        for message in self.head:
            if message.role == "system":
                total += message_tokens(message, _count_fixed)
            elif message.role == "user":
                texts = (part.text for part in message.parts if isinstance(part, Text))
                total += sum(
                    _count_fixed(without_checkpoint(text)) for text in texts if is_standing(text)
                )
        return total

    @cached_property
    def system_text(self) -> str:
        """Wherever the protocol puts it."""
        inside = (message.text for message in self.head if message.role == "system")
        return "\n".join([self.request.system, *inside])

    def recall(self, session_id: str, has_command: bool) -> str:
        """How this request's model can fetch an address; empty if it has no way."""
        names = self.request.tool_names
        if route := own_tool("expand", names, self.system_text):
            return route
        if has_shell(names) and has_command:
            return f"`unabridged expand ADDRESS --session {shlex.quote(session_id)}`"
        return ""
