"""Keeping a rule, and what is said of one."""

from dataclasses import dataclass, replace

from unabridged.actions.action import ActionError, Caller
from unabridged.actions.results import Result
from unabridged.config.projects import project_of
from unabridged.core.model.rules import MOST_CHARACTERS, Rule
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import encodable
from unabridged.recall.dates import local_time


@dataclass(frozen=True)
class RuleFacts:
    number: int
    words: str
    date: str
    source: str | None


@dataclass(frozen=True)
class Remembered(Result):
    project: str
    rule: RuleFacts


def project_for(caller: Caller) -> str:
    session = caller.store.session(caller.session_id or "")
    return encodable(project_of(session.project if session else caller.scope.project))


def keep(caller: Caller, rule: Rule) -> Remembered:
    words = encodable(rule.words).strip()
    if not any(map(str.isalnum, words)):
        raise ActionError("a rule needs words, as in: remember Open every PR as a draft")
    if len(words) > MOST_CHARACTERS:
        raise ActionError(
            f"a rule takes at most {MOST_CHARACTERS} characters, and this has {len(words):,}"
        )
    kept = caller.store.rules.add(replace(rule, words=mask_secrets(words)))
    facts = RuleFacts(kept.number, kept.words, local_time(kept.created), kept.source or None)
    return Remembered(kept.project, facts)
