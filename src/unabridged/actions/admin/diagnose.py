"""diagnose. The report holds no stored text, path, URL or whole session id."""

import json
import platform
import re
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

from unabridged.actions.action import Action, Parameter
from unabridged.actions.admin.files import dated_file, write_lines
from unabridged.config import data_folder, load_config
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import TABLE, SettingError
from unabridged.store import Store, StoreError, maintenance
from unabridged.store.database import BACKUPS, FILE_NAME, Database
from unabridged.store.migrations import MIGRATIONS

_RESTORE = f"stop the proxies, move {FILE_NAME}* aside, and put a backup in its place"
_ADVICE = {
    "SQLITE_BUSY": "the store is locked by another process; end that one, or try again",
    "SQLITE_NOTADB": f"the store is damaged, or is not a database; {_RESTORE}",
    "SQLITE_CORRUPT": f"the store is damaged; try --repair, or else {_RESTORE}",
    "SQLITE_FULL": "the disk is full",
    "SQLITE_READONLY": "the store cannot be written; check its owner and mode, and its folder's",
    "SQLITE_CANTOPEN": "the store cannot be opened; check its owner and mode, and its folder's",
}


def diagnose(folder: Path, *, save: bool, repair: bool) -> Json:
    """It opens the store by itself, since the store may be one that cannot be opened."""
    from importlib.metadata import version

    path = data_folder() / FILE_NAME
    report: Json = {
        "release": version("unabridged"),
        "python": platform.python_version(),
        "sqlite": maintenance.SQLITE_VERSION,
        "system": f"{platform.system()} {platform.machine()}",
        "settings": {},
        "store": {},
        "errors": {},
        "repaired": [],
        "problems": [],
    }
    try:
        report["settings"] = {
            name: "(set)" if is_private(name, value) else value
            for name, value in load_config({}, folder).values().items()
        }
    except SettingError:
        report["problems"].append("a setting is bad; `unabridged config` names it")
    try:
        if path.exists():
            _examine_file(path, report, repair)
    except (StoreError, OSError) as error:
        code = error.code if isinstance(error, StoreError) else type(error).__name__
        known = (advice for name, advice in _ADVICE.items() if code.startswith(name))
        report["problems"].append(f"{next(known, 'the store cannot be used')} ({code})")
    if save:
        target = dated_file("diagnostics", "diagnose", ".json")
        write_lines(target, [json.dumps(report, indent=2)])
        report["saved"] = str(target)
    return report


def is_private(name: str, value: str) -> bool:
    """Whether a setting names a URL, a path or a model to pay for, or has requests saved."""
    facts = TABLE[name].metadata
    plain = ("none", "off", *(facts["kind"].words if facts["kind"].is_path else ()))
    return bool(facts["private"] or facts["kind"].is_path) and value not in plain


def _examine_file(path: Path, report: Json, repair: bool) -> None:
    facts, problems = report["store"], report["problems"]
    facts["bytes"] = sum(file.stat().st_size for file in path.parent.glob(f"{FILE_NAME}*"))
    facts["free_bytes"] = shutil.disk_usage(path).free
    facts["backups"] = len(list(path.with_name(BACKUPS).glob("*.db")))
    if path.stat().st_mode & 0o077 and path.parent.stat().st_mode & 0o011:
        problems.append(f"other users can read the store; give {FILE_NAME} the mode 0600")
    with closing(Database(path.parent, migrate=False)) as database:
        facts["format"] = database.format
    if facts["format"] > len(MIGRATIONS):
        problems.append(f"this release reads up to format {len(MIGRATIONS)}; upgrade unabridged")
    elif facts["format"] < len(MIGRATIONS):
        problems.append("the store has an older format; `unabridged migrate --apply` renews it")
    else:
        with closing(Store(path.parent)) as store:
            _examine(store, report, repair)


def _examine(store: Store, report: Json, repair: bool) -> None:
    from unabridged.actions.admin.soundness import exercise, searched_text

    database, problems = store.database, report["problems"]
    report["store"] |= maintenance.row_counts(database)
    with database.transaction():
        names = maintenance.session_ids(database)
    errors: Counter[str] = Counter()
    loaded = 0
    for name in names:
        try:
            if repair:
                maintenance.rebuild_text(database, name, searched_text)
            exercise(store, name, thorough=repair)
            # An imported event can hold any text, so only the exception's type is taken.
            texts = (event.detail["text"] for event in store.events(name, ["error"]))
            errors.update(m[0] for text in texts if (m := re.match(r"internal \w{1,40}", text)))
            loaded += 1
        except Exception as error:
            problems.append(
                f"the session whose id starts with {name[:8]} does not load "
                f"({type(error).__name__}); restore a backup, or forget it"
            )
    report["errors"] = dict(errors.most_common(5))
    if repair:
        maintenance.rebuild_indexes(database)
        maintenance.scrub(database)
        report["repaired"] = ["the search index", f"the ledgers of {loaded:,} sessions"]
    if not maintenance.is_sound(database):
        problems.append(_ADVICE["SQLITE_CORRUPT"])
    elif not maintenance.index_is_sound(database):
        problems.append("the search index does not match the log; --repair rebuilds it")


def render(report: Json) -> str:
    def listed(values: Json) -> str:
        return ", ".join(f"{name} {value}" for name, value in values.items())

    store = {
        name.replace("_bytes", "").replace("bytes", "size"): (
            f"{value / 1e6:,.1f} MB" if name.endswith("bytes") else f"{value:,}"
        )
        for name, value in report["store"].items()
    }
    rows = [
        ("Release", "{release}; Python {python}, SQLite {sqlite}, {system}".format_map(report)),
        ("Settings", listed(report["settings"]) or "the defaults"),
        ("Store", listed(store) or "none yet; the first request through a proxy makes it"),
        *(("Error", f"{count} times: {text}") for text, count in report["errors"].items()),
        *(("Rebuilt", text) for text in report["repaired"]),
        *(("Problem", text) for text in report["problems"] or ["none found"]),
        *([("Saved", report["saved"])] if "saved" in report else []),
    ]
    return "\n".join(f"{label:<8} {text}" for label, text in rows)


ACTION = Action(
    "diagnose",
    "Check the store and the settings. The report is safe to paste.",
    lambda caller, save, repair: diagnose(caller.folder, save=save, repair=repair),
    render,
    (
        Parameter("save", "Also write the report as JSON, in the data folder.", bool, False),
        Parameter("repair", "Rebuild the search index and the ledgers from the log.", bool, False),
    ),
    on_session=False,
)
