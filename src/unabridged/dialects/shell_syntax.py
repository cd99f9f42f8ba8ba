"""As much of the shell's grammar as the ledger needs, read in one pass that never goes back.

Nothing is expanded: a variable or a substitution stays in its word as it was written.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

DEEPEST_NESTING = 40
MOST_WORDS = 10_000

_WORD_END = r"(?=[ \t\r\n;&|()<>]|\Z)"
_GAP = re.compile(r"(?:[ \t\r]++|\\\r?\n)*+(?:#[^\n]*+)?")
_SEPARATOR = re.compile(r"&&|\|[|&]?|;;?&?|&(?!>)|\n")
_KEYWORD = re.compile(
    r"\(\(?|\)|time(?= +(?:[({]|for |while ))|(?:if|then|elif|else|fi|for|select|while|until|do"
    rf"|done|case|esac|function|!|\{{|\}}|\[\[){_WORD_END}"
)
_CLOSERS = {"(": ")", "{": "}", "if": "fi", "case": "esac"} | dict.fromkeys(
    ("for", "select", "while", "until"), "done"
)
_JOINING_KEYWORDS = ("then", "elif", "else", "do", "!", "time")
_REDIRECT = re.compile(r"\d{0,4}(<<<|<<-?|&>>?|>[>|&]|<[>&]|[<>](?!\())")
_WRITING = (">", ">>", "&>", "&>>", ">|")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+\+?=")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*+\)")
_TEST_OPERATORS = re.compile(r"[\s&|()<>]*+")
_LINE = re.compile(r"(\t*+)([^\n]*+)\n?")

_EXPANSION = r"(?P<opening>\$\(\(?|\$\{)|(?P<verbatim>`(?:[^`\\]++|\\.)*+`|\$\$?)"
_QUOTING = (
    r"""'(?P<literal>[^']*+)'|(?P<quote>")|\\\r?\n|\\(?P<escaped>.|\Z)"""
    r"|(?P<c_string>\$'(?:[^'\\]++|\\.)*+')"
)
# The pieces of a word, of a double-quoted string, and of what stands between brackets.
_IN_WORD = re.compile(
    rf"""(?P<plain>[^ \t\r\n;&|()<>'"`$\\]++)|{_QUOTING}|{_EXPANSION}"""
    r"|(?P<list>[<>]\(|(?<=[=?*+@!])\()",
    re.DOTALL,
)
_IN_STRING = re.compile(
    rf"""\\\n|\\(?P<escaped>["`$\\])|(?P<plain>[^"`$\\]++|\\)|{_EXPANSION}""", re.DOTALL
)
_IN_BRACKETS = re.compile(rf"""(?P<plain>[^(){{}}'"`$\\]++)|{_QUOTING}|{_EXPANSION}""", re.DOTALL)


class Unreadable(Exception):
    """The text is no whole shell script, or is past a limit."""


@dataclass
class Statement:
    """A simple command, or with `keyword` a compound one.

    Of a test or a `case`, only the opening word is kept.
    """

    words: list[str] = field(default_factory=list)
    source: str = ""
    keyword: str = ""
    body: list["Statement"] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    then: str = ""
    """`&&`, `||`, `|` or `&`, if one follows."""


