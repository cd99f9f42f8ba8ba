"""PowerShell and cmd, read as the POSIX commands that do the same to files and output."""

import posixpath
import re

from unabridged.dialects.shell_syntax import DEEPEST_NESTING, MOST_WORDS, Statement, Unreadable

_SIGNS = re.compile(
    r"""@(?<![$\w]@)["']\r?\n|\$env:\w|\$LASTEXITCODE|\[(?:System\.)?IO\.File\]::"""
    r"|[\n|;(=&] {0,4}(?:Get|Set|Add|Out|New|Remove|Move|Copy|Rename|Select|Write|Tee|Push)-"
    r"(?:Content|File|Item|ChildItem|Location|Object|String|Host|Output|Null)\b",
    re.IGNORECASE,
)
_QUOTED = r"""'(?:[^']++|'')*+'|"(?:[^"`]++|`.|"")*+\""""
_TOKEN = re.compile(
    r"(?P<gap>[ \t\r]++|`\r?\n|<#.*?(?:#>|\Z)|#[^\n]*+)"
    r"""|(?P<here>@(?P<quote>["'])[ \t\r]*+(?=\n).*?(?:\n(?P=quote)@|\Z))"""
    r"|(?P<merge>[\d*]?>&\d)|(?P<redirect>[\d*]?>>?|<)|(?P<separator>&&|\|\||[|;\n&])"
    r"|(?P<opening>[$@]?[({])|(?P<closing>[)}])|(?P<comma>,)"
    rf"""|(?P<word>(?:[^\s'"`|;&(){{}}<>,]++|`.|{_QUOTED})++)""",
    re.DOTALL,
)
_STRING = re.compile(_QUOTED, re.DOTALL)
_VARIABLE = re.compile(r"\$\w++(?!:)")
_ASSIGNMENT = re.compile(r"(\$[\w:]++)\+?=(.*)", re.DOTALL)
_FILE_METHOD = re.compile(r"\[(?:system\.)?io\.file\]::(write|append|read|delete)\w*")
_METHODS = {"write": "tee", "append": "tee", "read": "cat", "delete": "rm"}
_NAMES = {
    "cat": "get-content gc type cat",
    "tee": "set-content add-content clear-content out-file tee-object tee ac export-csv",
    "touch": "new-item ni",
    "rm": "remove-item ri rm del erase rd rmdir",
    "mv": "move-item mi mv move",
    "rename": "rename-item rni ren rename",
    "cp": "copy-item cpi cp copy",
    "cd": "set-location sl cd chdir push-location pushd pop-location",
    "echo": "write-output write-host echo",
    "grep": "select-string sls findstr where-object where out-null",
    "select": "select-object select",
}
_PROGRAMS = {name: program for program, names in _NAMES.items() for name in names.split()}
_PATH_OPTIONS = ("-path", "-literalpath", "-filepath")
_VALUE_OPTION = re.compile(
    r"-(?:(?:literal|file)?path|destination|(?:new)?name|value|encoding|(?:item)?type|totalcount"
    r"|tail|head|first|last|skip|erroraction|ea|filter|include|exclude|inputobject|width|variable)"
)
_CMD_SWITCH = re.compile(r"/-?[A-Za-z]")
_EXPRESSION = "$()"
"""Stands for a value that only the running shell knew."""
_LONGEST_VALUE = 1024


def is_powershell(text: str) -> bool:
    """By its look. A heredoc shows a POSIX shell, which may be writing a PowerShell script."""
    return bool(_SIGNS.search("\n" + text.partition("<<")[0]))


