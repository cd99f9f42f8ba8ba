"""What an action is: one row of the table."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from unabridged.actions.results import Result
from unabridged.core.errors import PlainError
from unabridged.core.settings.table import TABLE

R = TypeVar("R", bound=Result, covariant=True)


def _settings_on(topic: str) -> tuple[str, ...]:
    return tuple(name for name, entry in TABLE.items() if entry.metadata["topic"] == topic)


MODEL_SETTINGS = (*_settings_on("Summaries"), "verbose")
CHECKPOINT_SETTINGS = (*_settings_on("The view"), *MODEL_SETTINGS)


class ActionError(PlainError):
    """An action cannot be done. The message says why, in one line."""


class Parameter(NamedTuple):
    name: str
    meaning: str
    type: type = str
    default: Any = None
    positional: bool = False
    required: bool = False
    choices: tuple[str, ...] = ()
    for_model: bool = True
    fields: tuple[str, ...] = ()
    """Of the objects in a list. Each holds text."""
    verbatim: bool = False
    """After `/ctx` it takes the rest of the line as typed, with any quotation marks."""


class Action(NamedTuple, Generic[R]):
    name: str
    meaning: str
    run: Callable[..., R]
    """Takes a `Caller` and the parameters by name."""
    parameters: tuple[Parameter, ...] = ()
    on_session: bool = True
    is_tool: bool = False
    read_only: bool = False
    settings: tuple[str, ...] = ()
    """Those that it takes as flags."""
    reads_transcripts: bool = False
    in_cli: bool = True
    """False for what only `/ctx` offers."""
    shell_only: bool = False
    model_only: bool = False
    """A tool that is no command."""
    opens_store: bool = False
    """It must work on a store that is missing, damaged or of another format, so it opens that by
    itself. The command line gives it an empty one."""
    creates_store: bool = False
    """It has something to keep even before the first session."""
    covers_users: bool = False
    """Without `--user` or `--session`, it acts on every user's data."""
    takes_presenter: bool = False
    """`run` is also given a `presenter`."""
