"""Saying which source of settings is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unabridged.core.settings.table import SettingError


@contextmanager
def blaming(place: Path | str) -> Iterator[None]:
    """Whatever goes wrong with a source of settings becomes one line that names it."""
    try:
        yield
    except UnicodeEncodeError as error:
        hint = "" if error.encoding == "utf-8" else "; set LC_ALL to a UTF-8 locale"
        problem = f"{error.object[error.start : error.end]!a} cannot be written in {error.encoding}"
        raise SettingError(f"{place}: {problem}{hint}") from None
    except UnicodeError:
        raise SettingError(f"{place}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SettingError(f"{place}: {error.strerror}") from None
    except SettingError as error:
        raise SettingError(f"{place}: {error}" if place else str(error)) from None
