"""What the user has said in several of a project's sessions, and may want as a rule."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.memory.quoting import Typed, typed_in, whole_sentences
from unabridged.actions.results import Result
from unabridged.core.ledger.phrases import folded, rule_in
from unabridged.core.ledger.preferences import Saying, parts_of, repeated
from unabridged.core.model.messages import stable_hash
from unabridged.core.model.rules import MOST_CHARACTERS
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.headings import sections
from unabridged.core.summaries.verification.summary_parts import QUOTATION
from unabridged.recall.dates import local_time
from unabridged.recall.reach import projects_of
from unabridged.store.log import Log
from unabridged.store.records import Session

_MOST_SUGGESTIONS = 10
# A longer message is mostly a paste.
_LONGEST_MESSAGE, _MOST_CHAT_LINES = 2000, 5
# A shorter reply can be the same by chance.
_TELLING_REPLY_TOKENS = 50
_TAKEN_BACK = re.compile(r"\b(?:(?:took|taken) (?:\w+ )?back|withdr[ae]w|revok|revers|supersed)")
_NAMES_A_RULE = re.compile(r"\b(?:rules?|standing)\b")


@dataclass(frozen=True)
class Quote:
    words: str
    date: str
    source: str


@dataclass(frozen=True)
class Suggestion:
    id: str
    """A hash of its words, so that it names the same ones however the list moves."""
    sessions: int
    in_handover: bool
    quotes: list[Quote]
    """The first is what `remember` keeps. Then one from each other message, the latest first."""


@dataclass(frozen=True)
class Suggestions(Result):
    project: str
    sessions: int
    suggestions: list[Suggestion]


def suggest(caller: Caller, project: str) -> Suggestions:
    sayings = list(_sayings(caller, project))
    groups = repeated(sayings, (rule.words for rule in caller.store.rules.of(project)))
    found = list(map(_suggestion, islice(groups, _MOST_SUGGESTIONS)))
    return Suggestions(project, len({each.session for each in sayings}), found)


def suggested(caller: Caller, project: str, name: str) -> Saying:
    found = [each for each in _sayings(caller, project) if _id_of(each) == name]
    if not found:
        raise ActionError(f"this project has no suggestion {name}; `memory suggest` lists them")
    return max(found, key=lambda each: each.time)


def _id_of(saying: Saying) -> str:
    return stable_hash(saying.words)[:8]


def _suggestion(group: list[Saying]) -> Suggestion:
    quotes: dict[str, Quote] = {}
    for each in group:
        source = f"{each.session}:m{each.message}"
        quotes.setdefault(source, Quote(each.words, local_time(each.time), source))
    sessions, in_handover = {e.session for e in group}, any(e.in_handover for e in group)
    return Suggestion(_id_of(group[0]), len(sessions), in_handover, list(quotes.values()))


def _sayings(caller: Caller, project: str) -> Iterator[Saying]:
    store = caller.store
    projects = projects_of(sessions := store.sessions(), caller.scope)
    ours = (each for each in sessions[::-1] if projects[each.id] == project and _is_users(each))
    seen: set[object] = set()
    for log in filter(None, (store.log(each.id) for each in ours)):
        typed = [
            each._replace(text=mask_secrets(each.text))
            for each in typed_in(store, log)
            if len(each.text) <= _LONGEST_MESSAGE
        ]
        own = [each for each in typed if seen.isdisjoint(_marks(log, each))]
        seen.update(mark for each in typed for mark in _marks(log, each))
        for message, text, _ in own:
            place = log.session.id, message.number, message.created
            is_chat = text.strip().count("\n") < _MOST_CHAT_LINES
            yield from (Saying(words, *place, is_chat) for words in parts_of(text))
        yield from _quoted_as_rules(log, own)


def _is_users(session: Session) -> bool:
    """A host's own small tasks repeat one prompt, and have no tools."""
    request = session.last_turn.request
    return not session.parent and (request.has_tools or not (session.host and request.caller))


def _marks(log: Log, typed: Typed) -> Iterator[object]:
    """A fork or a resumed copy has the same message at the same time, or with the same reply."""
    message, reply = typed.message, typed.reply
    yield message.key, message.created
    if reply and (reply.tools or log.body(reply.number).tokens >= _TELLING_REPLY_TOKENS):
        yield message.key, reply.key


def _quoted_as_rules(log: Log, typed: Sequence[Typed]) -> Iterator[Saying]:
    """A handover only points: the words are taken from the user's own message."""
    standing: dict[str, bool] = {}
    for handover in log.handovers_on(log.live_branch()):
        agreed = "\n".join(body for name, body in sections(handover.written) if name == "Agreed")
        # An indented line belongs to the item above it.
        for item in re.split(r"\n(?=\S)", agreed):
            remark = folded(re.sub(QUOTATION, "", item))
            for found in re.finditer(QUOTATION, item):
                passage = found[0][1:-1].strip(" .,")
                is_rule = _NAMES_A_RULE.search(remark) or rule_in(passage)
                standing[passage] = bool(is_rule) and not _TAKEN_BACK.search(remark)
    for passage in (each for each in standing if each and standing[each]):
        for message, text, _ in islice((each for each in typed if passage in each.text), 1):
            if len(words := whole_sentences(text, passage)) <= MOST_CHARACTERS:
                yield Saying(
                    words, log.session.id, message.number, message.created, in_handover=True
                )
