"""File names and compound identifiers: finding them, and judging which will be wanted again."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain

from unabridged.core.ledger.facts import Named, Source

_SOURCE_FILES = (
    "c h cs cc cpp cxx hh hpp clj cljs dart ex exs erl go hs java js jsx mjs cjs jl kt kts lua ml "
    "mli pl pm php py pyi ipynb rb rs scala sh bash zsh ps1 swift ts tsx mts cts vue svelte zig"
)
SOURCE_EXTENSIONS = frozenset(_SOURCE_FILES.split())
_OTHER_FILES = (
    "md mdx rst txt tex json jsonc jsonl yaml yml toml ini cfg conf xml csv tsv lock mod html css "
    "scss sql proto graphql tf nix gradle cmake csproj sln plist png jpg svg pdf erb"
)
EXTENSIONS = {*SOURCE_EXTENSIONS, *_OTHER_FILES.split()}
_LONGEST_NAME = 80
_MOST_METHODS = 100
_SCANNED_CHARACTERS = 100_000

_SEPARATORS = bytes(
    code if code > 127 or chr(code).isalnum() or chr(code) in "_.-" else 32 for code in range(256)
)
# Beyond ASCII: dashes, quotes, arrows and rules, such as the one after a line's number.
_SYMBOLS = re.compile(r"[«»\u2000-\u2bff\u3000-\u3003]+")
_ESCAPE = re.compile(r"\\(?:[\\nrtbf]|u[0-9a-fA-F]{4})")
# Outside JSON, a backslash before a file's name, or in a path from a drive, is part of a path.
_ESCAPE_OUTSIDE_PATH = re.compile(
    r"\\(?:\\|[nrt](?![a-z_][\w-]{0,80}+(?:\.[a-z]{1,5}\b(?!\()|\\[^nrt\"]))|u[0-9a-fA-F]{4})"
)
_DRIVE_PATH = re.compile(r":\\(?<=\b[A-Za-z]:\\)[^\s\"]*+")
_JSON = re.compile(r'\s{0,9}[\[{\s]{1,20}"')
_WORD = re.compile(r"\w+")
_COMPOUND = r"[^\W_]_+[^\W_]|[a-z][a-z0-9][A-Z]|[A-Z][a-z][A-Z]|[A-Z]{2}[a-z]{2}"
# Five digits make a word an id or a key.
_NAME = re.compile(
    rf"(?=\D.{{3,{_LONGEST_NAME - 1}}}+\Z)(?=[^A-Z_]*+[A-Z_])(?!(?:\D*+\d){{5}}).*?(?:{_COMPOUND})"
)
_METHOD = re.compile(r"\.(\w{4,80})\(")
_MODIFIERS = (
    r"(?:export|default|pub|pub\(crate\)|public|private|protected|internal|static|abstract|final"
    r"|async|data|sealed|open|override|local) "
)
# After a line number, if any: a keyword and a name, or modifiers, perhaps a type, and a method.
# The look ahead turns most lines away at once.
_DECLARATION = re.compile(
    rf"\n[ \t\d:→|+]{{0,24}}+(?=[a-z]{{2,9}}+[ (][\w(])((?:(?:{_MODIFIERS}){{0,4}}"
    r"(?:def|defp|defmodule|class|func(?: \([^)\n]{1,80}\))?|fn|fun|function|interface|type|struct"
    r"|enum|trait|module|object|record|protocol|export const) (?:self\.)?([A-Za-z_]\w{2,79})"
    r"(?= ?(?:[(<\[{:=\n]|struct|interface|extends|implements|do\b))"
    rf"|(?:{_MODIFIERS}){{1,4}}(?:[\w<>\[\]]{{1,60}} )?([A-Za-z_]\w{{2,79}})\()[^\n]{{0,200}})"
)

# How strongly a mention predicts that the name is needed again, and the steps until that halves.
WEIGHTS: dict[Source, float] = {"call": 1.0, "prose": 0.7, "user": 1.0, "output": 0.25}
HALF_WEIGHT_STEPS = 12
OPEN_FILE_FACTOR = 2
FILE_FACTOR = 2.5
WANTED_FACTOR = 8


@lru_cache(maxsize=1 << 14)
def names_of_token(token: bytes) -> tuple[str, ...]:
    if token.isdigit() or (token.isalpha() and token[1:].islower() and token.isascii()):
        return ()
    word = token.decode(errors="ignore").strip("-").rstrip(".")
    if len(word) > 2 * _LONGEST_NAME:
        return ()
    if len(pieces := _SYMBOLS.split(word)) > 1:
        return tuple(name for piece in pieces for name in names_of_token(piece.encode()))
    if word.isidentifier():  # Most are, and need no splitting.
        return (word,) if _NAME.match(word) else ()
    stem, _, extension = word.rpartition(".")
    if extension in EXTENSIONS and len(stem) > 1 and stem.strip("."):
        return (word,)
    return tuple(filter(_NAME.match, _WORD.findall(word)))


def _without_escapes(text: str) -> str:
    """The letter of an escape is no part of the name that follows it."""
    if "\\" not in text:
        return text
    if _JSON.match(text):
        return _ESCAPE.sub(" ", text)
    text = _DRIVE_PATH.sub(lambda path: path[0].replace("\\", "/"), text)
    return _ESCAPE_OUTSIDE_PATH.sub(" ", text)


def names_in(text: str) -> tuple[str, ...]:
    """Each name once, in order. Splitting bytes is several times faster than a pattern."""
    text = _without_escapes(text[:_SCANNED_CHARACTERS])
    tokens = text.encode(errors="ignore").translate(_SEPARATORS).split()
    short = (each for each in dict.fromkeys(tokens) if len(each) <= 10 * _LONGEST_NAME)
    return tuple(dict.fromkeys(chain.from_iterable(map(names_of_token, short))))


def methods_in(code: str) -> frozenset[str]:
    """The names that code only ever calls after a dot, as it does a library's."""
    code = code[:_SCANNED_CHARACTERS]
    calls = Counter(_METHOD.findall(code)).most_common(_MOST_METHODS)
    return frozenset(
        name for name, count in calls if _NAME.match(name) and code.count(name) == count
    )


