"""What remember and memory say."""

from unabridged.actions.memory.markdown import PREFACE, TITLE, RulesExport
from unabridged.actions.memory.rules import Dropped, Remembered, RuleFacts, RuleList, RuleLists
from unabridged.actions.memory.suggestions import Suggestions
from unabridged.core.text import counted
from unabridged.present import draws
from unabridged.present.document import Document

NO_RULES = "No rules yet. `unabridged remember TEXT` keeps one."
_QUOTES_SHOWN = 4


def _indented(words: str) -> str:
    return words.replace("\n", "\n  ")


def label(rule: RuleFacts) -> str:
    source = f"said in {rule.source}" if rule.source else "given by a command"
    gone = ", a session that is not stored" if rule.source_is_gone else ""
    return f"Rule {rule.number}, {rule.date[:10]}, {source}{gone}"


def crowding(left_out: int) -> list[str]:
    text = (
        f"Too many to send: the model is not shown the oldest {left_out}. Drop some to make room."
    )
    return [text] if left_out else []


@draws
def _remembered(result: Remembered) -> Document:
    rule = result.rule
    return [
        f"Kept as rule {rule.number} of {result.project}:\n  {_indented(rule.words)}",
        "Tell the user so, and that the gateway's operator can drop it."
        if result.on_gateway
        else f"To drop it: unabridged memory drop {rule.number}",
        *crowding(result.left_out),
    ]


@draws
def _dropped(result: Dropped) -> Document:
    rule = result.rule
    return [f"Dropped rule {rule.number} of {result.project}:\n  {_indented(rule.words)}"]


@draws
def _list(result: RuleList) -> Document:
    rules = [f"{label(each)}\n  {_indented(each.words)}" for each in result.rules]
    return [f"Project {result.project}", *(rules or [NO_RULES]), *crowding(result.left_out)]


@draws
def _lists(result: RuleLists) -> Document:
    return [block for each in result.projects for block in _list(each)] or ["No rules."]


@draws
def _export(result: RulesExport) -> Document:
    """The blank line sets it apart from a file that it is appended to."""
    entries = (f"- {each.date[:10]}: {_indented(each.words)}" for each in result.rules)
    return [f"\n{TITLE}\n\n{PREFACE}\n", *entries]


@draws
def _suggestions(result: Suggestions) -> Document:
    searched = f"{counted(result.sessions, 'session')} of {result.project}"
    lines = [f"From {searched}:" if result.suggestions else f"Nothing to suggest from {searched}."]
    for each in result.suggestions:
        handover = "; a handover quoted it as a standing rule" if each.in_handover else ""
        lines += [
            f"\n{_indented(each.quotes[0].words)}",
            f"  Said in {counted(each.sessions, 'session')}{handover}:",
            *(
                f'    {quote.date[:10]} {quote.source} "{" ".join(quote.words.split())}"'
                for quote in each.quotes[:_QUOTES_SHOWN]
            ),
            f"  To keep it: unabridged remember {each.id}",
        ]
    return lines
