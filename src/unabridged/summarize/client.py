"""Calling a chain of models, within caps that are checked before anything is paid for."""

import asyncio
import email.utils
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import aiohttp
from yarl import URL

from unabridged.core.errors import PlainError
from unabridged.core.exact_json import write_json
from unabridged.core.model.messages import Json, Message, TokenCounter
from unabridged.core.model.usage import Usage
from unabridged.core.settings.table import Settings
from unabridged.core.text import encodable, preview, printable
from unabridged.store.events import ModelCallEvent
from unabridged.summarize.endpoints import Endpoint
from unabridged.wire.network import is_loopback
from unabridged.wire.outbound import NoWayOut, open_client
from unabridged.wire.reply import ReplyReader, was_cut_off

# What a reply is expected to take. No call is made with less room for one.
REPLY_TOKENS = 300
_RETRIED = (408, 409, 429)
_DECLINED = (400, 413, 422)
_LONGEST_WAIT = 30
_LONGEST_REASON = 300
_FIRST_PAUSE, _LONGEST_PAUSE = 30, 1800

_Body = Callable[[Endpoint, int], bytes]
"""A request for this model, with this output limit."""


class Unavailable(Exception):
    """No model of the chain answered."""


class Declined(Unavailable):
    """The server refused this one request, which says nothing of the next."""


class Capped(Exception):
    """The call would pass a cap, so it was not made."""


class _ErrorAnswer(Exception):
    """Its text has the server's reason. `cause` is without, to be stored and counted."""

    def __init__(self, endpoint: Endpoint, response: aiohttp.ClientResponse, body: bytes) -> None:
        self.status, self.headers = response.status, response.headers
        self.cause = f"status {self.status}"
        text = re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace"))
        reason = printable(preview(endpoint.masked(text), _LONGEST_REASON))
        super().__init__(f"{self.cause}: {reason}" if reason else self.cause)


@dataclass
class Servers:
    """What a process's calls share: a limit on calls at once to each server, and paused models."""

    slots: dict[str, asyncio.Semaphore] = field(default_factory=dict)
    pauses: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By server and model: until when, and for how long."""

    def is_paused(self, endpoint: Endpoint) -> bool:
        return self.pauses.get((endpoint.server, endpoint.model), (0, 0))[0] > time.monotonic()

    def pause(self, endpoint: Endpoint, asked: float) -> None:
        key = endpoint.server, endpoint.model
        if not self.is_paused(endpoint):
            length = min(max(2 * self.pauses.get(key, (0, 0))[1], _FIRST_PAUSE), _LONGEST_PAUSE)
            self.pauses[key] = time.monotonic() + max(length, asked), length


@dataclass(frozen=True)
class Answer:
    endpoint: Endpoint
    message: Message
    items: list[Json]
    cut_off: bool

    @property
    def text(self) -> str:
        """Some servers leave a model's reasoning in its text."""
        return encodable(
            re.sub(r"(?s)\A\s*<think>.*?(?:</think>|\Z)", "", self.message.text)
        ).strip()


@dataclass
class Expenses:
    tokens: int
    most_calls: int | None = None
    calls: int = 0
    input: int = 0
    output: int = 0
    held: int = 0
    """The most that the replies under way can take."""
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def left(self) -> int:
        return self.tokens - self.input - self.output - self.held

    async def hold(self, size: int, wanted: int) -> int:
        """Counts a call, and returns the output limit that keeps it within the cap."""
        # Replies seldom take all that is held for them.
        while self.held and size + wanted > self.left:
            self.settled.clear()
            await self.settled.wait()
        if size + REPLY_TOKENS > self.left or self.calls == self.most_calls:
            raise Capped
        limit = min(wanted, self.left - size)
        self.calls, self.input, self.held = self.calls + 1, self.input + size, self.held + limit
        return limit


