"""What the output of git and its forges says has happened."""

import re
from collections.abc import Iterator
from itertools import pairwise

from unabridged.core.ledger.facts import Noted
from unabridged.core.text import preview
from unabridged.dialects.shell import Command

_COMMIT = re.compile(
    r"^\[(detached HEAD|\S{1,200}) (?:\(\S{1,30}\) )?([0-9a-f]{7,40})\] (.*)", re.MULTILINE
)
_PUSH = re.compile(
    r"^ [ +*] ?(?:[0-9a-f]{7,40}\.{2,3}[0-9a-f]{7,40}|\[new \w+\]) +(\S+ -> \S+)", re.MULTILINE
)
_BRANCH = re.compile(
    r"^(?:Switched to (?:a new )?branch '(\S+)'|On branch (\S+)|## (\S+?)\.\.\.\S)", re.MULTILINE
)
_TREE_CHANGES = {"merge", "rebase", "pull", "stash", "reset", "apply", "cherry-pick", "revert"}
_PULL_REQUEST = re.compile(r"^https://\S+/(?:pull|merge_requests)/\d+", re.MULTILINE)


def git_notes(commands: list[Command], output: str, status: int | None) -> Iterator[Noted]:
    """Output counts only when the script ran the command that prints it."""
    run = {
        c.words[1]: c.words for c in commands if c.program in ("git", "gh", "glab") and c.words[1:]
    }
    switches = any(not {"-b", "-c"} & {*run[verb]} for verb in run.keys() & {"checkout", "switch"})
    if switches or run.keys() & _TREE_CHANGES or "checkout" in run.get("pr", []):
        yield Noted("tree changed")
    if run.keys() & {"status", "checkout", "switch", "pr"}:
        for found in _BRANCH.finditer(output):
            yield Noted("branch", found[found.lastindex or 0])
    if run.keys() & {"commit", "cherry-pick", "revert"}:
        words = run.get("commit", [])
        commits = _COMMIT.findall(output)
        for branch, name, subject in commits:
            yield Noted("branch", branch)
            yield Noted("amend" if "--amend" in words else "commit", f"{name} {preview(subject)}")
        quiet = any(re.fullmatch(r"--quiet|-a?qa?m?", word) for word in words)
        certain = status == 0 or (status is None and not output.strip())
        if quiet and certain and not commits and all(c.then in ("", "&&") for c in commands):
            texts = (b for a, b in pairwise(words) if re.fullmatch(r"-\w*m", a))
            subject = next(texts, "").removeprefix("$(cat <<'EOF'").strip().partition("\n")[0]
            yield Noted("commit", preview(subject))
    if "push" in run and not {"--dry-run", "-n"} & {*run["push"]}:
        for refs in _PUSH.findall(output):
            if "-> origin/" not in refs:  # A fetch in the same script prints the same way.
                yield Noted("push", refs)
    creates = "create" in run.get("pr", run.get("mr", []))
    if creates and not status and (address := _PULL_REQUEST.search(output)):
        yield Noted("pull request", address[0])
