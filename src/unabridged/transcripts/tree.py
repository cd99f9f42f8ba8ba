"""Records that name their parent. A rewind leaves the abandoned branch in the file."""

from collections.abc import Sequence

ROOT = -1


class Tree:
    def __init__(self, links: Sequence[tuple[str, str | None]]) -> None:
        """From each record's id and its parent's, which is `None` at a root."""
        self._links = links
        self._indexes: dict[str, int] = {}
        self.parents: list[int] = []
        for index, (name, parent) in enumerate(links):
            # Where the parent is lost, the record before stands in: one bad line must not cost
            # all the history behind it. Parents always come earlier, so there is no cycle.
            self.parents.append(ROOT if parent is None else self._indexes.get(parent, index - 1))
            if name:
                self._indexes[name] = index

    def branch(self, leaf: int) -> set[int]:
        """A record and its ancestors, with any parent that was written after its child."""
        found = set()
        while leaf != ROOT:
            found |= {leaf, self._indexes.get(self._links[leaf][1] or "", leaf)}
            leaf = self.parents[leaf]
        return found
