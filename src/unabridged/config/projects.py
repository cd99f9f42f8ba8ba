"""Which project a folder belongs to."""

import os
import re
from functools import lru_cache
from pathlib import Path

_LONGEST_PATH = 4096


def project_of(folder: str) -> str:
    """One name for a git repository, its worktrees and their subfolders; outside git, the folder.

    A folder that is gone belongs to the repository that still holds its path, if any.
    """
    # An imported session can name no folder, or one in another system's spelling.
    if not Path(folder).is_absolute():
        return folder
    try:
        real, home = Path(os.path.realpath(folder)), Path.home().resolve()
        for each in (real, *real.parents):
            # A repository of dotfiles does not make everything under it one project.
            if home.is_relative_to(each):
                break
            if (each / ".git").exists():
                return str(main_checkout(each))
    except (OSError, ValueError, RuntimeError):
        return folder
    return str(real)


def main_checkout(checkout: Path) -> Path:
    """The repository of which this is a linked worktree, or else the checkout itself."""
    link = checkout / ".git"
    try:
        entry = _path_in(link, "gitdir:")
        # Without the link back, any folder could claim to be part of any repository.
        if _path_in(entry / "gitdir") != link:
            return checkout
        common = _path_in(entry / "commondir")
    except (OSError, ValueError):
        return checkout
    if entry.parent != common / "worktrees":
        return checkout
    return common.parent if common.name == ".git" else common


def folders_around(folder: str) -> list[str]:
    """It and those above it, the nearest first. A worktree counts as inside its main checkout.

    With os.path, which is quicker than pathlib: each request asks.
    """
    own, found = _upwards(folder) if len(folder) <= _LONGEST_PATH else [], []
    for each in own:
        found.append(each)
        if os.path.isfile(os.path.join(each, ".git")):  # noqa: PTH113, PTH118
            found += (other for other in _around_main(each) if other not in own)
    return found


@lru_cache(256)
def _around_main(checkout: str) -> list[str]:
    return _upwards(str(main_checkout(Path(checkout).resolve())))


def _upwards(folder: str) -> list[str]:
    found = [folder]
    while (parent := os.path.dirname(found[-1])) != found[-1]:  # noqa: PTH120
        found.append(parent)
    return found


def branch_of(folder: str) -> str:
    """What is checked out there; empty outside git, and with a detached HEAD."""
    try:
        places = (Path(folder), *Path(folder).parents) if Path(folder).is_absolute() else ()
        if not (git := next(filter(Path.exists, (each / ".git" for each in places)), None)):
            return ""
        head = (git if git.is_dir() else _path_in(git, "gitdir:")) / "HEAD"
        text = head.read_text(errors="replace") if head.is_file() else ""
    except (OSError, ValueError):
        return ""
    # A repository that keeps its references in tables has `.invalid` here.
    return text.partition("ref: refs/heads/")[2].strip().removesuffix(".invalid")


def origin_of(repository: Path) -> str:
    """The `remote_name` of what it was cloned from; empty if that is not known."""
    try:
        config = (repository / ".git/config").read_text(errors="replace")
    except OSError:
        return ""
    found = re.search(r'\[remote "origin"\][^[]*?\burl\s*=\s*(\S+)', config)
    return remote_name(found[1]) if found else ""


def remote_name(url: str) -> str:
    """The same for a repository's SSH and HTTPS addresses, and without any credentials."""
    place = url.rpartition("://")[2].rpartition("@")[2].replace(":", "/")
    return place.rstrip("/").removesuffix(".git").lower()


def _path_in(file: Path, label: str = "") -> Path:
    if not file.is_file():
        raise FileNotFoundError(file)
    written = os.fsdecode(file.read_bytes()).removeprefix(label).strip()
    return Path(os.path.realpath(file.parent / written))
