"""import: exports and saved sessions, into the store."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.core.text import encodable

if TYPE_CHECKING:
    from unabridged.actions.admin.import_sources import Source
    from unabridged.actions.admin.importer import Importer


@dataclass(frozen=True)
class Imported(Result):
    session: str
    project: str | None
    messages: int
    added: int


@dataclass(frozen=True)
class LeftOut:
    file: str
    reason: str


@dataclass(frozen=True)
class ImportedMany(Result):
    sessions: list[Imported] = field(default_factory=list)
    added: int = 0
    forgotten: int = 0
    """How many sessions stayed out because `forget` or `gc` has removed them."""
    skipped: list[LeftOut] = field(default_factory=list)
    """Files that hold no session, or one of a project that is off."""
    failures: list[LeftOut] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.failures)


def run_import(caller: Caller, paths: Sequence[str], all: bool, session: str | None) -> Result:
    from unabridged.actions.admin.import_sources import sources_in
    from unabridged.actions.admin.importer import Importer
    from unabridged.actions.memory.markdown import add_rules, exported_in, read_rules
    from unabridged.actions.memory.rules import project_for
    from unabridged.transcripts import places

    if all == bool(paths):
        raise ActionError("give files or folders to import, or else --all")
    # A host's command runs in the proxy, which has another working folder, and through no shell.
    if caller.in_host:
        paths = [str(caller.folder / expanduser(each)) for each in paths or ()]  # noqa: PTH111
    # Only a file that the user names by itself can bring rules.
    if len(paths) == 1 and (entries := exported_in(Path(paths[0]))) is not None:
        project = project_for(replace(caller, session_id=session))
        rules = read_rules(entries, project)
        with closing(Importer(caller)) as importer:
            return add_rules(importer.store, rules, project)
    given = places.hosts_files() if all else map(Path, paths)
    sources = list(sources_in(given, are_named=not all))
    is_one_file = len(paths) == len(sources) == 1 and sources[0].is_named
    if (name := encodable((session or "").strip())) and not is_one_file:
        raise ActionError("--session names one session, so it goes with one file")
    titles = places.codex_titles() if all else {}
    with closing(Importer(caller, name, titles, from_hosts=all)) as importer:
        if is_one_file:
            return replace(_imported(importer, sources[0]), warnings=tuple(importer.warnings))
        result = _imported_many(caller, importer, sources)
    # Hosts keep much beside their sessions, and that is no news.
    skipped = [] if all else [each.reason for each in result.skipped]
    return replace(result, warnings=tuple(dict.fromkeys([*importer.warnings, *skipped])))


def _imported(importer: "Importer", source: "Source") -> Imported:
    name, added = importer.take(source)
    stored, messages = importer.store.session(name), importer.store.counts(name)["messages"]
    return Imported(name, stored.project if stored else None, messages, added)


def _imported_many(
    caller: Caller, importer: "Importer", sources: "Sequence[Source]"
) -> ImportedMany:
    from unabridged.actions.admin.importer import WasForgotten
    from unabridged.transcripts.model import NoSession, TranscriptError

    sessions: dict[str, Imported] = {}
    forgotten, skipped, failures = 0, list[LeftOut](), list[LeftOut]()
    for done, source in enumerate(sources):
        caller.show_progress(done, len(sources))
        try:
            new = _imported(importer, source)
        except WasForgotten:
            forgotten += 1
        except (TranscriptError, ActionError) as error:
            is_harmless = isinstance(error, NoSession) and not source.is_named
            (skipped if is_harmless else failures).append(LeftOut(str(source.file), str(error)))
        else:
            # Two files can hold the same session.
            earlier = sessions[new.session].added if new.session in sessions else 0
            sessions[new.session] = replace(new, added=earlier + new.added)
    added = sum(each.added for each in sessions.values())
    return ImportedMany(list(sessions.values()), added, forgotten, skipped, failures)


ACTION = Action(
    "import",
    "Store saved sessions and exports. PATHS are files, or folders to look through. "
    "A second import adds only what is new.",
    run_import,
    parameters=(
        Parameter("paths", "Files and folders.", tuple, positional=True),
        Parameter("all", "Find the sessions that your hosts have saved.", bool, False),
        Parameter("session", "The id to store one file under. Default: its own."),
    ),
    on_session=False,
    shell_only=True,
)
