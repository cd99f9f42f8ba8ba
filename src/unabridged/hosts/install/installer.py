"""What must change for the hosts to be installed, or no longer, and doing it."""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from unabridged.config.installation import (
    HOSTS,
    EditedFile,
    Entry,
    Installation,
    InstalledHost,
    installation_file,
    read_installation,
)
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.hosts.install import changes, entries, formats
from unabridged.hosts.install.changes import Change, blaming, content_of
from unabridged.hosts.launch import Host, Setup, host_named
from unabridged.service import Service, choose_port, set_up, take_down
from unabridged.service.units import add_unit, remove_unit, unit_for
from unabridged.wire.logins import BY_LOGIN


@dataclass
class Plan:
    service: Service
    record: Installation
    """As it will be afterwards."""
    starts_the_service: bool = False
    own: dict[Path, bytes | None] = field(default_factory=dict)
    """What each file of ours is to hold. None removes it."""
    edited: dict[Path, Change] = field(default_factory=dict)
    upstreams: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unused_services: set[Path] = field(default_factory=set)
    """The folders of those that no host will use afterwards."""
    is_dry_run: bool = False

    @property
    def own_changes(self) -> list[Change]:
        every = (Change(path, content_of(path), after) for path, after in self.own.items())
        return [each for each in every if each.before != each.after]

    @property
    def edits(self) -> list[Change]:
        return [each for each in self.edited.values() if each.before != each.after]

    def note_folders(self, files: Iterable[Path]) -> None:
        made = map(str, changes.missing_folders(files))
        self.record.folders = sorted({*self.record.folders, *made})

    def text(self, path: Path) -> str:
        """A file of the user's, as the plan leaves it so far."""
        return formats.text_of(self.edited[path].after if path in self.edited else content_of(path))

    def write(self, path: Path, text: str | None) -> None:
        before = self.edited[path].before if path in self.edited else content_of(path)
        self.edited[path] = Change(path, before, None if text is None else text.encode())


def hosts_found() -> list[str]:
    """An IDE's extension brings no command, but it does make the host's folder."""
    return [
        name for name in HOSTS if shutil.which(name) or host_named(name).folder(os.environ).is_dir()
    ]


def plan_install(names: Iterable[str], settings: Settings, *, is_dry_run: bool = False) -> Plan:
    """Hosts that are installed already are brought up to date, since the service may have moved."""
    plan = Plan(Service.here(), read_installation(), starts_the_service=True, is_dry_run=is_dry_run)
    choose_port(plan.service)
    earlier_services = {Path(each.service) for each in plan.record.hosts.values()}
    here = plan.service.folder.resolve()
    plan.unused_services = {each for each in earlier_services if each.resolve() != here}
    folders = {name: Path(each.folder) for name, each in plan.record.hosts.items()}
    folders |= {name: host_named(name).folder(os.environ).absolute() for name in names}
    for name, folder in folders.items():
        earlier = _remove(plan, name)
        plan.record.hosts[name] = _add(plan, name, folder, settings, earlier)
    _check(plan)
    return plan


def plan_uninstall(names: Iterable[str]) -> Plan:
    record = read_installation()
    services = (Service(Path(each.service)) for each in record.hosts.values())
    plan = Plan(next(services, Service.here()), record)
    if plan.service.is_set_up and not record.hosts:
        _record_again(plan)
    plan.removed = [name for name in names or [*record.hosts] if _remove(plan, name)]
    if not record.hosts:
        plan.unused_services = {plan.service.folder}
    _check(plan)
    return plan


def _record_again(plan: Plan) -> None:
    """Rebuilds a lost record while the service's folder still has the user's own URLs."""
    for name in HOSTS:
        folder = (host := host_named(name)).folder(os.environ).absolute()
        if any((folder / file).exists() for file in host.own_files(plan.service)):
            plan.record.hosts[name] = _add(plan, name, folder, Settings(), None)


def _check(plan: Plan) -> None:
    for change in (*plan.edits, *plan.own_changes):
        changes.check(change)


def _remove(plan: Plan, name: str) -> InstalledHost | None:
    if not (installed := plan.record.hosts.pop(name, None)):
        return None
    plan.own |= dict.fromkeys(map(Path, installed.files))
    for spelled, edited in installed.edited.items():
        with blaming(path := Path(spelled)):
            if (text := plan.text(path)) == edited.after:
                plan.write(path, edited.before)
            elif text:
                for entry in reversed(edited.entries):
                    text = entries.take_out(path, text, entry)
                    # The user may have moved our URL to another provider, or copied it.
                    if entry.replaced and str(entry.value).startswith((*installed.base_urls,)):
                        text = text.replace(entry.value, str(entry.replaced))
                is_empty = edited.before is None and not text.strip("{} \r\n")
                plan.write(path, None if is_empty else text)
    for file, entry in host_named(name).copies.items():
        with blaming(path := Path(installed.folder, file)):
            if str(entry.value) in (text := plan.text(path)):
                plan.write(path, entries.take_out(path, text, entry))
    return installed


