"""A project's rules as Markdown: for an AGENTS.md, and for `import` to read back."""

import re
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from unabridged.actions.action import ActionError
from unabridged.actions.memory.rules import RuleList, checked, listed
from unabridged.config import data_folder
from unabridged.core.model.rules import Rule
from unabridged.core.text import decoded
from unabridged.store import open_store

TITLE = "## Project rules"
PREFACE = "The user's words, kept by unabridged. Later ones override earlier ones."
_ENTRY = re.compile(r"- (\d{4}-\d\d-\d\d): (.*)", re.DOTALL)
_MOST_BYTES = 2**20


@dataclass(frozen=True)
class RulesExport(RuleList):
    pass


def exported_in(file: Path) -> str | None:
    """The entries, if the file is what `memory export` printed."""
    try:
        if not file.is_file() or file.stat().st_size > _MOST_BYTES:
            return None
        text = decoded(file.read_bytes()).replace("\r\n", "\n")
    except (OSError, ValueError):
        return None
    opening = f"{TITLE}\n\n{PREFACE}"
    return text.removeprefix(opening) if text.startswith(opening) else None


def import_rules(entries: str, project: str) -> RuleList:
    """Nothing is stored unless every entry is sound."""
    rules = []
    for entry in filter(None, re.split(r"\n(?=\S)", entries.strip())):
        try:
            if not (found := _ENTRY.fullmatch(entry)):
                raise ValueError("a rule is written as `- 2026-03-14: WORDS`")
            created = min(datetime.fromisoformat(found[1]).timestamp(), time.time())
            rules.append(Rule(project, checked(found[2].replace("\n  ", "\n")), created))
        except (ValueError, ActionError) as error:
            raise ActionError(f"cannot import {entry[:60]!r}: {error}") from None
    with closing(open_store(data_folder())) as store:
        for rule in rules:
            store.rules.add(rule)
        return listed(store, project)
