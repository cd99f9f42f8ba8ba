"""diagnose. The report holds no stored text, path, URL or whole session id."""

import json
import platform
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from unabridged.actions.action import Action, Parameter
from unabridged.actions.admin.files import FORCE, dated_file
from unabridged.actions.caller import Caller
from unabridged.actions.files import named_file, write_lines
from unabridged.actions.hosts import HostState, host_states
from unabridged.actions.results import OMIT_NONE, Result, as_json
from unabridged.actions.users import known_users
from unabridged.config import data_folder, load_config
from unabridged.core.settings.table import TABLE, SettingError
from unabridged.store import Store, StoreError, open_store, storage_at
from unabridged.store.errors import Cause
from unabridged.store.events import ErrorEvent
from unabridged.store.files import BACKUPS

_RESTORE = "stop the proxies, move {name}* aside, and put a backup in its place"
_ADVICE: dict[Cause, str] = {
    "locked": "the store is locked by another process; end that one, or try again",
    "not a store": f"the store is damaged, or is not a database; {_RESTORE}",
    "damaged": f"the store is damaged; try --repair, or else {_RESTORE}",
    "full": "the disk is full",
    "read-only": "the store cannot be written; check its owner and mode, and its folder's",
    "cannot open": "the store cannot be opened; check its owner and mode, and its folder's",
    "no locks": "the store is on a network folder without locks; move it, and set UNABRIDGED_HOME",
    "other": "the store cannot be used",
}
_SERVER_ADVICE: dict[Cause, str] = {
    "unreachable": "check that it runs, and the host and port in its URL",
    "cannot open": "check its URL, its role's password and rights, and that it is in UTF8",
    "read-only": "name the primary server, not a standby",
}


def _advice(cause: Cause, is_shared: bool) -> str:
    if is_shared:
        cure = _SERVER_ADVICE.get(cause, "other commands and its own log say more")
        return f"the database is not usable: {cause}; {cure}"
    return _ADVICE[cause].format(name=storage_at(data_folder()).name)


@dataclass(frozen=True)
class Diagnosis(Result):
    """The checks fill in its lists and tables as they go."""

    release: str
    python: str
    sqlite: str
    system: str
    settings: dict[str, str] = field(default_factory=dict)
    store: dict[str, int] = field(default_factory=dict)
    """Sizes and counts, as far as they could be read."""
    hosts: list[HostState] = field(default_factory=list)
    errors: dict[str, int] = field(default_factory=dict)
    repaired: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    postgresql: str | None = field(default=None, metadata=OMIT_NONE)
    saved: str | None = field(default=None, metadata=OMIT_NONE)

    @property
    def failed(self) -> bool:
        return bool(self.problems)


def run_diagnose(
    caller: Caller, path: str | None, save: bool, force: bool, repair: bool
) -> Diagnosis:
    from importlib.metadata import version

    named = named_file(caller.folder, path, replace=force) if path else None
    storage = storage_at(place := caller.place)
    report = Diagnosis(
        release=version("unabridged"),
        python=platform.python_version(),
        sqlite=storage_at(data_folder()).database_version,
        system=f"{platform.system()} {platform.machine()}",
        hosts=host_states(try_the_port=True),
    )
    if any("unabridged install" in host.reason for host in report.hosts):
        report.problems.append("a host is no longer routed; run `unabridged install`")
    try:
        for name, value in load_config({}, caller.folder).values().items():
            report.settings[name] = "(set)" if is_private(name, value) else value
    except SettingError:
        report.problems.append("a setting is bad; `unabridged config` names it")
    with _noting(report.problems, is_shared := isinstance(place, str)):
        if is_shared:
            report = replace(report, postgresql=storage.database_version)
        if storage.exists():
            _examine_place(place, report, repair)
    if save or named:
        target = named or dated_file(data_folder() / "diagnostics", "diagnose", ".json")
        write_lines(target, [json.dumps(as_json(report), indent=2)])
        return replace(report, saved=str(target))
    return report


