"""What a turn reads of its project: the rules, and for a briefing the earlier sessions.

The turn waits for it, so it reads no whole log and only what is indexed by now.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import log as logarithm
from math import sqrt

from unabridged.config.projects import branch_of
from unabridged.config.scope import LOCAL_USER, Scope
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.phrases import is_bare, is_short
from unabridged.core.model.messages import COMPACTION
from unabridged.core.model.rules import Rule
from unabridged.core.secrets import mask_between, mask_message
from unabridged.core.terms import Word, query_words, words_in
from unabridged.core.text import encodable
from unabridged.dialects.reader import FactReader
from unabridged.dialects.requests import stated_branch
from unabridged.dialects.words import human_words
from unabridged.engine.arrival import Arrival
from unabridged.engine.leads import find_leads
from unabridged.engine.plan.inputs import Lead, Leads, Past, Stop
from unabridged.recall.dates import local_time
from unabridged.recall.originals import read_body
from unabridged.recall.reach import same_project
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.outline import Whereabouts
from unabridged.store.records import Session
from unabridged.store.search import Filter, Passage

_SESSIONS_TRIED, _REQUESTS_TRIED = 5, 12
_LAST_MESSAGES, _LAST_TOKENS = 24, 6000
_OPENING, _LAST_LINE = 1000, 300
"""How many characters of a long message are searched for."""
_MOST_QUOTES = 3
_LEAST_COVERAGE = 0.2
"""How much of the message a passage must hold, with each word weighed by its rarity."""
_BALANCE = 0.6
"""The closer a match is to chance, the more it must hold: this much, if it only just beats it."""


def read_rules(
    store: Store, log: Log, arrival: Arrival, scope: Scope
) -> list[tuple[Rule, str]] | None:
    """Each with its date. None on an ordinary tool turn, which has no cause to look."""
    messages = arrival.request.messages
    reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
    starts_afresh = not any(map(log.identities.get, arrival.identities))
    if not (starts_afresh or arrival.is_human_turn or (reply and COMPACTION in reply.carries)):
        return None
    # A model wrote the text that names a subagent's folder.
    session = (log.session.parent and store.session(log.session.parent)) or log.session
    rules = store.rules.of(encodable(scope.project_of(session.project)))
    return [(each, _date(each.created)) for each in rules]


def _date(moment: float) -> str:
    return local_time(moment).partition("T")[0]


def branch_at(session: Session, arrival: Arrival, scope: Scope) -> str:
    """A host states it once, so the folder knows better. We read none for another user."""
    on_disk = branch_of(session.project) if scope.user == LOCAL_USER else ""
    return on_disk or stated_branch(arrival.request.system, arrival.head)


def read_past(store: Store, log: Log, arrival: Arrival, scope: Scope) -> Past | None:
    """For a conversation's opening. None if the project has no earlier session."""
    own = log.session
    is_first = arrival.is_opening and arrival.is_human_turn and not arrival.summary
    if not is_first or own.parent or own.inherited or arrival.identities[-1] in log.identities:
        return None
    if not (earlier := _of_project(own, store.outline.whereabouts(), scope)):
        return None
    branch = branch_at(own, arrival, scope)
    here = (
        each
        for each in earlier
        if (each.branch == branch if each.branch and branch else each.folder == own.project)
    )
    stop = _latest_stop(store, islice(here, _SESSIONS_TRIED))
    quotes = _quotes(store, [each.id for each in earlier], arrival)
    return Past(len(earlier), stop, list(islice(quotes, _MOST_QUOTES)))


def _of_project(own: Session, everyone: Sequence[Whereabouts], scope: Scope) -> list[Whereabouts]:
    """One stand-in for each folder spares working out the project of each session."""
    traces: dict[str, set[str]] = {}
    for each in everyone:
        traces.setdefault(each.folder, set()).update(each.traces)
    folders = [replace(own, id=f, project=f, traces=tuple(found)) for f, found in traces.items()]
    ours = {each.project for each in same_project(own, folders, scope)}
    return [each for each in everyone if each.folder in ours and each.id != own.id]


