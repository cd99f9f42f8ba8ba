"""The latest state of each thing that the host announced."""

from unabridged.core.ledger.facts import Notice, NoticeKind


class Notices:
    def __init__(self) -> None:
        self._latest: dict[tuple[NoticeKind, str, bool], tuple[int, Notice]] = {}

    def add(self, number: int, notice: Notice) -> None:
        """A doubted notice replaces nothing. It stands beside the sure one until the next."""
        sure, doubted = (notice.kind, notice.name, False), (notice.kind, notice.name, True)
        self._latest.pop(doubted, None)
        known = self._latest[sure][1] if sure in self._latest else None
        if notice.ended and not known:
            return
        if notice.doubted:
            if not known or (known.text, known.ended) != (notice.text, notice.ended):
                self._latest[doubted] = number, notice
            return
        self._latest.pop(sure, None)
        # The text of a rule file may stay in the head, so its end has to be told.
        if not notice.ended or notice.kind != "task":
            self._latest[sure] = number, notice

    def newest(self, kind: NoticeKind) -> list[tuple[int, Notice]]:
        rows = reversed(self._latest.values())
        return [row for row in rows if row[1].kind == kind and not row[1].doubted]

    @property
    def doubted(self) -> list[tuple[int, Notice]]:
        return [row for row in reversed(self._latest.values()) if row[1].doubted]
