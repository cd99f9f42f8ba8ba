"""Where a session stopped, in a few lines for another session to read."""

from unabridged.core.checkpoint import progress
from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Section, Sheet
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.phrases import is_short
from unabridged.core.ledger.quoting import clip
from unabridged.core.model.messages import TokenCounter
from unabridged.core.summaries.headings import sections
from unabridged.core.summaries.tree import Summary

_LENGTHS = (60, 200, 400)
"""In characters. Every line is offered short before any grows."""


def where_it_stopped(
    ledger: Ledger, handover: Summary | None, allowance: int, count: TokenCounter
) -> str:
    """The ledger need hold only the session's last requests and its last steps."""
    if not (latest := ledger.latest_request):
        return ""
    # The mark that will go before each line counts too.
    sheet = Sheet(allowance, lambda text: count(_marked(text)))
    manuscript = Manuscript(ledger, sheet)
    # Each with its address, its label and its text.
    lines = [(latest[0], f"Last request, m{latest[0]}", latest[1].text)]
    typed = [row for row in ledger.said if row[1].manner in ("typed", "plan")]
    if is_short(latest[1].text) and typed:
        number, fullest = max(typed, key=lambda row: len(row[1].text))
        if number < latest[0]:
            lines.append((number, f"An earlier request, m{number}", fullest.text))
    # A handover from before these steps tells of work that has been overtaken since.
    if handover and handover.last >= ledger.entries[0].number:
        label = f"by the agent's notes s{handover.number}, as of m{handover.last}"
        lines += [
            (handover.last, f"{heading}, {label}", body)
            for heading, body in sections(handover.written)
            if heading in ("State", "Next")
        ]
    if spoken := [row for row in ledger.steps if row[1].text]:
        number, step = spoken[-1]
        lines.append((number, f"The agent's last words, m{number}", step.text))
    for length in _LENGTHS:
        for index, (number, label, text) in enumerate(lines):
            sheet.put(Section.HEADER, (number, index), f"{label}: {clip(text, length)}")
        progress.write_failures(manuscript, current=True, share=0.25)
        progress.write_todos(manuscript, 0.25)
    return _marked(sheet.finish())


def _marked(text: str) -> str:
    return "\n".join(f"| {each}" for each in text.splitlines())
