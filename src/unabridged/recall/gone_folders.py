"""The project of a folder that no longer exists, going by its sessions' traces."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PureWindowsPath

from unabridged.config.projects import origin_of, project_of, remote_name

# A checkout of such a name shares it with folders in many repositories.
_COMMON_NAMES = (
    *("api", "app", "apps", "backend", "client", "frontend", "lib", "main", "server", "src"),
    *("test", "tests", "ui", "web"),
)


def reunited(traces: Mapping[str, Collection[str]], sizes: Counter[str]) -> dict[str, str]:
    """For each folder, the one that names its project. Two that exist never become one."""
    groups = {folder: {folder} for folder in traces}
    exists = {folder for folder in traces if _exists(folder)}
    for first, second in _links(traces, exists):
        for folder in (first, second):
            if groups.setdefault(folder, {folder}) == {folder} and _exists(folder):
                exists.add(folder)
        joined = groups[first] | groups[second]
        if groups[first] is not groups[second] and len(joined & exists) < 2:
            groups |= dict.fromkeys(joined, joined)
    return {
        folder: min(group, key=lambda each: (each not in exists, -sizes[each], each))
        for folder, group in groups.items()
    }


def _links(traces: Mapping[str, Collection[str]], exists: set[str]) -> Iterator[tuple[str, str]]:
    """Pairs of checkouts of one repository, the surest first."""
    remotes, files = defaultdict(list), defaultdict(list)
    for folder, own in sorted(traces.items()):
        for kind, _, value in (trace.partition(":") for trace in sorted(own)):
            if kind == "checkout":
                yield folder, project_of(value)
            elif kind == "remote":
                remotes[remote_name(value)].append(folder)
            elif kind == "file":
                files[value].append(folder)
    if remotes:
        for folder in sorted(exists):
            if (origin := origin_of(Path(folder))) in remotes:
                remotes[origin].append(folder)
    remote_of = {folder: remote for remote, folders in remotes.items() for folder in folders}
    for first, *others in remotes.values():
        yield from ((first, other) for other in others)
    for file, folders in files.items():
        # A path is a repository's own if it holds the repository's name, as src/NAME/ does.
        names = set(file.split("/")[:-1]).difference(_COMMON_NAMES)
        first = next((each for each in folders if PureWindowsPath(each).name in names), "")
        if first and len({remote_of[each] for each in folders if each in remote_of}) < 2:
            yield from ((first, other) for other in folders)


def _exists(folder: str) -> bool:
    try:
        return Path(folder).is_absolute() and Path(folder).is_dir()
    except (OSError, ValueError):
        return False
