"""A project's rules as Markdown: for an AGENTS.md, and for `import` to read back."""

import re
import time
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

from unabridged.actions.action import ActionError
from unabridged.actions.memory.rules import RuleList, checked, listed
from unabridged.core.model.rules import Rule
from unabridged.core.text import decoded
from unabridged.store import Store

TITLE = "## Project rules"
PREFACE = "The user's words, kept by unabridged. Later ones override earlier ones."
_OPENING = re.compile(rf"(?m)^{TITLE}\s+{re.escape(PREFACE)}")
_CODE_BLOCK = re.compile(r"(?ms)^(`{3,})[^`\n]*$.*?(?:^\1|\Z)")
_ENTRY = re.compile(r"[-*+] (\d{4}-\d\d-\d\d): (.*)", re.DOTALL)
_MOST_BYTES = 2**20
_MOMENT = 1e-6


@dataclass(frozen=True)
class RulesExport(RuleList):
    pass


def exported_in(file: Path) -> str | None:
    """The entries of the last list that `memory export` printed into the file, if any."""
    try:
        if not file.is_file() or file.stat().st_size > _MOST_BYTES:
            return None
        text = decoded(file.read_bytes())
    except (OSError, ValueError):
        return None
    # A list in a code block is only shown, as a tool's output is in a session's export.
    _, *lists = _OPENING.split(_CODE_BLOCK.sub("", re.sub(r"\r\n?", "\n", text)))
    return lists[-1].partition("\n#")[0] if lists else None


def read_rules(entries: str, project: str) -> list[Rule]:
    rules = []
    for entry in filter(None, re.split(r"\n(?=\S)", entries.strip())):
        try:
            if not (found := _ENTRY.fullmatch(entry)):
                raise ValueError("a rule is written as `- 2026-03-14: WORDS`")
            created = min(datetime.fromisoformat(found[1]).timestamp(), time.time())
            rules.append(Rule(project, checked(found[2].replace("\n  ", "\n")), created))
        except (ValueError, ActionError) as error:
            raise ActionError(f"cannot import {entry[:60]!r}: {error}") from None
    return rules


def add_rules(store: Store, rules: list[Rule], project: str) -> RuleList:
    before = 0.0
    for rule in rules:
        # Within a day the file's order holds, also for a reversal of a rule that is here.
        is_same_day = date.fromtimestamp(before) == date.fromtimestamp(rule.created)
        created = before + _MOMENT if is_same_day else rule.created
        before = store.rules.add(replace(rule, created=created)).created
    return listed(store, project)
