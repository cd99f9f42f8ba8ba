"""What the output of git and its forges says has happened."""

import re
from collections.abc import Iterator
from itertools import pairwise

from unabridged.core.ledger.facts import Noted
from unabridged.core.ledger.files import resolve
from unabridged.core.text import captured, preview
from unabridged.dialects.shell import Command, place, succeeded

_COMMIT = re.compile(
    r"^\[(\S{1,200}|\S{1,20} \S{1,20}) (?:\([^)\n]{1,30}\) )?([0-9a-f]{7,40})\] (.*)", re.MULTILINE
)
_LOGGED = re.compile(r"^([0-9a-f]{7,40}) (?:\(HEAD[^)\n]{0,200}\) )?(.+)", re.MULTILINE)
_MESSAGE = re.compile(r"-[aqsnv]{0,5}m|--message=?")
_HEREDOC = re.compile(r"\A\$\(cat <<.*")
_EARLIER = re.compile(r"(?:HEAD|@)[~^]\S*|[0-9a-f]{7,40}|origin/\S+")
_GIT_TROUBLE = re.compile(
    r"^(?:fatal|error)|nothing (?:added )?to commit|no changes added|[Ff]ailed", re.MULTILINE
)
_REMOTE = re.compile(r"^To \S+$|^fatal: .{0,60}(?:upstream|push destination|remote)", re.MULTILINE)
_WORKTREE = re.compile(r"^(?:worktree )?((?:[A-Za-z]:)?/\S+)(?: +[0-9a-f]{7,40} |$)", re.MULTILINE)
_MOST_WORKTREES = 100
_PUSH = re.compile(
    r"^ [ +*] ?(?:[0-9a-f]{7,40}\.{2,3}[0-9a-f]{7,40}|\[new \w+\]) +(\S+ -> \S+)", re.MULTILINE
)
_BRANCH = re.compile(
    r"^(?:Switched to (?:a new )?branch '(\S+)'|On branch (\S+)|## (\S+?)\.\.\.\S)", re.MULTILINE
)
_TREE_CHANGES = "merge rebase pull stash reset apply cherry-pick revert restore clean"
_IDLE = {"list", "show", "drop", "--check", "--staged", "-n"}
"""After one of those verbs, these leave the files as they are."""
_PULL_REQUEST = re.compile(r"^https://\S+/(?:pull|merge_requests)/\d+", re.MULTILINE)


def git_notes(commands: list[Command], output: str, status: int | None) -> Iterator[Noted]:
    """Output counts only when the script ran the command that prints it."""
    run = {
        c.words[1]: c.words for c in commands if c.program in ("git", "gh", "glab") and c.words[1:]
    }
    switches = any(not {"-b", "-c"} & {*run[verb]} for verb in run.keys() & {"checkout", "switch"})
    changes = [v for v in run.keys() & _TREE_CHANGES.split() if not _IDLE & {*run[v][2:3]}]
    if switches or changes or "checkout" in run.get("pr", []):
        yield Noted("tree changed")
    whole = any(
        run[verb][-1] == "." and "--staged" not in run[verb]
        for verb in run.keys() & {"restore", "checkout"}
    )
    if not status and (whole or "--hard" in run.get("reset", [])):
        yield Noted("tree restored")
    if run.keys() & {"status", "checkout", "switch", "pr"}:
        for found in _BRANCH.finditer(output):
            yield Noted("branch", captured(found))
    if run.keys() & {"commit", "cherry-pick", "revert", "reset"}:
        yield from _history(commands, output, status)
    if "push" in run and not {"--dry-run", "-n"} & {*run["push"]}:
        for refs in _PUSH.findall(output):
            if "-> origin/" not in refs:  # A fetch in the same script prints the same way.
                yield Noted("push", refs)
    creates = "create" in run.get("pr", run.get("mr", []))
    if creates and not status and (address := _PULL_REQUEST.search(output)):
        yield Noted("pull request", address[0])


def _history(commands: list[Command], output: str, status: int | None) -> Iterator[Noted]:
    """Commits, and resets that may take them back."""
    pushes = [c for c in commands if c.words[:2] == ["git", "push"] and _REMOTE.search(output)]
    is_clean = not _GIT_TROUBLE.search(output)
    sure = succeeded(commands, 0 if status is None and not output.strip() else status, pushes)
    printed = _COMMIT.findall(output)
    logged = {subject.strip(): name for name, subject in _LOGGED.findall(output)}
    announced = {subject.strip() for _, _, subject in printed}
    amended, silent = set[str](), []
    for command in commands:
        words = command.words
        if words[:2] == ["git", "reset"] and command in sure and "--" not in words:
            if target := next((word for word in words if _EARLIER.fullmatch(word)), ""):
                yield Noted("reset", f"to {preview(target)}")
        elif words[:2] == ["git", "commit"] and "--dry-run" not in words:
            subject = _subject(words)
            if "--amend" in words:
                amended.add(subject)
            is_announced = subject in announced or (printed and not _is_quiet(words))
            if not is_announced and (command in sure or (is_clean and subject in logged)):
                silent.append(subject)
    for branch, name, subject in printed:
        yield Noted("branch", branch)
        is_amend = bool(amended & {subject.strip(), ""})
        yield Noted("amend" if is_amend else "commit", f"{name} {preview(subject)}")
    for subject in silent:
        text = f"{logged.get(subject, '')} {preview(subject)}".strip()
        yield Noted("amend" if subject in amended else "commit", text)


def _is_quiet(words: list[str]) -> bool:
    return any(re.fullmatch(r"--quiet|-[a-z]{0,4}q[a-z]{0,4}", word) for word in words)


def _subject(words: list[str]) -> str:
    """The first line of a commit's message, if the command spells it out."""
    for word, following in pairwise([*words, ""]):
        if option := _MESSAGE.match(word):
            message = _HEREDOC.sub("", word[option.end() :] or following)
            return "" if message.startswith("$") else message.strip().partition("\n")[0].strip()
    return ""


def worktrees(commands: list[Command], output: str) -> Iterator[str]:
    """The checkouts that a script makes or lists."""
    for command in commands:
        if command.words[:3] == ["git", "worktree", "list"]:
            folders = _WORKTREE.findall(output)[:_MOST_WORKTREES]
            yield from (resolve("", folder) for folder in folders)
            return
        if command.words[:3] == ["git", "worktree", "add"] and "fatal: " not in output:
            pairs = pairwise(command.words[2:])
            operands = (b for a, b in pairs if a not in ("-b", "-B") and not b.startswith("-"))
            yield place(command.folder, next(operands, ""))
