"""A rule: words of the user's that hold for a whole project."""

from dataclasses import dataclass

MOST_CHARACTERS = 500


@dataclass(frozen=True)
class Rule:
    project: str
    """As `project_of` names it."""
    words: str
    """As the user typed them, with secrets masked. They can take several lines."""
    created: float
    session: str = ""
    """With `message`, where they were said. Empty if they were given to `remember`."""
    message: int = 0
    number: int = 0
    """Zero until it is stored. It rises across all projects, and is never used again."""

    @property
    def source(self) -> str:
        return f"{self.session}:m{self.message}" if self.session else ""
