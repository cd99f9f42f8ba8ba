"""A rule: words of the user's that hold for a whole project."""

from dataclasses import dataclass

MOST_CHARACTERS, MOST_TOKENS = 500, 250


@dataclass(frozen=True)
class Rule:
    project: str
    """As `project_of` names it."""
    words: str
    """As the user typed them, with secrets masked. They can take several lines."""
    created: float
    session: str = ""
    """Where they were said. Empty if they came from a shell or an import."""
    message: int = 0
    """Zero if they were typed after `/ctx remember`."""
    number: int = 0
    """Zero until it is stored. It rises across all projects, and is never used again."""

    @property
    def source(self) -> str:
        return f"{self.session}:m{self.message}" if self.message else self.session
