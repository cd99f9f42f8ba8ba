"""The headings under which a handover, or any model's summary, is written."""

import re

HEADINGS = ("Purpose", "Agreed", "Findings", "Rejected", "Where things are", "State", "Next")
LASTING = ("Agreed", "Findings", "Rejected", "Where things are")
"""What stands under these still holds once a later handover has been written."""

# Models write `## Findings`, `**Findings:**`, `Findings: text` and `State, Next`.
_NAME = "|".join(HEADINGS)
HEADING = re.compile(
    rf"^[#* ]{{0,8}}({_NAME})(?: steps?)?(?:(?:,| and| &| /|/) ?next(?: steps?)?)?"
    r"(?:\*{0,2}:\*{0,2}[ \t]*|\*{0,2}[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)


def sections(text: str) -> list[tuple[str, str]]:
    """Each heading with its text, in order. Text above the first has an empty heading."""
    pieces = HEADING.split(text)
    names = ["", *(name.capitalize() for name in pieces[1::2])]
    found = zip(names, map(str.strip, pieces[::2]), strict=True)
    return [(name, body) for name, body in found if body]
