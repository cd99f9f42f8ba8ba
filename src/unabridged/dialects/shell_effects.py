"""What a script's commands did to files."""

import posixpath
import re
from collections.abc import Iterator

from unabridged.core.ledger.facts import Noted, Touched
from unabridged.core.ledger.names import SOURCE_EXTENSIONS
from unabridged.dialects.shell import HARMLESS, READERS, SEARCHES, Command, place, succeeded

_IN_PLACE = re.compile(r"--in-place|-[a-z0E]{0,3}i")
_WRITERS = ("sed", "perl", "tee", "touch", "rm", "unlink", "mv", "cp", "install", "git")
_FILE_PROGRAMS = (*READERS, *_WRITERS)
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


def _operands(program: str, words: list[str]) -> list[str]:
    options = _VALUE_OPTIONS.get(program, ())
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word and word[0] != "-" and before not in options
    ]


def edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "perl") and any(map(_IN_PLACE.match, command.words[1:]))


def _effects(command: Command) -> Iterator[Touched]:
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
        sources = (p for p in operands if posixpath.splitext(p)[1][1:] in SOURCE_EXTENSIONS)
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
        effects = [] if command.conditional else list(_effects(command))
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
