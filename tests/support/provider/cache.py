"""The prompt cache. A hit lands only where an earlier request wrote an entry."""

from dataclasses import dataclass

from .prompt import digest, link

MINIMUM_TOKENS = 1024
LOOKBACK = 20
FIVE_MINUTES = 300
HALF_HOUR = 1800
ONE_HOUR = 3600


@dataclass(frozen=True)
class CacheUse:
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0


@dataclass(slots=True)
class _Point:
    key: str
    tokens: int
    distance: int
    ttl: int | None


class Cache:
    def __init__(self):
        self._entries = {}

    def use(self, model, prompt, now, scale):
        points = list(_points(model, prompt, scale))
        markers = [point for point in points if point.ttl and point.tokens >= MINIMUM_TOKENS]
        if not markers:
            return CacheUse()
        read = 0
        if hit := self._longest_hit(points, markers, now):
            read = hit.tokens
            self._store(hit.key, 0, now)
        for marker in markers:
            self._store(marker.key, marker.ttl, now)
        lasting = max((marker.tokens for marker in markers if marker.ttl == ONE_HOUR), default=0)
        return CacheUse(read, markers[-1].tokens - read, max(lasting - read, 0))

    def _longest_hit(self, points, markers, now):
        for point in reversed(points):
            if self._live_ttl(point.key, now) and any(
                point.tokens <= marker.tokens and marker.distance - point.distance <= LOOKBACK
                for marker in markers
            ):
                return point
        return None

    def _live_ttl(self, key, now):
        used, ttl = self._entries.get(key, (now, 0))
        return ttl if now < used + ttl else 0

    def _store(self, key, ttl, now):
        self._entries[key] = (now, max(ttl, self._live_ttl(key, now)))


def _points(model, prompt, scale):
    key, tokens, distance = digest(model), 0, 0
    for position in prompt.positions:
        if position.shown:
            settings = prompt.settings if position.section == "messages" else ""
            key = link(key, position.hash + settings)
            tokens += position.tokens
            distance += position.stride
            yield _Point(key, round(tokens * scale), distance, position.ttl)


def mark_automatically(positions, roles):
    """OpenAI's breakpoints: after the opening instructions, and the latest user or tool message."""
    opening = latest = None
    past_opening = False
    for position, role in zip(positions, roles, strict=True):
        past_opening = past_opening or role not in ("system", "developer")
        position.stride = int(role in ("user", "tool"))
        if position.stride:
            latest = position
        if not past_opening:
            opening = position
    for position in (opening, latest):
        if position:
            position.ttl = HALF_HOUR