def parse(text: str) -> list[Statement]:
    return _Parser(text).statements("")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = self._depth = self._words = 0
        self._heredocs: list[tuple[str, bool]] = []
        """The heredocs that start on the next line: each one's end marker, and if tabs may lead."""

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _next(self) -> str:
        """The next character that is no blank and no comment."""
        self._take(_GAP)
        return self._text[self._at : self._at + 1]

    def _count_word(self) -> None:
        self._words += 1
        if self._words > MOST_WORDS:
            raise Unreadable

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise Unreadable
        yield
        self._depth -= 1

    def statements(self, closer: str) -> list[Statement]:
        """Up to and including `closer`, or to the end of the text if that is empty."""
        found: list[Statement] = []
        is_function_body = is_negated = False
        while self._next():
            if separator := self._take(_SEPARATOR):
                if separator[0] == "\n":
                    self._skip_heredocs()
                elif found and separator[0][0] != ";":
                    found[-1].then = separator[0].replace("|&", "|")
                continue
            keyword = match[0] if (match := self._take(_KEYWORD)) else ""
            if keyword and keyword == closer:
                return found
            is_negated = is_negated or keyword == "!"
            # In a `case`, a lone parenthesis ends each pattern.
            if keyword in _JOINING_KEYWORDS or (keyword, closer) == (")", "esac"):
                continue
            statement = self._compound(keyword) if keyword else self._simple()
            if self._take(_EMPTY_PARENTHESES) or keyword == "function":
                is_function_body = True
            elif is_function_body:
                is_function_body = False
            elif self._text.startswith("(", self._at):
                raise Unreadable
            else:
                found.append(Statement(keyword="!", body=[statement]) if is_negated else statement)
                is_negated = False
        if closer:
            raise Unreadable
        return found

    def _simple(self) -> Statement:
        statement, start = Statement(), self._at
        end = start
        while self._redirects(statement):
            assigns = not statement.words and _ASSIGNMENT.match(self._text, self._at)
            if (word := self._word()) is None:
                break
            if not assigns:
                statement.words.append(word)
            end = self._at
        if self._at == start:
            raise Unreadable
        statement.source = self._text[start:end]
        return statement

    def _compound(self, keyword: str) -> Statement:
        self._count_word()
        statement = Statement([keyword], keyword)
        if keyword == "((":
            self._skip_brackets("(", ")", 2)
        elif keyword == "function":
            self._needed_word()
        elif keyword == "[[":
            while self._take(_TEST_OPERATORS) and self._needed_word() != "]]":
                pass
        elif keyword in _CLOSERS:
            with self._nested():
                body = self.statements(_CLOSERS[keyword])
            if keyword != "case":
                # What stands before a loop's `do` reads like a command, but only lists its values.
                body = body[1:] if keyword in ("for", "select") else body
                statement = Statement(keyword=keyword, body=body)
        else:
            raise Unreadable
        self._redirects(statement)
        return statement

    def _redirects(self, statement: Statement) -> bool:
        """Read any that stand here. Returns whether text is left."""
        while self._next() and (redirect := self._take(_REDIRECT)):
            operator, target = redirect[1], self._needed_word()
            if operator in _WRITING:
                statement.writes.append(target)
            elif operator in ("<<", "<<-"):
                self._heredocs.append((target, operator == "<<-"))
        return self._at < len(self._text)

    def _skip_heredocs(self) -> None:
        for last_line, may_indent in self._heredocs:
            substitution_end = f"{last_line})"
            while self._at < len(self._text) and (line := self._take(_LINE)):
                if line[1] and not may_indent:
                    continue
                if line[2].removesuffix("\r") == last_line:
                    break
                if self._depth and line[2].startswith(substitution_end):
                    self._at = line.start(2) + len(last_line)
                    break
        self._heredocs.clear()

    def _needed_word(self) -> str:
        self._next()
        if (word := self._word()) is None:
            raise Unreadable
        return word

    def _word(self) -> str | None:
        start = self._at
        word = self._pieces(_IN_WORD)
        if self._at == start:
            return None
        self._count_word()
        return word

    def _pieces(self, pattern: re.Pattern[str]) -> str:
        """As far as the pattern goes on matching: the text, less its quoting."""
        pieces = []
        while piece := self._take(pattern):
            if piece.lastgroup == "quote":
                pieces.append(self._string())
            elif piece.lastgroup in ("opening", "list"):
                self._skip_expansion(piece[0])
                pieces.append(self._text[piece.start() : self._at])
            elif piece.lastgroup:
                pieces.append(piece[piece.lastgroup])
        return "".join(pieces)

    def _string(self) -> str:
        text = self._pieces(_IN_STRING)
        if not self._text.startswith('"', self._at):
            raise Unreadable
        self._at += 1
        return text

    def _skip_expansion(self, opening: str) -> None:
        with self._nested():
            if opening == "${":
                self._skip_brackets("", "}", 1)
            elif opening == "$((":
                self._skip_brackets("(", ")", 2)
            else:
                # A heredoc that is already waiting starts after the whole line, not in here.
                waiting, self._heredocs = self._heredocs, []
                self.statements(")")
                self._heredocs = waiting

    def _skip_brackets(self, opener: str, closer: str, unclosed: int) -> None:
        while unclosed:
            self._pieces(_IN_BRACKETS)
            bracket = self._text[self._at : self._at + 1]
            if bracket not in ("(", ")", "{", "}"):
                raise Unreadable
            self._at += 1
            if bracket == opener:
                unclosed += 1
            elif bracket == closer:
                unclosed -= 1