def parse(text: str) -> list[Statement]:
    return _Parser(text).statements(0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = self._tokens = 0
        self._values: dict[str, str] = {}

    def _token(self) -> tuple[str, str]:
        """The next token's kind and text; both are empty at the end."""
        while self._at < len(self._text):
            token = _TOKEN.match(self._text, self._at)
            self._tokens += 1
            if not token or self._tokens > 2 * MOST_WORDS:
                raise Unreadable
            self._at = token.end()
            if token.lastgroup != "gap":
                return token.lastgroup or "", token[0]
        return "", ""

    def statements(self, depth: int) -> list[Statement]:
        """To the end of the text, or of the bracket that is open."""
        if depth > DEEPEST_NESTING:
            raise Unreadable
        found: list[Statement] = []
        words: list[str] = []
        writes: list[str] = []
        start = end = self._at
        while True:
            kind, text = self._token()
            if kind in ("word", "here", "comma") or (text == "&" and not words):
                words.append(_EXPRESSION if kind == "here" else text)
                end = self._at
            elif kind == "redirect":
                target = self._value(self._token()[1])
                if text != "<":
                    writes.append("/dev/null" if target.lower() in ("nul", "$null") else target)
            elif kind == "opening":
                body = self.statements(depth + 1)
                if words and (method := _FILE_METHOD.search(words[-1].lower())):
                    path = body[0].words[1:2] if body and body[0].words[:1] == ["echo"] else []
                    body = [Statement([_METHODS[method[1]], *path])]
                # A block in braces may never run.
                found.append(Statement(keyword="if" if text.endswith("{") else "{", body=body))
                words.append(_EXPRESSION)
            elif kind != "merge":
                if words:
                    statement = self._statement(words, writes)
                    statement.source = self._text[start:end].strip()
                    statement.then = text if text in ("&&", "||", "|") else ""
                    found.append(statement)
                words, writes, start = [], [], self._at
                if kind != "separator":
                    if bool(kind) != bool(depth):
                        raise Unreadable
                    return found

    def _value(self, word: str) -> str:
        if not word.startswith("'"):
            word = _VARIABLE.sub(lambda name: self._values.get(name[0].lower(), name[0]), word, 4)
        return _STRING.sub(lambda string: string[0][1:-1], word)

    def _statement(self, words: list[str], writes: list[str]) -> Statement:
        if joined := _ASSIGNMENT.match(words[0]):
            words = [joined[1], "=", *filter(None, [joined[2]]), *words[1:]]
        if words[0].startswith("$") and words[1:2] in (["="], ["+="]):
            name, words = words[0].lower(), words[2:]
            is_literal = len(words) == 1 and words[0][0] in "'\""
            value = self._value(words[0]) if is_literal else name
            self._values[name] = value if len(value) <= _LONGEST_VALUE else name
            if is_literal or not words:
                return Statement()
            writes = [*writes, "/dev/null"]
        values = [self._value(word) for word in words]
        if words[0] in ("&", "call"):
            values = values[1:]
        elif words[0][0] in "'\"$[":
            return Statement(["echo", *values], writes=writes)
        return Statement(_as_posix(values) if values else [], writes=writes)


def _as_posix(words: list[str]) -> list[str]:
    program = _PROGRAMS.get(words[0].lower())
    if program in (None, "echo", "grep"):
        return [program or words[0], *words[1:]]
    options: dict[str, list[str]] = {}
    unnamed: list[list[str]] = []
    values: list[str] = []
    awaits_value = False
    for word in words[1:]:
        if word == ",":
            awaits_value = True
        elif word.startswith("-") or _CMD_SWITCH.fullmatch(word):
            values = options[word.lower()] = []
            awaits_value = bool(_VALUE_OPTION.fullmatch(word.lower()))
        else:
            if not awaits_value:
                unnamed.append(values := [])
            values.append(word.replace("\\", "/"))
            awaits_value = False
    if program == "select":
        if "-last" in options:
            return ["tail", "-n", *options["-last"]]
        return ["head", "-n", *options["-first"]] if "-first" in options else ["grep"]
    named = [options[option] for option in _PATH_OPTIONS if option in options]
    paths, *rest = [*named, *unnamed] or [[]]
    item_type = options.get("-itemtype") or options.get("-type") or ["file"]
    if "-whatif" in options or item_type[0].lower() != "file":
        return ["true"]
    if program in ("mv", "cp", "rename"):
        target = options.get("-destination") or options.get("-newname") or (rest[0] if rest else [])
        if not paths or not target:
            return ["true"]
        if program == "rename":
            return ["mv", paths[0], posixpath.join(posixpath.dirname(paths[0]), target[0])]
        return [program, *paths, target[0]]
    if program == "touch" and options.get("-name"):
        return [program, posixpath.join(*paths[:1], options["-name"][0])]
    if program == "rm":
        is_filtered = bool(options.keys() & {"-filter", "-include", "-exclude"})
        paths = [] if is_filtered else [*paths, *(path for more in rest for path in more)]
    return [program, *paths]
