"""Shortening one message: its head, the error lines between, its tail and its address."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from unabridged.core.budget.tokens import part_tokens
from unabridged.core.exact_json import write_json
from unabridged.core.model.messages import (
    Call,
    Media,
    Message,
    Opaque,
    Part,
    Text,
    TokenCounter,
    part_text,
    value_text,
)
from unabridged.core.model.view import Logged, Patch
from unabridged.core.settings.values import Cap

LEAST_CHARACTERS = 200

_ERROR = re.compile(
    r"\b(?:ERROR|FAIL(?:ED|URE)?|FATAL|PANIC|CRITICAL|Traceback|Segmentation fault)\b"
    r"|(?:Error|Exception):|\b(?:error|fatal|panic|failed)(?:\[\w{1,12}\]| [A-Z]{1,4}\d{1,6})?: "
    r"|\bpanicked at\b|^E {3}|\bERR!",
    re.MULTILINE,
)
# Code that handles or reports errors uses the same words. A line number may come first.
_SOURCE_LINE = re.compile(
    r"[\s\d:→|+-]*+(?:(?:except|catch|rescue|class|case|raise|throw|return|if|elif|def|const|let|var"
    r"|import|from|assert|echo)\b|[#*] |//|[\w.]++!?\((?![\d,]+\))|[\w.]++ :?= |\w++\??: \S++[,;]$)"
)
_LINE, _SEARCHED_AT_ONCE = 240, 8192


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap that brings the sum of `sizes` within `total`."""
    ordered = sorted(sizes)
    for index, size in enumerate(ordered):
        share = total // (len(ordered) - index)
        if size > share:
            return max(share, 0)
        total -= size
    return max(ordered, default=0)


def shorten_text(
    text: str, limit: int, where: str, head_share: float = Cap.head_share, first_line: int = 0
) -> str:
    """At most `limit` characters. `where` tells the reader how to get the rest.

    Given the line at which it starts in what `expand` prints, the cut names its missing lines.
    """
    if len(text) <= limit:
        return text
    last_line = first_line + text.count("\n", 0, -1)
    opening = f"\n[… cut from {len(text):,} characters"
    closing = f"; the whole text is {where} …]\n"
    widest = f"; lines {last_line}-{last_line} are missing" if first_line and last_line > 1 else ""
    space = max(limit - len(opening + widest + closing), 0)
    # Head and tail shrink to make room for error lines, so search all that they may give up.
    least = space * 3 // 4
    start, end = int(least * head_share), len(text) - int(least * (1 - head_share))
    errors = _error_lines(text, start, end, space - least - len("\n[…]\n"))
    errors += "\n[…]\n" if errors else ""
    space -= len(errors)
    start = int(space * head_share)
    end = len(text) - (space - start)
    missing = _missing_lines(text, start, end, first_line) if widest else ""
    return text[:start] + opening + missing + closing + errors + text[end:]


def _missing_lines(text: str, start: int, end: int, first_line: int) -> str:
    ends = (start + 1 if text[start] == "\n" else start, end - 1)
    first, last = (first_line + text.count("\n", 0, at) for at in ends)
    return f"; lines {first}-{last} are missing"


def _first_lines(texts: Iterable[str], first_line: int = 1) -> list[int]:
    """The line at which each text starts, once they are joined by line breaks."""
    return list(accumulate((text.count("\n") + 1 for text in texts), initial=first_line))


def _next_error(text: str, start: int, end: int) -> re.Match[str] | None:
    """In pieces, since no other thread runs during a search."""
    for at in range(start, end, _SEARCHED_AT_ONCE):
        following = at + _SEARCHED_AT_ONCE
        match = _ERROR.search(text, at, min(following + _LINE, end))
        if match and match.start() < following:
            return match
    return None


