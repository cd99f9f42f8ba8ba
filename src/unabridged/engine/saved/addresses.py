"""Which messages of a saved session the log holds, from an earlier import or from the proxy.

A host does not always send a message as it saves it, so what the proxy saw is recognized by the
replies.
"""

from bisect import bisect
from collections import Counter, defaultdict
from itertools import pairwise

from unabridged.core.model.identity import is_unique, own_key
from unabridged.dialects import gemini
from unabridged.engine.saved.session import SavedSession
from unabridged.store.log import Log


def addresses_in(log: Log, saved: SavedSession) -> list[int]:
    """Of each of the file's messages; 0 where the log lacks it."""
    return _Matching(log, saved).addresses()


def came_by_proxy(log: Log) -> bool:
    is_relayed = (row.relayed for row in log.messages.values())
    return bool(log.session.last_turn.request.caller) or any(is_relayed)


class _Matching:
    def __init__(self, log: Log, saved: SavedSession) -> None:
        self._log, self._saved, rows = log, saved, log.messages.values()
        self._children = {(row.parent, row.key): row.number for row in rows if row.key}
        self._replies: dict[str, list[int]] = defaultdict(list)
        """By key. Empty for a log that was only imported, where identities find everything."""
        for row in rows if came_by_proxy(log) else ():
            if row.role == "assistant":
                self._replies[row.key].append(row.number)

    def addresses(self) -> list[int]:
        saved, numbers, taken = self._saved, [], set[int]()
        parent: int | None = 0
        last_seen_reply = 0
        seen_keys = self._keys_as_the_proxy_saw_them()
        latest = self._latest_addresses(seen_keys)
        for at, message in enumerate(saved.messages):
            number = self._log.identities.get(saved.identities[at], 0)
            for key in filter(None, dict.fromkeys((saved.keys[at], seen_keys[at]))):
                if not number and parent is not None:
                    number = self._children.get((parent, key), 0)
                if not number and message.role == "assistant":
                    # A random call id is found anywhere, and other replies only in their order.
                    if key == saved.keys[at] and any(map(is_unique, message.calls)):
                        number = self._reply_between(key, 0, self._log.newest, taken)
                    else:
                        number = self._reply_between(key, last_seen_reply, latest[at], taken)
            # What an earlier import added has a later address than its place in the conversation.
            was_imported = number and self._log.messages[number].created == saved.times[at]
            if number and message.role == "assistant" and not was_imported:
                last_seen_reply = number
            if saved.keys[at]:
                parent = number or None
            numbers.append(number)
            taken.add(number)
        return numbers

    def _keys_as_the_proxy_saw_them(self) -> list[str]:
        if self._log.session.last_turn.request.protocol != "gemini":
            return self._saved.keys
        return [own_key(message) for message in gemini.as_logged(self._saved.messages)]

    def _latest_addresses(self, keys: list[str]) -> list[int]:
        """For each message, the latest that it can have, so that no "Done." takes a later one's.

        A reply's address is sure if the log has it after the same message, and the file has that
        pair only once. What precedes it in the file precedes it in the log.
        """
        rows = self._log.messages
        replies = (row for row in rows.values() if row.role == "assistant" and row.parent)
        logged = {(rows[row.parent].key, row.key): row.number for row in replies}
        keyed = [at for at, key in enumerate(keys) if key]
        pairs = {at: (keys[before], keys[at]) for before, at in pairwise(keyed)}
        counts, latest, bound = Counter(pairs.values()), [], self._log.newest
        for at in reversed(range(len(keys))):
            if (pair := pairs.get(at)) and pair in logged and counts[pair] == 1:
                latest.append(logged[pair])
                bound = logged[pair] - 1
            else:
                latest.append(bound)
        return latest[::-1]

    def _reply_between(self, key: str, after: int, latest: int, taken: set[int]) -> int:
        alike = self._replies.get(key, [])
        places = range(bisect(alike, after), bisect(alike, latest))
        return next((alike[at] for at in places if alike[at] not in taken), 0)
