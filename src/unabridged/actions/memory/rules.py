"""Keeping, listing and dropping a project's rules."""

from dataclasses import dataclass, field, replace

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.results import OMIT_NONE, Result
from unabridged.core.model.rules import MOST_CHARACTERS, MOST_TOKENS, Rule
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import encodable, preview, printable
from unabridged.recall.dates import local_time
from unabridged.recall.reach import projects_of
from unabridged.store import Store
from unabridged.store.records import Proposal


@dataclass(frozen=True)
class RuleFacts:
    number: int
    words: str
    date: str
    source: str | None
    source_is_gone: bool


@dataclass(frozen=True)
class RuleList(Result):
    project: str
    rules: list[RuleFacts]
    left_out: int
    """How many of the oldest are not sent to the model, for lack of room."""


@dataclass(frozen=True)
class RuleLists(Result):
    projects: list[RuleList]


@dataclass(frozen=True)
class Remembered(Result):
    project: str
    rule: RuleFacts
    left_out: int
    on_gateway: bool | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class Dropped(Result):
    project: str
    rule: RuleFacts


def project_for(caller: Caller) -> str:
    """That of its session, and else of its folder. A host's session may not be stored yet."""
    session_id = caller.session_id or ""
    if session_id and (not caller.in_host or caller.store.version(session_id)):
        sessions = caller.store.sessions(bare=caller.scope.is_remote)
        return encodable(projects_of(sessions, caller.scope)[caller.session().id])
    if caller.is_operator:
        raise ActionError("with --user, say which project: give --session ID, one of its sessions")
    return encodable(caller.scope.project_of(caller.scope.project))


def facts_of(store: Store, rule: Rule) -> RuleFacts:
    is_gone = bool(rule.session) and not store.version(rule.session)
    return RuleFacts(
        rule.number, rule.words, local_time(rule.created), rule.source or None, is_gone
    )


def listed(store: Store, project: str) -> RuleList:
    rules = store.rules.of(project)
    return RuleList(project, [facts_of(store, each) for each in rules], _left_out(rules))


def _left_out(rules: list[Rule]) -> int:
    from unabridged.engine.plan.rules import fitting

    return len(rules) - fitting([(each, local_time(each.created)[:10]) for each in rules])


def checked(words: str) -> str:
    """As they are stored, shown and exported. They will cross sessions, so secrets are masked."""
    from unabridged.engine.tokenizer import count_tokens

    words = mask_secrets(printable(words.strip()))
    if len(words) > MOST_CHARACTERS or count_tokens(words) > MOST_TOKENS:
        raise ActionError(
            f"a rule takes at most {MOST_CHARACTERS} characters and {MOST_TOKENS} tokens, and "
            f"this is too long, at {len(words):,} characters; keep only what matters"
        )
    if not any(map(str.isalpha, words)):
        raise ActionError("a rule needs words, such as: Open every PR as a draft.")
    return words


def keep(store: Store, rule: Rule) -> Remembered:
    kept = store.rules.add(replace(rule, words=checked(rule.words)))
    return Remembered(kept.project, facts_of(store, kept), _left_out(store.rules.of(kept.project)))


def keep_quoted(caller: Caller, address: str, passage: str) -> Remembered:
    """For `annotate`. The user hears of what the model keeps at the turn that follows its call."""
    from unabridged.actions.memory.quoting import pointed_at

    log = caller.log()
    if not caller.scope.project:
        raise ActionError("this session has no project; X-Unabridged-Project names one")
    message, words = pointed_at(caller, log, address, passage.strip())
    rule = Rule(project_for(caller), words, message.created, log.session.id, message.number)
    result = keep(caller.store, rule)
    if caller.is_remote_host:
        return replace(result, on_gateway=True)
    if caller.is_model:
        shown = preview(result.rule.words, 2 * MOST_CHARACTERS)
        text = (
            f'The agent kept your words as a rule for this project: "{shown}" '
            f"To drop it: unabridged memory drop {result.rule.number}"
        )
        caller.store.propose(log.session.id, Proposal("tell", text, author="model"))
    return result


def drop(store: Store, projects: list[str], number: str) -> Dropped:
    rules = (rule for project in projects for rule in store.rules.of(project))
    if not (rule := next((each for each in rules if str(each.number) == number), None)):
        owner = projects[0] if len(projects) == 1 else "this user"
        problem = f"{owner} has no rule {number!r}" if number else "drop needs a rule's number"
        raise ActionError(f"{problem}; `memory list` shows the numbers")
    store.rules.drop(rule.project, rule.number)
    return Dropped(rule.project, facts_of(store, rule))
