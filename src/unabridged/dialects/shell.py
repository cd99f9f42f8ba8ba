"""Shell text as a list of simple commands, and what each does to files."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from unabridged.core.facts import Touched
from unabridged.core.ledger.files import is_absolute, resolve

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

UNKNOWN = "$"
"""Stands for a folder that only the running shell knew."""

_LONGEST_SCRIPT = 200_000
_DEEPEST_NESTING = 100
_SEQUENCES = ("program", "list", "pipeline", "subshell", "compound_statement", "negated_command")
_BRANCHES = ("if_statement", "else_clause", "for_statement", "while_statement", "do_group")
_NOT_LITERAL = re.compile(r"[$`*?{}\n<>|]|^-|^/dev/|^\.{0,2}$")
# Words that only launch the command after them.
_LAUNCHER = re.compile(
    r"(?:(?:env|time|sudo|nice|nohup|command|exec|npx|bunx|uvx|xvfb-run|g?timeout(?: -\S+)* \S+"
    r"|(?:uv|poetry|pipenv|pdm|hatch) run|(?:bundle|pnpm|npm|yarn|mise) exec"
    r"|(?:\S*/)?python[\d.]*(?: -[A-Zbsu]+)* -m)(?: -[^v ]\S*)* |\w+=\S* )*"
)
_SHELLS = ("bash", "sh", "zsh")
_READERS = ("cat", "head", "tail", "nl", "less", "bat")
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


@dataclass
class Command:
    words: list[str]
    folder: str
    source: str
    writes: list[str] = field(default_factory=list)
    then: str = ""
    """The operator after it: `&&`, `||`, `|` or `;`. Empty for the last command."""
    conditional: bool = False
    """Whether it sits in a branch that may not have run."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: "Node") -> str:
    kind = node.type
    if kind in ("concatenation", "command_name"):
        return "".join(map(_word, node.children))
    text = _source(node)
    return text[1:-1] if kind in ("string", "raw_string") else text.replace("\\", "")


class Script:
    """`folder` ends as the working folder that the script leaves behind."""

    def __init__(self, text: str, folder: str) -> None:
        self.commands: list[Command] = []
        self.folder = folder
        self._parse(text, 0, False)
        if self.commands and self.commands[-1].then == ";":
            self.commands[-1].then = ""

    def _parse(self, text: str, depth: int, conditional: bool) -> None:
        tree = _parser().parse(text[:_LONGEST_SCRIPT].encode(errors="replace"))
        self._walk(tree.root_node, depth, conditional)

    def _walk(self, node: "Node", depth: int, conditional: bool) -> None:
        kind = node.type
        if depth > _DEEPEST_NESTING:
            return
        if kind == "command":
            self._command(node, depth, conditional)
        elif kind in ("&&", "||", "|", "|&", "&") and self.commands:
            self.commands[-1].then = kind.replace("|&", "|")
        elif kind == "file_redirect":
            target = node.child_by_field_name("destination")
            writes = any(child.type in (">", ">>", "&>", "&>>", ">|") for child in node.children)
            if target and writes and self.commands:
                self.commands[-1].writes.append(_word(target))
        elif kind in (*_SEQUENCES, *_BRANCHES, "redirected_statement", "heredoc_redirect"):
            folder = self.folder
            for child in node.children:
                self._walk(child, depth + 1, conditional or kind in _BRANCHES)
            if kind == "subshell":
                self.folder = folder

    def _command(self, node: "Node", depth: int, conditional: bool) -> None:
        name = node.child_by_field_name("name")
        words = [_word(n) for n in (name, *node.children_by_field_name("argument")) if n]
        launcher = _LAUNCHER.match(" ".join(word.replace(" ", "_") for word in words[:12]))
        words = words[launcher[0].count(" ") if launcher else 0 :]
        command = Command(words, self.folder, _source(node))
        if command.program in _SHELLS and len(words) > 2 and words[1] in ("-c", "-lc"):
            self._parse(words[2], depth + 10, conditional)
            self.folder = command.folder
            return
        if self.commands:
            before = self.commands[-1]
            before.then = before.then or ";"
            conditional = conditional or before.then == "||"
        command.conditional = conditional
        if command.program in ("cd", "pushd", "popd"):
            self.folder = _place(self.folder, words[-1] if words[1:] else "") or UNKNOWN
        elif command.program == "git" and words[1:2] == ["-C"] and words[3:]:
            command.folder = _place(self.folder, words[2]) or UNKNOWN
            del words[1:3]
        self.commands.append(command)


def _place(folder: str, word: str) -> str:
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
        if any(re.match(r"--in-place|-[a-z0E]{0,3}i", flag) for flag in flags):
            touched += [Touched(path, "modified") for path in files]
        elif program == "sed":
            touched += [Touched(path, "read") for path in files]
    elif program in _READERS:
        touched += [Touched(path, "read") for path in operands]
    elif program in ("tee", "touch"):
        touched += [Touched(path, "modified") for path in operands]
    elif program in ("rm", "unlink", "git rm") and "--cached" not in flags:
        touched += [Touched(path, "deleted") for path in operands]
    elif program == "git restore" and "--staged" not in flags:
        touched += [Touched(path, "reverted") for path in operands]
    elif program == "git checkout" and "--" in words:
        touched += [Touched(path, "reverted") for path in words[words.index("--") + 1 :]]
    elif program in ("mv", "git mv", "cp", "install") and operands and "-t" not in flags:
        *sources, target = operands
        for source in sources:
            name = posixpath.basename(source.rstrip("/"))
            into = len(sources) > 1 or target.endswith(("/", "."))
            moved = _place(command.folder, source) if program.endswith("mv") else ""
            path = posixpath.join(target, name) if into else target
            touched.append(Touched(path, "modified", moved_from=moved))
    for fact in touched:
        if fact.path not in (".", "..") and (path := _place(command.folder, fact.path)):
            yield Touched(path, fact.action, moved_from=fact.moved_from)