def is_private(name: str, value: str) -> bool:
    """Whether a setting names a URL, a path or a model to pay for, or has requests saved."""
    facts = TABLE[name].metadata
    plain = ("none", "off", *(facts["kind"].words if facts["kind"].is_path else ()))
    return bool(facts["private"] or facts["kind"].is_path) and value not in plain


@contextmanager
def _noting(problems: list[str], is_shared: bool) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        problems.append(f"{_advice(error.cause, is_shared)} ({error.code})")
    except OSError as error:
        problems.append(f"{_advice('other', is_shared)} ({type(error).__name__})")


def _examine_place(place: Path | str, report: Diagnosis, repair: bool) -> None:
    storage, facts, problems = storage_at(place), report.store, report.problems
    facts["bytes"] = storage.size()
    if isinstance(place, Path):
        facts["free_bytes"] = shutil.disk_usage(place).free
        facts["backups"] = len(list((place / BACKUPS).glob("*.db")))
        if (files := storage_at(place)).others_can_read():
            problems.append(f"other users can read the store; give {files.name} the mode 0600")
    facts["format"], latest = storage.format(), storage.latest_format
    if facts["format"] > latest:
        problems.append(f"this release reads up to format {latest}; upgrade unabridged")
    elif facts["format"] < latest:
        problems.append("the store has an older format; `unabridged migrate --apply` renews it")
    else:
        with closing(open_store(place)) as store:
            _examine_users(store, report, repair)


def _examine_users(store: Store, report: Diagnosis, repair: bool) -> None:
    """A user's name is not safe to paste, so a problem gives their place in the list."""
    stored, errors = set(store.users()), Counter[str]()
    loaded = _examine(store, report.store, report.problems, errors, repair)
    for number, user in enumerate(known_users(store), 1):
        report.store["users"], problems = number, list[str]()
        with _noting(problems, store.is_shared):
            if user in stored:
                loaded += _examine(store.of_user(user), report.store, problems, errors, repair)
        report.problems.extend(f"for user {number} of `token list`, {each}" for each in problems)
    report.errors.update(errors.most_common(5))
    if repair:
        report.repaired.extend(["the search index", f"the ledgers of {loaded:,} sessions"])


def _examine(
    store: Store, counts: dict[str, int], problems: list[str], errors: Counter[str], repair: bool
) -> int:
    """Returns how many sessions load."""
    from unabridged.actions.admin.soundness import exercise, searched_text
    from unabridged.recall.index import catch_up

    upkeep = store.upkeep
    counts |= {table: counts.get(table, 0) + rows for table, rows in upkeep.row_counts().items()}
    names, loaded = upkeep.session_ids(), 0
    for name in names:
        try:
            if repair:
                upkeep.rebuild_text(name, searched_text)
            exercise(store, name, thorough=repair)
            # An imported event can hold any text, so only the exception's type is taken.
            texts = (event.text for event in store.events(name, ErrorEvent))
            errors.update(m[0] for text in texts if (m := re.match(r"internal \w{1,40}", text)))
            loaded += 1
        except Exception as error:
            problems.append(
                f"the session whose id starts with {name[:8]} does not load "
                f"({type(error).__name__}); restore a backup, or forget it"
            )
    if repair:
        upkeep.rebuild_indexes()
        upkeep.scrub()
        catch_up(store, names)
    if not upkeep.is_sound():
        problems.append(_advice("damaged", store.is_shared))
    elif not upkeep.index_is_sound():
        problems.append("the search index does not match the log; --repair rebuilds it")
    return loaded


ACTION = Action(
    "diagnose",
    "Check the store and the settings. The report is safe to paste.",
    run_diagnose,
    parameters=(
        Parameter("path", "A file to save the report in.", positional=True),
        FORCE,
        Parameter("save", "Also write the report as JSON, in the data folder.", bool, False),
        Parameter("repair", "Rebuild the search index and the ledgers from the log.", bool, False),
    ),
    on_session=False,
    opens_store=True,
)
