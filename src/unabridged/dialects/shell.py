"""Shell text as a list of simple commands, and what each does to files."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from unabridged.core.ledger.facts import Noted, Touched
from unabridged.core.ledger.files import is_absolute, resolve
from unabridged.core.ledger.names import SOURCE_EXTENSIONS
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
_IN_PLACE = re.compile(r"--in-place|-[a-z0E]{0,3}i")
_SHELLS = ("bash", "sh", "zsh")
_WINDOWS_SHELLS = ("powershell", "pwsh", "cmd")
_WINDOWS_PROGRAM = re.compile(r"\.(?:exe|cmd|bat)$", re.IGNORECASE)
_GIT_OPTIONS = ("-C", "-c")
READERS = ("cat", "head", "tail", "nl", "less", "bat")
SEARCHES = ("grep", "egrep", "rg", "diff", "test", "[", "[[", "which")
"""Their status 1 is an answer, not a failure."""
HARMLESS = ("", "cd", "pushd", "popd", "mkdir", "echo", "printf", "export", "chmod", "set", "true")
"""They seldom fail, and print nothing of their own."""
_FILE_PROGRAMS = (
    *READERS,
    "sed",
    "perl",
    "tee",
    "touch",
    "rm",
    "unlink",
    "mv",
    "cp",
    "install",
    "git",
)
_COMPLAINT = re.compile(
    r"^(?:[\w/]{1,20}: |fatal: |error: ).*(?:No such|cannot|can't|denied|Read-only|not permitted"
    r"|did not match|Is a directory|is a directory|bad source|unterminated|no such).*"
    # These say nothing under their own name unless they fail, whatever the language.
    r"|^(?:rm|mv|cp|cd|sed|cat|tee|touch|[A-Z][a-z]{1,9}-(?:Content|Item|File|Location)) ?: .*",
    re.MULTILINE,
)
_VALUE_OPTIONS = {
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "nl": ("-w", "-s", "-v"),
    "sed": ("-e", "-f", "--expression"),
    "perl": ("-e", "-pe", "-E"),
    "install": ("-m", "-o", "-g"),
    "touch": ("-t", "-d", "-r"),
    "git restore": ("-s", "--source"),
}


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


def _operands(program: str, words: list[str]) -> list[str]:
    options = _VALUE_OPTIONS.get(program, ())
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word and word[0] != "-" and before not in options
    ]


def edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "perl") and any(map(_IN_PLACE.match, command.words[1:]))


def file_effects(command: Command) -> Iterator[Touched]:
    """What a command does to the files that it names literally, if it succeeds."""
    program, words = command.program, command.words[1:]
    if program == "git" and words:
        program, words = f"git {words[0]}", words[1:]
    operands = _operands(program, words)
    flags = [word for word in words if word.startswith("-")]
    touched = [Touched(path, "modified") for path in command.writes]
    if program in ("sed", "perl"):
        scripted = any(flag in _VALUE_OPTIONS[program] for flag in flags)
        files = operands if scripted else operands[1:]
        if edits_in_place(command):
            touched += [Touched(path, "modified") for path in files]
        elif program == "sed":
            touched += [Touched(path, "read") for path in files]
    elif program in READERS:
        touched += [Touched(path, "read") for path in operands]
    elif program in ("tee", "touch"):
        touched += [Touched(path, "modified") for path in operands]
    elif program in ("rm", "unlink", "git rm") and "--cached" not in flags:
        touched += [Touched(path, "deleted") for path in operands]
    elif program == "git restore" and "--staged" not in flags:
        touched += [Touched(path, "reverted") for path in operands]
    elif program == "git checkout" and "--" in words:
        touched += [Touched(path, "reverted") for path in words[words.index("--") + 1 :]]
    elif program == "git checkout" and not flags:
        # Without `--`, only its ending tells a file from a branch.
        sources = (
            path for path in operands if posixpath.splitext(path)[1][1:] in SOURCE_EXTENSIONS
        )
        touched += [Touched(path, "reverted") for path in sources]
    elif program in ("mv", "git mv", "cp", "install") and operands and "-t" not in flags:
        *origins, target = operands
        for source in origins if place(command.folder, target) else ():
            name = posixpath.basename(source.rstrip("/"))
            into = len(origins) > 1 or target.endswith(("/", "."))
            moved = place(command.folder, source) if program.endswith("mv") else ""
            path = posixpath.join(target, name) if into else target
            touched.append(Touched(path, "modified", moved_from=moved))
    for fact in touched:
        if fact.path not in (".", "..") and (path := place(command.folder, fact.path)):
            yield Touched(path, fact.action, moved_from=fact.moved_from)


def script_effects(
    commands: list[Command], output: str, status: int | None, check_failed: bool
) -> Iterator[Touched | Noted]:
    """What the commands that seem to have run and succeeded did to files."""
    if not any(c.writes or c.program in _FILE_PROGRAMS for c in commands):
        return
    complaints = "\n".join(_COMPLAINT.findall(f"{output[:1000]}\n{output[1000:][-1000:]}"))
    failed = bool(status or complaints or check_failed)
    sure = succeeded(commands, status)
    for command in commands:
        effects = [] if command.conditional else list(file_effects(command))
        blamed = bool(complaints) and _is_named(command, effects, complaints)
        if not blamed and not (status and command is commands[-1] and not check_failed):
            yield from effects
            if not effects and edits_in_place(command):
                yield Noted("tree changed")  # A pattern or a variable names the files.
        # If this command may have failed, those after its `&&` may never have run.
        is_safe = command.program in HARMLESS or (effects and command.program in _FILE_PROGRAMS)
        may_have_failed = blamed or (failed and not is_safe) or command.program in SEARCHES
        if may_have_failed and command.then == "&&" and command not in sure:
            break


def _is_named(command: Command, effects: list[Touched], complaints: str) -> bool:
    names = filter(None, (command.program, command.source.partition(" ")[0]))
    files = (effect.path.rpartition("/")[2] for effect in effects)
    marks = (*(name + colon for name in names for colon in (": ", " : ")), *files)
    return any(mark in complaints for mark in marks)