def _error_lines(text: str, start: int, end: int, space: int) -> str:
    found: dict[str, str] = {}
    while match := _next_error(text, start, end):
        reach = max(match.start() - _LINE // 3, 0)
        left = max(text.rfind("\n", reach, match.start()) + 1, reach)
        line = text[left : left + _LINE].partition("\n")[0]
        if not _SOURCE_LINE.match(line):
            found.setdefault(re.sub(r"\d+", "", line), line)
        start = max(left + len(line), match.end())
    lines = list(found.values())
    # The first error is often the cause and the last the verdict, so take from both ends.
    chosen = []
    for index in sorted(range(len(lines)), key=lambda i: min(i, len(lines) - 1 - i)):
        if len(lines[index]) < space:
            space -= len(lines[index]) + 1
            chosen.append(index)
    return "\n".join(lines[index] for index in sorted(chosen))


@dataclass(frozen=True)
class Shortener:
    count: TokenCounter
    recall: str = ""
    """How this request's model can fetch an address, if it can."""

    def patch(
        self,
        logged: Logged,
        tokens: int,
        *,
        cap: Cap | None = None,
        spare: Callable[[str], bool] = lambda text: False,
        weigh: Callable[[Media], int] | None = None,
    ) -> Patch | None:
        """Bring the message within `tokens`, but for text that `spare` accepts.

        Media stay unless `weigh` is given; then the oldest go, as far as need be.
        """
        message = logged.message
        parts: dict[int, Part] = {
            index: part
            for index, part in enumerate(message.parts)
            if _is_editable(message, part, spare)
        }
        prose = {index: part.text for index, part in parts.items() if isinstance(part, Text)}
        starts = _first_lines(map(part_text, message.parts))
        others: list[int] = []
        # Shorten the blocks as one text in a result, or if there are too many to keep some of each.
        if prose and (message.role == "tool" or len(prose) * LEAST_CHARACTERS > tokens):
            first, *others = prose
            # What stands between the blocks leaves empty lines, so that line numbers hold.
            joined = "\n".join(
                prose.get(index, "\n" * (starts[index + 1] - starts[index] - 1))
                for index in range(first, max(prose) + 1)
            )
            parts = {i: p for i, p in parts.items() if i not in prose} | {first: Text(joined)}
        sizes = {index: part_tokens(part, self.count) for index, part in parts.items()}
        media = {
            index: weigh(part)
            for index, part in enumerate(message.parts)
            if weigh and isinstance(part, Media) and part.is_content
        }
        texts: dict[int, str] = {}
        saves = 0
        weight, room = sum(media.values()), tokens - min(sum(sizes.values()), tokens // 2)
        for index in media:
            if weight > room:
                weight -= media[index]
                part = message.parts[index]
                texts[index] = left_out(part, logged.address)
                saves += part_tokens(part, self.count) - self.count(texts[index])
        share = fair_share(list(sizes.values()), tokens - weight)
        # People put their request after a paste as often as before it.
        usual_head = 0.5 if message.role == "user" else Cap.head_share
        head = cap.head_share if cap else usual_head
        for index, part in parts.items():
            short, size = self._fit(
                part, sizes[index], share, cap, head, logged.address, starts[index]
            )
            if short is not None:
                texts |= {index: short, **dict.fromkeys(others if index in prose else (), "")}
                saves += sizes[index] - size
        return Patch(message.content_hash, texts, saves) if texts else None

    def _fit(
        self,
        part: Part,
        size: int,
        tokens: int,
        cap: Cap | None,
        head: float,
        address: str,
        first_line: int,
    ) -> tuple[str | None, int]:
        whole = _editable(part)
        limit = len(whole) if size <= tokens else len(whole) * tokens // size
        limit = max(min(limit, cap.characters if cap else limit), LEAST_CHARACTERS)
        while limit < len(whole):
            where = f"{address}, see {self.recall}" if self.recall and limit > 1000 else address
            if isinstance(part, Call):
                arguments = _shorten_arguments(part, limit, where, first_line + 1)
                short: Part = replace(part, arguments=arguments)
            else:
                short = Text(shorten_text(whole, limit, where, head, first_line))
            size = part_tokens(short, self.count)
            if size <= tokens or limit == LEAST_CHARACTERS:
                return _editable(short), size
            limit = max(limit * tokens * 19 // (size * 20), LEAST_CHARACTERS)
        return None, size


def left_out(media: Part, address: str) -> str:
    return f"{part_text(media)} left out for lack of room; it is kept in {address}"


def _is_editable(message: Message, part: Part, spare: Callable[[str], bool]) -> bool:
    if isinstance(part, Opaque):
        # A document or a search result can become text. What the provider wrote or needs cannot.
        return part.is_content and message.role in ("user", "tool") and not message.carries
    if isinstance(part, Call):
        return not part.is_sealed
    return isinstance(part, Text) and not spare(part.text)


def _editable(part: Part) -> str:
    return part.arguments if isinstance(part, Call) else part_text(part)


def _shorten_arguments(call: Call, limit: int, where: str, first_line: int) -> str:
    """JSON stays JSON, with its keys: servers parse it, and the short values name the file."""
    if not call.fields:
        short = shorten_text(call.arguments, limit, where, first_line=first_line)
        if call.arguments.startswith("{"):
            return write_json({"arguments": short})
        return write_json([short]) if call.arguments.startswith("[") else short
    texts = {key: value_text(value) for key, value in call.fields.items()}
    share = max(fair_share([len(text) for text in texts.values()], limit), LEAST_CHARACTERS)
    starts = dict(zip(texts, _first_lines(texts.values(), first_line), strict=False))
    cut = {
        key: shorten_text(text, share, where, first_line=starts[key])
        for key, text in texts.items()
        if len(text) > share
    }
    return write_json(call.fields | cut)
