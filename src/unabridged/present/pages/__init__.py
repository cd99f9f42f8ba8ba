"""The panel's pages, a module for each, and what several of them show."""

from unabridged.core.text import counted
from unabridged.present.document import ACCENT, NOTICE, PageBlock, Paragraph, Span


def arrow(is_open: bool) -> Span:
    return Span("▾ " if is_open else "▸ ", ACCENT)


def waiting(commands: int) -> list[PageBlock]:
    text = f"Waiting for the next request: {counted(commands, 'command')} of yours."
    return [Paragraph(text, NOTICE)] if commands else []