def _add(
    plan: Plan, name: str, folder: Path, settings: Settings, earlier: InstalledHost | None
) -> InstalledHost:
    def read(path: Path) -> Json:
        with blaming(path):
            return formats.parse(path, plan.text(path))

    host = host_named(name)
    setup = Setup(shutil.which(name), folder, settings, plan.service, read, not plan.is_dry_run)
    host.set_up(setup)
    own = _own_files(host, folder, plan.service, skill=settings.skill)
    plan.own |= own
    plan.upstreams += setup.upstreams
    edited = {}
    for path, wanted in setup.entries.items():
        with blaming(path):
            old = earlier.edited.get(str(path)) if earlier else None
            edited[str(path)] = _edit(plan, path, wanted, old)
    service, files = str(plan.service.folder), [*map(str, own)]
    return InstalledHost(str(folder), service, files, edited, setup.base_urls, setup.bypass)


def _edit(plan: Plan, path: Path, wanted: list[Entry], old: EditedFile | None) -> EditedFile:
    on_disk = content_of(path)
    if old and old.entries == wanted:
        # Putting them in again could move them, or undo what the user has adjusted.
        data = formats.parse(path, text := formats.text_of(on_disk))
        if all(entries.place_of(data, entry) for entry in wanted):
            plan.write(path, text)
            return old
    exists = (plan.edited[path].after if path in plan.edited else on_disk) is not None
    text = found = plan.text(path)
    # If the record was lost, our entries are still in the file. They are taken out first.
    for entry in reversed(wanted):
        upstream = plan.service.upstream_of(str(entry.value))
        theirs = None if not upstream or upstream.startswith(BY_LOGIN) else upstream
        text = entries.take_out(path, text, replace(entry, replaced=theirs))
    if found and not text:
        exists = False
    before, added = text, []
    for entry in wanted:
        text, entry = entries.add(path, text, entry)
        added.append(entry)
    plan.write(path, text)
    return EditedFile(before if exists else None, text, added)


def _own_files(host: Host, folder: Path, service: Service, *, skill: bool) -> dict[Path, bytes]:
    """Copies, so that the host still starts when the package has moved or is gone."""
    return {
        folder / name: content
        for name, content in host.own_files(service).items()
        if skill or not name.endswith("SKILL.md")
    }


def carry_out(plan: Plan) -> Path | None:
    """The service's unit, if it was given one."""
    service, unit = plan.service, None
    if plan.starts_the_service:
        wanted = unit_for(service)
        plan.note_folders([installation_file(), *([wanted.path] if wanted else [])])
    with ExitStack() as undo:
        if plan.starts_the_service:
            if not service.folder.exists():
                undo.callback(take_down, service)
            set_up(service)
            for upstream in plan.upstreams:
                service.route(upstream)
        _write(plan)
        undo.pop_all()
    if plan.starts_the_service:
        unit = add_unit(service)
    for folder in plan.unused_services:
        remove_unit(unused := Service(folder))
        take_down(unused)
    changes.remove_empty(map(Path, plan.record.folders))
    return unit


def _write(plan: Plan) -> None:
    """The record is first to come and last to go, so that `uninstall` can follow a power cut."""
    file, to_files = installation_file(), [*plan.own_changes, *plan.edits]
    plan.note_folders(each.path for each in to_files)
    record = Change(file, content_of(file), plan.record.as_bytes() if plan.record.hosts else None)
    ordered = [record, *to_files] if plan.starts_the_service else [*to_files, record]
    changes.apply([each for each in ordered if each.before != each.after])


def refresh_own_files(service: Service) -> None:
    """After an upgrade, the hosts get its plugins. One that the user has removed stays removed."""
    plan = Plan(service, read_installation())
    for name, installed in plan.record.hosts.items():
        if installed.has_its_files and installed.service == str(service.folder):
            skill = any(file.endswith("SKILL.md") for file in installed.files)
            own = _own_files(host_named(name), Path(installed.folder), service, skill=skill)
            plan.own |= dict.fromkeys(map(Path, installed.files)) | own
            plan.record.hosts[name] = replace(installed, files=[*map(str, own)])
    if plan.own_changes:
        _write(plan)
