"""What a store does, job by job. Every call is whole by itself: no caller holds a transaction.

Any call may raise `StoreError`. tests/store/test_contract.py holds each implementation to this.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from math import inf
from pathlib import Path
from typing import Protocol, TypeVar

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.messages import Json
from unabridged.core.model.rules import Rule
from unabridged.core.model.view import Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.events import Event
from unabridged.store.log import Changes, Log
from unabridged.store.outline import Column, Heading, RevisionHeading, Whereabouts
from unabridged.store.records import (
    Content,
    Listed,
    MessageRow,
    ModelFact,
    Proposal,
    Session,
    Token,
)
from unabridged.store.search import Filter, Found, IndexEntry, Needs, Passage, Unindexed

E = TypeVar("E", bound=Event)


class Sessions(Protocol):
    """Finding a session."""

    def session(self, session_id: str) -> Session | None: ...

    def sessions(self, *, bare: bool = False) -> list[Session]:
        """The latest first. `bare` ones, far quicker to read, have only id, parent and project."""

    def with_summary(self, name: str) -> list[Session]:
        """Those that have this as their `host_summary` or their id."""

    def version(self, session_id: str) -> int:
        """It rises with every change to the log; 0 if there is no such session."""

    def counts(self, session_id: str) -> dict[str, int]:
        """Of its messages, revisions, summaries, patches and proposals."""

    def holding(self, identity: str) -> Iterator[tuple[Session, MessageRow]]:
        """The sessions with this message: first those that end in it, then the latest."""

    def unanswered(self, identity: str, *, had_reply: bool) -> Iterator[Session]:
        """Recent sessions with this message, to which the host has sent back no reply.

        Without `had_reply`, only those to which the provider has given none.
        """

    def holding_key(self, key: str) -> Iterator[tuple[Session, MessageRow]]:
        """The sessions with a message of these words, wherever it stands. The latest first."""

    def awaiting_results(self, since: float) -> list[tuple[str, int, int]]:
        """Each recent session that ends in a reply with calls: its id, the reply, its variant."""

    def awaits_a_reply(self, since: float) -> bool:
        """Whether any recent session ends in something other than a reply."""


class Logs(Protocol):
    """What a turn reads and writes."""

    def log(self, session_id: str, known: Log | None = None) -> Log | None:
        """Given an earlier snapshot, it reads only the messages that have changed since."""

    def content(self, session_id: str, number: int, variant: int) -> Content | None: ...

    def commit(self, version: int, changes: Changes) -> int:
        """All or nothing. Returns the new version; raises `Conflict` if `version` has moved."""

    def take_back(self, version: int, changes: Changes, before: Log) -> None:
        """Undoes the commit of `changes` to `before`; raises `Conflict` if `version` has moved."""


class BetweenTurns(Protocol):
    """What commands and background work leave for the session's next turn."""

    def propose(self, session_id: str, proposal: Proposal) -> None: ...

    def annotate(self, session_id: str, annotation: Annotation) -> Annotation:
        """Stores a changed one, or numbers and stores a new one."""

    def set_setting(self, session_id: str, name: str, value: str | None) -> None: ...

    def update_summaries(self, session_id: str, summaries: Sequence[Summary]) -> None:
        """One without a model's text does not replace one that has gained it meanwhile."""

    def lease(self, session_id: str, work: str, expires: float, unless_after: float = inf) -> bool:
        """Takes, renews or ends a lease, unless one is held that runs past `unless_after`."""


class Observations(Protocol):
    """What is noted of sessions and models. It moves no session's version."""

    def add_event(self, session_id: str, event: Event, now: float) -> None: ...

    def events(self, session_id: str, *kinds: type[E]) -> list[E]:
        """The oldest first, each with its time."""

    def active_since(self, start: float) -> set[str]:
        """The sessions with an event since then, or with an earlier copy of such a charge."""

    def model_facts(self, upstream: str, model: str, now: float) -> dict[str, float]: ...

    def learn(self, fact: ModelFact) -> None: ...


