"""Paths, commands, quotations, commits and addresses that the source does not hold."""

import re
from collections.abc import Iterator

from unabridged.core.ledger.names import EXTENSIONS
from unabridged.core.ledger.phrases import folded
from unabridged.core.summaries.headings import HEADING
from unabridged.core.summaries.verification.evidence import Evidence
from unabridged.core.summaries.verification.summary_parts import ENCLOSED, SummaryPart
from unabridged.core.summaries.verification.wording import stems, words

# The ledger leaves these out, since it reads code, where `console.log` and `self.key` are no files.
_DOUBTFUL_EXTENSIONS = {"env", "log", "key", "db", "zip", "gz", "pem", "htm"}
_EXTENSION = rf"\.(?:{'|'.join(sorted(EXTENSIONS | _DOUBTFUL_EXTENSIONS))})"
_TOKEN = re.compile(r"(?:[\w./\\@+~*$…-]|\{[\w.,-]*\}|<[\w-]+>)+")
_FILE = re.compile(rf"\w{_EXTENSION}$|^\.env\b")
_FILES = re.compile(rf"(\w{_EXTENSION})/(?=[\w-]+\.)")
_FOLDER = re.compile(r"(?:~|\.\.?)/\.?\w|/[\w.-]+/\w|(?:src|lib|pkg|cmd|packages)/\w|[\w./-]+\w/$")
_LIBRARY = re.compile(r"[A-Z]\w*\.js|node\.js")
_PATTERN = re.compile(r"[*{<$…~]|^\.*$")

_WITH_VERBS = (
    "git gh npm pnpm yarn bun cargo docker kubectl helm terraform pip pip3 uv poetry go make mise "
    "just brew apt apt-get aws gcloud systemctl dotnet mvn gradle alembic rails deno npx sudo"
)
_OTHERS = (
    "python python3 node pytest ruff mypy tsc eslint jest vitest tox rm mv cp cd ls cat mkdir "
    "chmod chown curl wget ssh scp rsync tar sed grep rg find bash sh kill psql mysql sqlite3 dd "
    "echo"
)
_PROGRAM = "|".join(f"{_WITH_VERBS} {_OTHERS}".split())
_COMMAND = re.compile(
    rf"(?:\w+=\S+ )*(?:(?:{_PROGRAM}|\./\S+) [^=(]|[a-z][\w-]* (?:\w+ )*--?[a-z])"
)
_RAN = r"\b(?:[Rr]an|[Rr]e-?r[au]n|[Rr]un(?:s|ning)?|[Ee]xecut(?:e|ed|ing)):? "
_BARE_COMMAND = re.compile(
    rf"(?<![\w./-])(?P<flagged>(?:{_PROGRAM})(?: (?!with|and|the|to)[a-z]+){{0,2}}"
    r"(?: --?[a-z][\w-]*)+"
    r"|(?:git|[pn]+pm|yarn|pip|cargo|docker|kubectl|terraform) (?:push|reset|clean|rebase|install"
    r"|publish|apply|destroy|delete|run [\w:-]+)\b)"
    rf"|(?:{_RAN}|^\$ )(?P<run>(?:{'|'.join(_WITH_VERBS.split())})(?: run)?"
    r"(?: (?!(?:and|to|on|in|for|with|again|commands?|tests|checks)\b)[a-z][\w:-]*)?)\b"
)
_SHELLS = ("sh", "bash", "shell", "zsh", "console")
_ARGUMENT = re.compile(r"(?<![\w-])--?\w+|\w+")
_LONGEST_COMMAND = 600
_GAP = re.compile(r"\.\.\.|…|\[[^\[\]]{0,80}\]|<[^<>]{1,40}>|\{[^{}]{0,40}\}")
# What, before or after a name, shows that it is only a plan or is known not to exist.
_PLAN_BEFORE = re.compile(
    r"\b(?:will|would|could|should|can|may|if|next|to ?do|planned|proposed|considered|suggested"
    r"|(?:i|we) (?:plan|intend|propose)|going to"
    r"|offered|optional|follow-up|instead of|rather than|needs?|to (?:be|create|add|write|run))\b"
    r"|'ll|(?:\b(?:not|no|never|missing)|n't)(?:\W+\w+){0,2}\W*$"
    r"|^\W*(?:then |also )?(?:add|create|write|run|re-?run|move|rename|put)\b"
)
_PLAN_AFTER = re.compile(
    r"\W*(?:\w+ ){0,2}?(?:will|would|yet|missing|planned|to be"
    r"|(?:not|never|\w+n't)(?: been)? (?:yet|exist|run|tried|written|created|started))\b"
)
_REPORTING = re.compile(
    r"\b(?:sa(?:id|ys?)|wrote|writes|told|ask|repl|answer|print|show|warn|report|read|log|error"
    r"|fail|output|message|comment|state[ds]|quot|rule|user|they)|:\W*$"
)
_LONGEST_TERM = 6
_COMMIT = re.compile(r"(?<![\w#.-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![\w-])")
_OF_COMMITS = re.compile(r"\b(?:commit|push|merg|revert|head\b|sha\b)", re.IGNORECASE)
_DONE = re.compile(
    r"(?<!not )(?<!never )(?<!n't )(?<!be )(?<!yet )"
    r"\b(?:ran|reran|tried|executed|created|wrote|edited|added)\b"
)


