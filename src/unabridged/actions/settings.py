"""config: each setting with where its value came from, and changing one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.proxies import settings_in_a_proxy
from unabridged.actions.results import Result
from unabridged.config import Layer, user_file
from unabridged.config.aliases import alias_named
from unabridged.config.errors import blaming
from unabridged.config.importing import IgnoredOption, import_options
from unabridged.config.layers import Tables, check_prompts, checked, read_config
from unabridged.config.listing import ListedSetting, list_settings
from unabridged.config.scope import storable
from unabridged.core.settings.table import FIXED_AT_START, TABLE, kind_of
from unabridged.store.files import whole_file

_AT_START = (
    "only Pi and OpenCode 1 stop compacting at once; for another host, run "
    "`unabridged config compaction off` and start it again"
)


@dataclass(frozen=True)
class Configured(Result):
    settings: list[ListedSetting]
    saved_in: str | None
    ignored: list[IgnoredOption]
    models: list[str]
    """Those that an import has written a table for."""


def run_config(caller: Caller, key: str | None = None, value: str | None = None) -> Configured:
    """With a session in `caller` it is about that session, else about the user's file."""
    from unabridged.config.writing import saved_names

    changes: Mapping[str, str | None] = {}
    imported, ignored = Layer("import", {}), list[IgnoredOption]()
    if key == "import":
        if not value:
            raise ActionError("name the file: config import opencode.json")
        imported, ignored = import_options(caller.folder / os.path.expanduser(value))  # noqa: PTH111
        if caller.session_id is not None:
            imported = imported.for_model(caller.session().last_turn.model)
        changes = imported.values
    elif key == "reset":
        # A mistyped name in the file stops every command, so it must be possible to clear one.
        written = saved_names() if caller.session_id is None else []
        if value:
            changes = dict.fromkeys([value] if value in written else _given_by(value))
        else:
            changes = dict.fromkeys([*TABLE, *written])
    elif key and value == "default":
        changes = dict.fromkeys(_given_by(key))
    elif key and value is not None:
        changes = checked({key if alias_named(key) else _setting(key): value}, caller.folder)
    names = changes if changes or key == "import" else _given_by(key) if key else TABLE
    saved_in = _save(caller, changes, imported.models) if changes else None
    rows = [row for row in settings_of(caller) if row.name in names]
    is_late = caller.session_id is not None and changes.get("compaction") == "off"
    return Configured(
        rows, saved_in, ignored, list(imported.models), warnings=(_AT_START,) if is_late else ()
    )


def _setting(typed: str) -> str:
    alias = alias_named(typed)
    name = alias.setting if alias and alias.setting else typed.replace("-", "_").lower()
    kind_of(name)
    return name


def _given_by(typed: str) -> list[str]:
    alias = alias_named(typed)
    return [_setting(typed), *(alias.also if alias else ())]


def _save(caller: Caller, changes: Mapping[str, str | None], models: Tables) -> str:
    given = [(name, value) for name, value in changes.items() if value is not None]
    check_prompts(given)
    if caller.session_id is None and caller.is_operator:
        raise ActionError("a user has no settings of their own; give --session ID, or no --user")
    if caller.session_id is None:
        _save_in_user_file(changes, caller.folder, models)
        return str(user_file())
    session = caller.session()
    if fixed := next((name for name, _ in given if name in FIXED_AT_START), None):
        raise ActionError(
            f"{fixed} is read at start; run `unabridged config {fixed} VALUE` and start again"
        )
    for name, value in changes.items():
        if value != session.settings.get(name):
            caller.store.set_setting(session.id, name, value)
    return f"session {session.id}"


def _save_in_user_file(changes: Mapping[str, str | None], folder: Path, models: Tables) -> None:
    from unabridged.config.writing import changed_user_file

    if (content := changed_user_file(changes, folder, models)) is None:
        return
    # A link into the user's dotfiles stays a link.
    path = user_file().resolve()
    with blaming(user_file()), whole_file(path) as draft:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode & 0o777)


def settings_of(caller: Caller) -> list[ListedSetting]:
    if caller.in_host:
        config, session = caller.scope.settings, caller.store.session(caller.session_id or "")
    else:
        session = None if caller.session_id is None else caller.session()
        if session and caller.is_local and (rows := settings_in_a_proxy(session.id)):
            return rows
        config = read_config({}, caller.folder)
    model = session.last_turn.model if session else ""
    layers = config.layers_for(model)
    if session and not caller.in_host:
        # With its proxy gone, we know the values that it used but not their sources.
        used = session.last_turn.settings.items() - storable(config.values(model)).items()
        layers.append(Layer("last request", dict(used)))
    layers.append(Layer("session", session.settings if session else {}))
    return list_settings(layers)


ACTIONS = (
    Action(
        "config",
        "Show the settings and their sources, or change one. Also: reset [KEY], import FILE.",
        run_config,
        parameters=(
            Parameter("key", "A setting, reset or import.", positional=True),
            Parameter("value", "Its new value, or default.", positional=True),
        ),
    ),
)
