"""Shell text as a list of simple commands, each with the folder that it runs in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from unabridged.core.ledger.files import is_absolute, resolve
from unabridged.dialects import powershell
from unabridged.dialects.shell_syntax import Statement, Unreadable, parse

UNKNOWN = "$"
"""Stands for a folder that only the running shell knew."""

_MOST_COMMANDS = 1000
_MOST_INNER_SHELLS = 4
_NOT_LITERAL = re.compile(r"[$`*?{}\n<>|]|^-|^/dev/|^\.{0,2}$")
# Words that only launch the command after them.
_LAUNCHER = re.compile(
    r"(?:(?:env|time|sudo|nice|nohup|command|exec|npx|bunx|uvx|xvfb-run|g?timeout(?: -\S+)* \S+"
    r"|(?:uv|poetry|pipenv|pdm|hatch) run|(?:bundle|pnpm|npm|yarn|mise) exec"
    r"|(?:\S*/)?py(?:thon[\d.]*)?(?: -[A-Zbsu\d.]+)* -m)(?: -[^v ]\S*)* |\w+=\S* )*"
)
_SHELLS = ("bash", "sh", "zsh")
_WINDOWS_SHELLS = ("powershell", "pwsh", "cmd")
_WINDOWS_PROGRAM = re.compile(r"\.(?:exe|cmd|bat)$", re.IGNORECASE)
_GIT_OPTIONS = ("-C", "-c")
READERS = ("cat", "head", "tail", "nl", "less", "bat")
SEARCHES = ("grep", "egrep", "rg", "diff", "test", "[", "[[", "which")
"""Their status 1 is an answer, not a failure."""
HARMLESS = ("", "cd", "pushd", "popd", "mkdir", "echo", "printf", "export", "chmod", "set", "true")
"""They seldom fail, and print nothing of their own."""


@dataclass(eq=False)
class Command:
    words: list[str]
    folder: str
    source: str
    writes: list[str] = field(default_factory=list)
    then: str = ""
    """The operator after it: `&&`, `||`, `|` or `;`. Empty for the last command."""
    conditional: bool = False
    """Whether it sits in a branch that may not have run."""
    in_piped_group: bool = False

    @property
    def program(self) -> str:
        """Empty for a bare assignment or redirect."""
        return self.words[0].rpartition("/")[2] if self.words else ""


class Script:
    """`folder` ends as the working folder that the script leaves behind.

    A script that cannot be read whole has no commands: its exit status may be an unread part's.
    """

    def __init__(self, text: str, folder: str, is_powershell: bool = False) -> None:
        self.commands: list[Command] = []
        self.folder = folder
        try:
            self._walk(powershell.parse(text) if is_powershell else parse(text), 0, False)
        except Unreadable:
            self.commands, self.folder = [], folder

    def _walk(self, statements: list[Statement], shells: int, in_branch: bool) -> None:
        after_or = False
        for statement in statements:
            folder, known = self.folder, len(self.commands)
            conditional = in_branch or after_or
            if statement.keyword:
                is_group = statement.keyword in ("(", "{")
                self._walk(statement.body, shells, conditional or not is_group)
            else:
                self._command(statement, shells, conditional)
            if statement.keyword == "(":
                self.folder = folder
            if len(self.commands) > known:
                last = self.commands[-1]
                last.writes += statement.writes
                last.then = statement.then or last.then
                if statement.then in ("|", "&"):
                    # What follows such a group runs even if the group stopped halfway.
                    for inner in self.commands[known:-1]:
                        inner.then, inner.in_piped_group = inner.then.replace("&&", ";"), True
            after_or = statement.then == "||" or (after_or and statement.then == "|")

    def _command(self, statement: Statement, shells: int, conditional: bool) -> None:
        words = statement.words
        if words:
            words = [_WINDOWS_PROGRAM.sub("", words[0]).replace("\\", "/"), *words[1:]]
        launcher = _LAUNCHER.match(" ".join(word.replace(" ", "_") for word in words[:12]))
        words = words[launcher[0].count(" ") if launcher else 0 :]
        command = Command(words, self.folder, statement.source, conditional=conditional)
        if len(self.commands) == _MOST_COMMANDS or shells > _MOST_INNER_SHELLS:
            raise Unreadable
        if (inner := _inner_script(command)) is not None:
            self._walk(inner, shells + 1, conditional)
            self.folder = command.folder
            return
        if self.commands:
            self.commands[-1].then = self.commands[-1].then or ";"
        if command.program in ("cd", "pushd", "popd"):
            self.folder = place(self.folder, words[-1] if words[1:] else "") or UNKNOWN
        elif command.program == "git":
            verb = 1
            while verb + 1 < len(words) and words[verb].startswith("-"):
                if words[verb] == "-C":
                    command.folder = place(command.folder, words[verb + 1]) or UNKNOWN
                verb += 2 if words[verb] in _GIT_OPTIONS else 1
            del words[1:verb]
        self.commands.append(command)


def _inner_script(command: Command) -> list[Statement] | None:
    """The statements that a command hands to another shell."""
    words = command.words
    if command.program in _SHELLS and len(words) > 2 and words[1] in ("-c", "-lc"):
        return parse(words[2])
    if command.program.lower() in _WINDOWS_SHELLS:
        for index, word in enumerate(words, 1):
            if word.lower() in ("-command", "-c", "/c", "//c"):
                return powershell.parse(" ".join(words[index:]))
    return None


def pipelines(commands: list[Command]) -> list[list[Command]]:
    found: list[list[Command]] = []
    for command in commands:
        if found and found[-1][-1].then == "|":
            found[-1].append(command)
        else:
            found.append([command])
    return found


def succeeded(
    commands: list[Command], status: int | None, ran: Iterable[Command] = ()
) -> set[Command]:
    """The commands that surely ended with status 0, given the script's status and some that ran."""
    pipefail = any(
        c.program == "set" and "pipefail" in c.words and "+o" not in c.words for c in commands
    )
    started, found = set(ran), set[Command]()
    next_ran = status == 0
    for pipeline in reversed(pipelines(commands)):
        last = pipeline[-1]
        is_sure = next_ran and last.then in ("", "&&") and not last.conditional
        if is_sure:
            found.update(pipeline if pipefail else [last])
        next_ran = is_sure or (not last.conditional and not started.isdisjoint(pipeline))
    return found


def place(folder: str, word: str) -> str:
    """The path that a word names, or nothing if only the shell could say."""
    if word not in (".", "..") and _NOT_LITERAL.search(word):
        return ""
    return resolve(folder, word) if folder != UNKNOWN or is_absolute(word) else ""