def _latest_stop(store: Store, candidates: Iterable[Whereabouts]) -> Stop | None:
    """A passing question, answered in one reply, does not hide the work before it."""
    passing = None
    for stop in filter(None, (_stop(store, each) for each in candidates)):
        if stop.replies > 1 or not stop.has_ended_its_turn:
            return stop
        passing = passing or stop
    return passing


def _stop(store: Store, found: Whereabouts) -> Stop | None:
    """None for a session in which the user asked for nothing."""
    if not (session := store.session(found.id)):
        return None
    # What a handoff brought may be another project's.
    live = store.outline.branch(session.id, session.tip, session.inherited)
    read, held, requests = {}, set(live), list[str]()
    spoken = store.search.newest_first(Filter([session.id], "user", last=session.tip))
    for number in islice((e.message for e in spoken if e.message in held), _REQUESTS_TRIED):
        read[number] = read_body(store, session.id, number, _live_variant(session, number))[0]
        requests += (said.text for said in human_words(read[number]) if said.manner != "setting")
        # One as short as `commit that` does not say what the work was.
        if not all(map(is_short, requests)):
            break
    if all(map(is_bare, requests)):
        return None
    room, headings = _LAST_TOKENS, store.outline.headings(session.id, live[-_LAST_MESSAGES:])
    for number in sorted(headings, reverse=True):
        if (room := room - headings[number].tokens) < 0:
            break
        read[number] = read_body(store, session.id, number, _live_variant(session, number))[0]
    reader, ledger = FactReader(session.project), Ledger(session.project)
    for number in sorted(read):
        ledger.add(number, reader.read(mask_message(read[number])), 0)
    handovers = (each for _, each in store.search.handovers([session.id]) if each.last in held)
    last = read.get(session.tip)
    has_ended_its_turn = bool(last and last.role == "assistant" and not last.calls)
    time = local_time(session.updated)[:16].replace("T", " ")
    replies = sum(each.role == "assistant" for each in headings.values())
    handover = next(handovers, None)
    return Stop(session, time, found.branch, ledger, handover, replies, has_ended_its_turn)


def _live_variant(session: Session, number: int) -> int:
    return session.reruns.get(number, (1,))[-1]


def _quotes(store: Store, sessions: list[str], arrival: Arrival) -> Iterator[tuple[Passage, str]]:
    """The best passage of each session that clearly bears on the first message."""
    found = find_leads(store, sessions, _first_words(arrival))
    quoted = set()
    for lead in _clear_leads(found) if found else ():
        passage = lead.passage
        # A fork repeats the text of the session that it came from.
        if passage.text in quoted:
            continue
        if (session := store.session(passage.session)) and _is_live(store, session, passage):
            quoted.add(passage.text)
            text = mask_between(lead.before, passage.text, lead.after)
            yield passage._replace(text=text), _date(session.updated)


def _first_words(arrival: Arrival) -> list[Word]:
    message = next(each for each in reversed(arrival.head) if each.role == "user")
    texts = []
    for said in human_words(message):
        if said.manner == "plan":
            # The host gives every plan the same first line and the same ending.
            texts.append(said.text.partition("\n")[2][:_OPENING])
        elif said.manner != "setting":
            # The request comes before a paste or after it.
            texts += [said.text[:_OPENING], said.text.rpartition("\n")[2][-_LAST_LINE:]]
    return [] if all(map(is_bare, texts)) else query_words("\n".join(texts))


def _clear_leads(found: Leads) -> Iterator[Lead]:
    """Only what was said counts: what a tool printed is better read afresh."""
    # Words whose rarities add up to the logarithm of the count meet by chance in one passage.
    chance, asked = logarithm(found.searched + 1), sum(found.rarity.values())
    least = max(chance, _LEAST_COVERAGE * asked, sqrt(_BALANCE * chance * asked))
    best: dict[str, Lead] = {}
    for lead in found.leads:
        if lead.passage.is_prose and lead.passage.role != "system":
            best.setdefault(lead.passage.session, lead)
    for lead in best.values():
        if sum(found.rarity[each] for each in words_in(lead.passage.text, found.rarity)) > least:
            yield lead


def _is_live(store: Store, session: Session, passage: Passage) -> bool:
    number = passage.message
    return (
        number > session.inherited
        and passage.variant == _live_variant(session, number)
        and number in store.outline.branch(session.id, session.tip, number - 1)
    )