class Search(Protocol):
    """The two ways through stored text: the index of passages, and a scan.

    The index is a cache that no commit touches. `recall/index.py` fills it.
    """

    def passages(
        self, where: Filter, words: Sequence[Sequence[str]], limit: int, needs: Needs = "any"
    ) -> list[Passage]:
        """Among those indexed, the best first. Each word is given by its spellings."""

    def count_passages(
        self, sessions: Sequence[str] | None, words: Sequence[Sequence[str]], most: int
    ) -> tuple[int, list[int]]:
        """How many these sessions have, and how many hold each word, counted up to `most`.

        They may include other sessions' passages that were indexed in between. With None it
        counts the whole index, which is quicker than many sessions.
        """

    def around(self, passage: Passage, before: int, after: int) -> tuple[str, str]:
        """Up to so many bytes of its body's text on either side of it."""

    def unindexed(self, sessions: Sequence[str], size: int) -> Iterator[list[Unindexed]]:
        """In batches of about `size` bytes, the oldest first."""

    def add(self, entries: Mapping[Unindexed, Sequence[IndexEntry]]) -> None:
        """Skips a body that has been indexed or deleted meanwhile."""

    def empty(self) -> None:
        """Discards the index, however damaged it is."""

    def newest_first(self, where: Filter) -> Iterator[Found]: ...

    def handovers(self, sessions: Sequence[str]) -> list[tuple[str, Summary]]:
        """Each with its session, the newest of a session first. They are few, and not indexed."""


class Outline(Protocol):
    """Parts of a session, read without loading its log."""

    def whereabouts(self) -> list[Whereabouts]:
        """Of each session that has had a reply, the latest first.

        Not of subagents, of a host's small tasks, which have no tools, or of those switched off.
        """

    def has_requests(self, session: str) -> bool:
        """Not so if it was read in whole."""

    def columns(self, session: str, zoom: str, most: int, around: float) -> list[Column]:
        """Its requests, grouped by one of `ZOOMS`: the groups nearest to request `around`."""

    def headings(self, session: str, numbers: Iterable[int]) -> dict[int, Heading]:
        """Each by its newest variant."""

    def branch(self, session: str, tip: int, after: int = 0) -> list[int]:
        """The messages later than `after` on the branch that ends at `tip`, with their asides."""

    def epoch_start(self, session: str, newest: int) -> int:
        """The last message before the epoch in which `newest` was logged; 0 in the first."""

    def revision(self, session: str, number: int) -> tuple[Revision, int] | None:
        """With the message that it ends at."""

    def revision_numbers(self, session: str) -> list[int]: ...

    def revision_headings(self, session: str, numbers: Iterable[int]) -> list[RevisionHeading]: ...

    def summaries(self, session: str) -> list[Summary]:
        """With only the start of their texts."""


class Rules(Protocol):
    """The user's rules for each project. They outlive the sessions in which they were said."""

    def of(self, project: str) -> list[Rule]:
        """By date, so that a reversal follows what it reverses."""

    def projects(self) -> list[str]:
        """Those that have a rule, by name."""

    def add(self, rule: Rule) -> Rule:
        """Numbers and stores it. Of two with the same words, the later is kept and returned."""

    def drop(self, project: str, number: int) -> None: ...


class Tokens(Protocol):
    """Who may call a gateway. They are kept in the local user's store, for all users."""

    def all(self) -> list[Token]:
        """By user."""

    def add(self, token: Token) -> bool:
        """False if that user has one."""

    def revoke(self, user: str) -> bool:
        """False if that user has none. Their sessions stay."""


class Transfer(Protocol):
    """A session as the plain rows of `transfer.py`: what an export holds and an import stores."""

    def rows(self, session_id: str) -> list[Json]:
        """Of one moment. The session's own comes first."""

    def add(self, session_id: str, rows: Sequence[Json]) -> int:
        """Stores the rows that the session lacks, all or none. Returns how many messages are new.

        Raises `OtherMessages` if the session holds what the rows contradict.
        """

    def insert(self, session_id: str, row: Json) -> None:
        """For trying rows one by one. The session can be used only after `complete`."""

    def complete(self, session_id: str) -> None:
        """Fills in what can be derived, and what an earlier release did not write."""