def inventions(part: SummaryPart, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """The kind and the wording of each."""
    text = part.text
    for kind, name in _unknown_names(part, evidence):
        if not _is_proposed(name, part):
            yield kind, name
    for quotation in () if part.language else _quotations(part):
        if not is_quoted(quotation, evidence.words) and _is_cited(quotation, part, evidence):
            yield "invented quotation", quotation
    for commit in _COMMIT.findall(text) if _OF_COMMITS.search(text) else ():
        if commit not in evidence.text:
            yield "invented commit", commit
    for address in re.findall(r"(?<![\w./])m\d{1,12}\b", text):
        if not 0 < int(address[1:]) <= evidence.last and f" {address} " not in evidence.words:
            yield "invented address", address


def _unknown_names(part: SummaryPart, evidence: Evidence) -> Iterator[tuple[str, str]]:
    text, language = part.text, part.language
    for path in _paths(text, language is not None):
        if not _has_path(folded(path), evidence) and not _has_ending(path, evidence):
            yield "invented path", path
    commands = [] if language is not None else list(_commands(text))
    if language in _SHELLS or (language == "" and _COMMAND.match(text.strip("$ "))):
        commands.append(text.partition("#")[0])
    for command in commands:
        if not all(_has_command(each, evidence) for each in re.split(r"&&|[|;]", command)):
            yield "invented command", command.strip()


def _is_proposed(name: str, part: SummaryPart) -> bool:
    """A plan, or an option that was not taken, may name what does not exist and was never run."""
    before, _, after = part.text.partition(name)
    before, after = folded(before).rpartition("; ")[2], folded(after).partition("; ")[0]
    if _DONE.search(before[-40:]):
        return False
    if part.is_hypothetical:
        return True
    # "State, Next" mixes the two, so there the wording decides.
    is_mixed = part.section.startswith("state") and HEADING.match(part.lead)
    lead = "" if is_mixed else folded(part.lead)
    return bool(
        _PLAN_BEFORE.search(before) or _PLAN_AFTER.match(after) or _PLAN_BEFORE.search(lead)
    )


def is_quoted(quotation: str, original: str) -> bool:
    """Whether the words between its cuts, masks and placeholders are all there, in order."""
    at = 0
    for part in map(words, _GAP.split(quotation)):
        if part.strip() and (at := original.find(part, at)) < 0:
            return False
    return True


def _is_cited(quotation: str, part: SummaryPart, evidence: Evidence) -> bool:
    """Quotation marks also coin a name for something, or hold words that are yet to be written."""
    length = len(words(quotation).split())
    if length < 3 and stems(quotation) <= evidence.vocabulary:
        return False
    before = folded(part.text.partition(quotation)[0])
    if part.section == "agreed" or _REPORTING.search(before[-40:]) or not words(before).strip():
        return True
    is_name = length <= _LONGEST_TERM and quotation[0].islower()
    return not is_name and not _is_proposed(quotation, part)


def _quotations(part: SummaryPart) -> Iterator[str]:
    if ">" in part.marker:
        yield part.text
    for match in ENCLOSED.finditer(part.text):
        # Backticks also hold code written from memory, so only plain sentences in them count.
        if not match["code"] or re.fullmatch(r"[A-Z][\w:,']*(?: [\w:,.']+){3,}", match["code"]):
            yield match[0][1:-1]


def _paths(text: str, is_code: bool) -> Iterator[str]:
    for match in _TOKEN.finditer(text := _FILES.sub(r"\1 ", text.replace("**", " "))):
        token = match[0].rstrip(".…").replace("\\", "/")
        before, after = text[match.start() - 1 : match.start()], text[match.end() :][:1]
        if after == "(" or _LIBRARY.fullmatch(token) or (is_code and "/" not in token):
            continue
        ticked = before == after == "`" and re.search(r"\w/[\w.-]+/\w", token)
        if _FILE.search(token) or _FOLDER.match(token) or ticked or re.match(r"//\w+\.\w", token):
            yield token


def _has_ending(path: str, evidence: Evidence) -> bool:
    """`_test.go` names a kind of file."""
    return path[0] in "._-" and "/" not in path and folded(path) in evidence.text


def _has_path(path: str, evidence: Evidence) -> bool:
    known = evidence.paths
    parts = [part for part in path.split("/") if not _PATTERN.search(part)]
    if not parts or f"/{'/'.join(parts)}/" in known:
        return True
    # A listing shows a folder, or a file with no extension, as a bare word that ends a line.
    listed = re.search(rf"{re.escape(parts[-1])}(?<!\S{re.escape(parts[-1])})\n", evidence.text)
    if listed and (len(parts) == 1 or f"/{'/'.join(parts[:-1])}/" in known):
        return True
    # Longer than in the source: a known folder, then a path written as from inside one.
    for cut in range(1, len(parts)):
        if f"/{'/'.join(parts[:cut])}/" in known and f"\n/{'/'.join(parts[cut:])}/" in known:
            return True
    # Shorter: folders left out of the middle.
    rows = (iter(row.split("/")) for row in known.split("\n") if f"/{parts[-1]}/" in row)
    return any(all(part in row for part in parts) for row in rows)


def _commands(text: str) -> Iterator[str]:
    for match in ENCLOSED.finditer(text):
        code = (match["code"] or "").removeprefix("$ ")
        was_run = re.search(f"{_RAN}$", text[: match.start()][-12:])
        if _COMMAND.match(code) or (was_run and re.fullmatch(r"[a-z][\w -]+", code)):
            yield code
    for match in _BARE_COMMAND.finditer(ENCLOSED.sub("_", text)):
        yield match["flagged"] or match["run"]


def _has_command(command: str, evidence: Evidence) -> bool:
    """Whether one line has its program, then its arguments, perhaps among others."""
    # Paths are checked apart, and may be written from another folder.
    command = re.sub(r"(?<=\s)[\w.~/-]*/(?=[\w-]+\.\w)", "", command)
    wanted = _ARGUMENT.findall(folded(_GAP.sub(" ", command)))
    if not wanted or (wanted[0] == "cd" and stems(command) <= evidence.vocabulary):
        return True
    if not all(word in evidence.text for word in wanted):
        return False
    program = re.compile(rf"{re.escape(wanted[0])}(?<!\w{re.escape(wanted[0])})[\d.]*\b")
    for match in program.finditer(evidence.text):
        rest = evidence.text[match.end() : match.end() + _LONGEST_COMMAND]
        rest = re.split(r"[\n`]|&&", rest.replace("\\\n", " "), maxsplit=1)[0]
        if all(word in rest for word in wanted[1:]):
            found = _ARGUMENT.findall(rest)
            # A subcommand follows at once or after options; later it is another word of prose.
            near = wanted[0] not in _WITH_VERBS.split() or set(wanted[1:2]) <= set(found[:2])
            if set(wanted[1:]) <= set(found) and (near or rest.startswith(" -")):
                return True
    return False
