"""What one message says, in terms that no host is part of. Dialects make these for the ledger."""

from dataclasses import dataclass
from typing import Literal

Manner = Literal["typed", "mid-turn", "refusal", "answer", "plan", "setting"]
FileAction = Literal["read", "modified", "deleted", "reverted"]
CheckKind = Literal["test", "build", "lint"]
NoticeKind = Literal["mode", "rule file", "task", "plan"]
Source = Literal["call", "prose", "user", "output"]


@dataclass(frozen=True, slots=True)
class Said:
    """Words that a human typed or chose, verbatim."""

    text: str
    manner: Manner = "typed"
    question: str = ""
    """For an answer, what the agent's question tool asked."""


@dataclass(frozen=True, slots=True)
class Step:
    """An assistant message."""

    text: str
    calls: tuple[str, ...] = ()
    """A short label for each call, such as `edit src/app.py`."""


@dataclass(frozen=True, slots=True)
class Touched:
    path: str
    action: FileAction
    declared: tuple[tuple[str, str], ...] = ()
    """Each name with the line that declares it."""
    removed: tuple[str, ...] = ()
    """Names whose declarations this edit took out."""
    moved_from: str = ""
    worktree: str = ""
    """The checkout in which it happened, unless that is the root."""


@dataclass(frozen=True, slots=True)
class Check:
    """A build, test or lint command, reduced to what decides which code it checks."""

    command: str
    kind: CheckKind
    tool: str
    folder: str = ""
    targets: frozenset[str] = frozenset()
    filters: frozenset[str] = frozenset()
    """Options that leave some of the targets out."""
    modes: frozenset[str] = frozenset()
    """Options that bring in code which a plain run skips."""
    selection: str = ""
    """The arguments that pick tests or files to run, as they were written."""
    is_task: bool = False
    """Whether it is a project's own task, such as `make test`, which may run any other check."""
    includes: frozenset[str] = frozenset()
    """Other tools whose work it also does, as `cargo test` does that of `cargo check`."""


@dataclass(frozen=True, slots=True)
class Checked:
    """A verdict. A failure with several checks means that at least one of them failed."""

    checks: tuple[Check, ...]
    passed: bool
    tests: tuple[str, ...] = ()
    """The tests that the output names as failing, or for a pass as passing."""
    detail: str = ""
    files: tuple[str, ...] = ()
    tally: str = ""
    """The runner's own count of what failed, if that is more than one."""

    @property
    def command(self) -> str:
        return " && ".join(check.command for check in self.checks)

    @property
    def subject(self) -> str:
        """The tools that the verdict is about."""
        return (" and " if self.passed else " or ").join(dict.fromkeys(c.tool for c in self.checks))


@dataclass(frozen=True, slots=True)
class Ran:
    """Checks that ran, with no evidence of how they ended."""

    checks: tuple[Check, ...]


@dataclass(frozen=True, slots=True)
class Todo:
    text: str
    status: str = "pending"
    id: str = ""
    priority: str = ""


@dataclass(frozen=True, slots=True)
class Todos:
    items: tuple[Todo, ...]
    whole: bool = True
    """False for a change to some items, whose empty fields stay as they were."""


@dataclass(frozen=True, slots=True)
class Noted:
    """Something that one line of text describes."""

    kind: Literal[
        "root",
        "branch",
        "skill",
        "plan",
        "commit",
        "amend",
        "reset",
        "push",
        "pull request",
        "tree changed",
        "tree restored",
        "refused",
        "interrupted",
        "failed call",
        "unverified",
        "observation",
        "host summary",
    ]
    text: str = ""


@dataclass(frozen=True, slots=True)
class Notice:
    """State that the host announces once. The next of the same kind and name replaces it."""

    kind: NoticeKind
    name: str
    text: str = ""
    ended: bool = False
    doubted: bool = False
    """Whether it came in a result where the tool could have printed it."""


@dataclass(frozen=True, slots=True)
class Named:
    names: tuple[str, ...]
    source: Source
    paths: tuple[str, ...] = ()
    """The files whose content showed these names."""
    methods: frozenset[str] = frozenset()
    """Those that are only ever called after a dot there, as a library's are."""


Fact = Said | Step | Touched | Checked | Ran | Todos | Noted | Notice | Named