class Erasable(Protocol):
    """A store, or a copy of one in any format."""

    def listed_sessions(self) -> list[Listed]:
        """Also those of which only a rule is left."""

    def has_fingerprints(self) -> bool:
        """A copy of format 1 or 2 can list the names of files that its sessions touched."""

    def adding_text(self, texts: Sequence[str]) -> set[str]:
        """The sessions whose patches or revisions hold any of these."""

    def erase(self, sessions: Collection[str]) -> None:
        """With the rules said in them, and any fingerprints. Text can stay until a `scrub`."""

    def scrub(self) -> None:
        """Takes what has been deleted off the disk."""


class Upkeep(Erasable, Protocol):
    """Deleting for good, checking, and rebuilding what is derived."""

    def back_up(self, target: Path) -> None:
        """A copy of one moment. No writer waits for it."""

    def delete_unless_changed(self, session: Session) -> bool: ...

    def erase_all(self) -> None:
        """All that this user has stored, but not their token. Text can stay until a `scrub`."""

    def note_forgotten(self, sessions: Collection[str]) -> None:
        """It keeps only a hash of each id."""

    def was_forgotten(self, session_id: str) -> bool:
        """Not so once the session is stored again."""

    def leased(self, now: float) -> set[str]:
        """The sessions that some process is working on."""

    def sharing_replies(self, session_id: str) -> list[str]:
        """Its forks and handoffs, and the sessions that it is one of."""

    def session_ids(self) -> list[str]:
        """Also of sessions that do not load. It fails if the store cannot be written."""

    def row_counts(self) -> dict[str, int]: ...

    def is_sound(self) -> bool: ...

    def index_is_sound(self) -> bool: ...

    def rebuild_text(self, session_id: str, text_of: Callable[[str, bytes], str]) -> None:
        """What search reads, from each body's protocol and items. Call `rebuild_indexes` next."""

    def rebuild_indexes(self) -> None:
        """The database's own. The search index is left empty."""


class Store(Sessions, Logs, BetweenTurns, Observations, Protocol):
    """One user's sessions. Threads can share it."""

    @property
    def search(self) -> Search: ...

    @property
    def outline(self) -> Outline: ...

    @property
    def rules(self) -> Rules: ...

    @property
    def tokens(self) -> Tokens: ...

    @property
    def transfer(self) -> Transfer: ...

    @property
    def upkeep(self) -> Upkeep: ...

    @property
    def is_temporary(self) -> bool:
        """If so, no other process sees it, and it ends when it is closed."""

    @property
    def is_shared(self) -> bool:
        """If so, it is a server that proxies on other machines may be using."""

    @property
    def location(self) -> str:
        """Where it is, for the user to read; empty if it is temporary."""

    @property
    def folder(self) -> Path | None:
        """The folder that it is kept in, if any."""

    def of_user(self, user: str) -> "Store":
        """Each user of a shared proxy has a store of their own. The local user has no name."""

    def users(self) -> list[str]:
        """In order, every name under which `of_user` has stored something. It may list others."""

    def close(self) -> None:
        """Also closes what `of_user` gave."""


class Storage(Protocol):
    """A store seen from outside, which works when it is missing, damaged or of another format."""

    @property
    def latest_format(self) -> int: ...

    @property
    def database_version(self) -> str: ...

    def exists(self) -> bool: ...

    def size(self) -> int:
        """In bytes."""

    def format(self, *, refuse_newer: bool = False) -> int: ...

    def migrate(self) -> Path | None:
        """All steps or none. Returns the backup that it made first, if it made one."""


class StoreFiles(Storage, Protocol):
    """A store that is kept in a folder, with the copies that lie beside it."""

    @property
    def name(self) -> str:
        """What the names of its files start with."""

    def others_can_read(self) -> bool: ...

    def is_off_limits(self, path: Path) -> bool:
        """Whether only the database may open it: a file in use, a journal, other users' stores."""

    def is_database(self, opening: bytes) -> bool:
        """Whether a file that starts like this is for `open_copy`."""

    def open_copy(self, path: Path) -> AbstractContextManager[Erasable | None]:
        """None for a database that is no store. A copy keeps its format, for its own release."""