@dataclass
class Client:
    chain: Sequence[Endpoint]
    settings: Settings
    servers: Servers
    expenses: Expenses
    count: TokenCounter
    note: Callable[[ModelCallEvent], None]
    """Is told of each call that was made."""

    def using(self, model: str | None) -> "Client":
        return replace(self, chain=[replace(self.chain[0], model=model)]) if model else self

    async def say(self, purpose: str, system: str, text: str) -> Answer:
        return await self.call(purpose, system, [self.user_item(text)])

    def user_item(self, text: str) -> Json:
        return self.chain[0].format.user_item(text)

    def size(self, system: str, items: list[Json], tools: Sequence[Json]) -> int:
        if len(items) == 1 and not tools:
            return self.count(system) + self.count(self.chain[0].format.read_stored(items).text)
        return self.count(system) + self.count(write_json([items, tools]))

    async def call(
        self,
        purpose: str,
        system: str,
        items: list[Json],
        tools: Sequence[Json] = (),
        last: bool = False,
    ) -> Answer:
        size = self.size(system, items, tools)
        if size + REPLY_TOKENS > self.settings.call_cap:
            raise Capped

        def body(endpoint: Endpoint, limit: int) -> bytes:
            fields = endpoint.request_body(system, items, tools, limit, last)
            return encodable(write_json(fields, separators=(",", ":"))).encode()

        wanted = min(self.settings.summarizer_output, self.settings.call_cap - size)
        failure = Unavailable(f"{self.chain[-1].model} failed earlier and is paused")
        for endpoint in self.chain:
            # A local server that works on two requests at once slows the host's own.
            at_once = self.settings.summarizer_concurrency or (
                1 if is_loopback(endpoint.url) else 4
            )
            async with self.servers.slots.setdefault(endpoint.server, asyncio.Semaphore(at_once)):
                try:
                    if not self.servers.is_paused(endpoint):
                        return await self._with_a_retry(endpoint, purpose, body, size, wanted)
                except Unavailable as error:
                    failure = type(error)(f"{endpoint.model}: {error}")
        raise failure

    async def send(self, purpose: str, body: bytes, size: int) -> Answer:
        """A body that is ready, to the first model. `size` is its tokens."""
        if self.servers.is_paused(endpoint := self.chain[0]):
            raise Unavailable(f"{endpoint.model} failed earlier and is paused")
        return await self._with_a_retry(endpoint, purpose, lambda *_: body, size, REPLY_TOKENS)

    async def _with_a_retry(
        self, endpoint: Endpoint, purpose: str, body: _Body, size: int, wanted: int
    ) -> Answer:
        for may_retry in (True, False):
            try:
                return await self._paid(endpoint, purpose, body, size, wanted)
            except _ErrorAnswer as error:
                if error.status in _DECLINED:
                    raise Declined(str(error)) from None
                headers = error.headers
                usual = str(error.status in _RETRIED or error.status >= 500).lower()
                wait, cause = _retry_after(headers), str(error)
                if (
                    may_retry
                    and headers.get("x-should-retry", usual) == "true"
                    and wait <= _LONGEST_WAIT
                ):
                    await asyncio.sleep(wait)
                    continue
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                wait, cause = 0, str(error) if isinstance(error, NoWayOut) else _cause(error)
            break
        self.servers.pause(endpoint, wait)
        raise Unavailable(cause)

    async def _paid(
        self, endpoint: Endpoint, purpose: str, body: _Body, size: int, wanted: int
    ) -> Answer:
        expenses = self.expenses
        limit = await expenses.hold(size, wanted)
        started, spent, error = time.monotonic(), Usage(), ""
        try:
            response, data = await self._post(endpoint, body(endpoint, limit))
            if response.status >= 300:
                raise _ErrorAnswer(endpoint, response, data)
            asked = endpoint.framing
            framing = asked if asked and asked.can_read(response.content_type) else None
            reader = ReplyReader(endpoint.format, framing() if framing else None)
            reader.read(data)
            if reported := reader.assembler.error:
                raise _ErrorAnswer(endpoint, response, encodable(write_json(reported)).encode())
            if not reader.is_whole:
                raise ValueError("not a reply")
            reply = reader.reply()
            message = reply.entries[0].message if reply.entries else Message("assistant")
            output = reply.usage.output or self.count(message.text)
            spent = replace(reply.usage, input=reply.usage.input or size, output=output)
            cut_off = was_cut_off(endpoint.format, framing() if framing else None, data)
            return Answer(endpoint, message, reader.assembler.items(), cut_off)
        except BaseException as failure:
            error = _cause(failure)
            # A provider charges for a request that we gave up waiting for.
            spent = Usage(size if isinstance(failure, TimeoutError | asyncio.CancelledError) else 0)
            raise
        finally:
            expenses.input += max(spent.input - size, 0)
            expenses.output += spent.output
            expenses.held -= limit
            expenses.settled.set()
            call = ModelCallEvent(
                purpose=purpose,
                model=endpoint.model,
                seconds=round(time.monotonic() - started, 2),
                failed=bool(error),
                error=error,
                fallback=endpoint != self.chain[0],
                **asdict(spent),
            )
            self.note(call)

    async def _post(self, endpoint: Endpoint, body: bytes) -> tuple[aiohttp.ClientResponse, bytes]:
        url = endpoint.request_url
        headers = {**endpoint.headers, "content-type": "application/json"}
        if endpoint.sign:
            try:
                headers = dict(await asyncio.to_thread(endpoint.sign, url, headers.items(), body))
            except PlainError as error:
                raise Unavailable(str(error)) from None
        # A signature covers the path as it is written.
        written = URL(url, encoded=bool(endpoint.sign))
        async with (
            asyncio.timeout(self.settings.summarizer_timeout),
            open_client(decompress=True) as client,
            client.post(written, data=body, headers=headers, allow_redirects=False) as response,
        ):
            return response, await response.read()


def _cause(error: BaseException) -> str:
    """The error's own text can quote the URL, whose query can hold a key."""
    if isinstance(error, _ErrorAnswer):
        return error.cause
    if isinstance(error, asyncio.CancelledError):
        return "stopped"
    return "timed out" if isinstance(error, TimeoutError) else type(error).__name__


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else 0.5