def projects_own(mentions: Iterable[Named], declared: Collection[str]) -> set[str]:
    """Files, the names in them, and names that the agent's other calls have used more than once.

    That leaves out a library's methods, the keys of some reply and the words of prose.
    """
    own: set[str] = set()
    uses: Counter[str] = Counter()
    for mention in mentions:
        own.update(name for name in mention.names if "." in name or name in declared)
        if mention.paths:
            own.update(name for name in mention.names if name not in mention.methods)
        elif mention.source == "call":
            uses.update(mention.names)
    return own | {name for name, count in uses.items() if count > 1}


def declared_in(path: str, code: str) -> tuple[tuple[str, str], ...]:
    """Each name that code declares, with the line that does."""
    if path.rpartition(".")[2] not in SOURCE_EXTENSIONS:
        return ()
    found = _DECLARATION.findall(f"\n{code[:_SCANNED_CHARACTERS]}\n")
    return tuple((name or method, line.rstrip(" {:\r")) for line, name, method in found)


def rank(
    mentions: Iterable[tuple[int, Named]], open_files: Collection[str], wanted: Collection[str]
) -> list[str]:
    """Best first. Each mention comes with its age in steps."""
    scores: dict[str, float] = {}
    for age, mention in mentions:
        weight = WEIGHTS[mention.source] * HALF_WEIGHT_STEPS / (HALF_WEIGHT_STEPS + age)
        if any(path in open_files for path in mention.paths):
            weight *= OPEN_FILE_FACTOR
        # One name among hundreds in a listing says less than one among a few.
        weight /= (1 + len(mention.names) / 20) ** 0.5
        for name in mention.names:
            scores[name] = scores.get(name, 0) + weight
    for name in scores:
        if "." in name:
            scores[name] *= FILE_FACTOR
    for name in wanted:
        if name in scores:
            scores[name] = (scores[name] + 1) * WANTED_FACTOR
    # A long name takes the room of several short ones.
    return sorted(scores, key=lambda name: -scores[name] / (len(name) + 8))
