"""One request's course: route, validate, measure, cache, answer."""

import threading
from collections import deque
from contextlib import suppress

from . import clouds, wire
from .cache import Cache
from .chat import Chat
from .chat_rules import SERVERS
from .gemini import Gemini
from .messages import Messages
from .model import Exchange, Raw, Refusal, Reply
from .responses import Responses
from .signing import Signer, fresh_id

_ROUTES = {
    "/messages": "anthropic",
    "/messages/count_tokens": "anthropic",
    "/invoke": "anthropic",
    "/invoke-with-response-stream": "anthropic",
    ":rawPredict": "anthropic",
    ":streamRawPredict": "anthropic",
    "/chat/completions": "chat",
    "/responses": "responses",
    "/responses/input_tokens": "responses",
    "/responses/compact": "responses",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
    ":countTokens": "gemini",
}
_COUNTING = ("/count_tokens", "/input_tokens", ":countTokens", "/count-tokens:rawPredict")


class Provider:
    """Every argument is also an attribute that a test may change between requests.

    binding: what happens to thinking replayed under a changed prefix, unless the request says.
    server: whose Chat Completions rules and errors apply.
    window: the most input tokens accepted.
    overflow_in_stream: a streamed Responses overflow is a 200 that ends in `response.failed`.
    strict_t4: under manual thinking, refuse an open turn that does not start with thinking,
        instead of silently switching thinking off.
    foreign_signatures: accept, unchecked, signatures and encrypted content issued elsewhere.
    needs_thinking: refuse, on Anthropic's route, an earlier call that lacks its thinking.
    gemini_ids: give calls an id on Gemini's routes.
    most_bytes: the largest body accepted.
    truncates: past the window, drop old messages in silence and report what was kept.
    reword: maps a Refusal to the Raw that is sent for it, or to None for the usual one.
    listings: what GET gives at the paths that tell of windows. `look_ups` records the proxy's.
    scale: multiplies every token count, to model another tokenizer.
    script: maps an Exchange to a Reply when the queue is empty.
    """

    def __init__(
        self,
        *,
        binding="error",
        server="openai",
        window=None,
        overflow_in_stream=False,
        strict_t4=True,
        foreign_signatures=False,
        needs_thinking=False,
        gemini_ids=False,
        most_bytes=None,
        truncates=False,
        reword=None,
        listings=None,
        scale=1.0,
        script=None,
    ):
        if binding not in ("error", "drop", "allow", "unchecked"):
            raise ValueError(f"unknown binding: {binding}")
        if server not in SERVERS:
            raise ValueError(f"unknown server: {server}")
        self.binding = binding
        self.server = server
        self.window = window
        self.overflow_in_stream = overflow_in_stream
        self.strict_t4 = strict_t4
        self.foreign_signatures = foreign_signatures
        self.needs_thinking = needs_thinking
        self.gemini_ids = gemini_ids
        self.most_bytes = most_bytes
        self.truncates = truncates
        self.reword = reword
        self.listings = listings or {}
        self.look_ups = []
        self.scale = scale
        self.script = script
        self.queue = deque()
        self.exchanges = []
        self.now = 0.0
        self.gate = None
        self.compress = None
        self.signer = Signer()
        self._cache = Cache()
        self._lock = threading.Lock()
        self._protocols = {
            "anthropic": Messages(self),
            "chat": Chat(self),
            "responses": Responses(self),
            "gemini": Gemini(self),
        }

    def handle(self, path, headers, body, method="POST"):
        headers = {name.lower(): value for name, value in headers.items()}
        decoded = wire.decode(body, headers.get("content-encoding"))
        exchange = Exchange(method, path, headers, body, wire.parse(decoded))
        route = path.partition("?")[0]
        if method == "GET" and headers.get("user-agent") == "unabridged":
            self.look_ups.append(exchange)
            _send(exchange, 200 if path in self.listings else 404, self.listings.get(path, {}))
            return exchange
        if method == "POST":
            exchange.protocol = next((p for end, p in _ROUTES.items() if route.endswith(end)), None)
        # A script runs outside the lock, so that one may block without stalling other requests.
        with self._lock:
            self.exchanges.append(exchange)
            answer = self._admit(exchange, route, len(decoded))
        if answer:
            answer()
        return exchange

    def scaled(self, tokens):
        return round(tokens * self.scale)

    def passes_as_foreign(self, sealed):
        return self.foreign_signatures and not self.signer.issued(sealed)

    def _admit(self, exchange, route, size):
        """Answers at once, or returns the step that produces the model's reply."""
        protocol = self._protocols.get(exchange.protocol)
        if self.queue and isinstance(self.queue[0], Raw):
            if protocol:
                with suppress(Refusal):
                    self._read(protocol, exchange, size)
            return _send_raw(exchange, self.queue.popleft())
        if exchange.headers.get("upgrade", "").lower() == "websocket":
            return _send(exchange, 426, {"error": {"message": "Use HTTP."}})
        if exchange.headers.get("authorization", "").startswith("AWS4-"):
            try:
                clouds.check_signature(exchange)
            except Refusal as refusal:
                exchange.error = str(refusal)
                return _send(exchange, refusal.status, clouds.bedrock_error(refusal))
        if not protocol:
            return _send(exchange, 200, {"method": exchange.method, "path": exchange.path})
        try:
            if self.most_bytes is not None and size > self.most_bytes:
                raise Refusal("size", "Request Entity Too Large", 413)
            prompt = self._read(protocol, exchange, size)
            if route.endswith(_COUNTING):
                return _send(exchange, 200, protocol.token_count(exchange.tokens))
            if self.window is not None and exchange.tokens > self.window:
                if not self.truncates:
                    raise protocol.overflow(exchange)
                self._truncate(exchange, prompt)
        except Refusal as refusal:
            exchange.error = str(refusal)
            if raw := self.reword and self.reword(refusal):
                return _send_raw(exchange, raw)
            return _send(exchange, refusal.status, protocol.error(refusal, exchange))

        model = (exchange.protocol, exchange.body.get("model") or route.rpartition(":")[0])
        cached = self._cache.use(model, prompt, self.now, self.scale)
        exchange.cache_read, exchange.cache_write = cached.read, cached.written
        queued = self.queue.popleft() if self.queue else None

        def answer():
            reply = queued or (self.script(exchange) if self.script else Reply("ok"))
            if isinstance(reply, Raw):
                _send_raw(exchange, reply)
            else:
                _send(exchange, 200, protocol.answer(exchange, prompt, reply, cached))

        return answer

    def _truncate(self, exchange, prompt):
        for position in prompt.positions:
            if position.section == "messages" and exchange.tokens > self.window:
                exchange.tokens -= self.scaled(position.tokens)
                exchange.truncated = True

    def _read(self, protocol, exchange, size):
        if not isinstance(exchange.body, dict):
            raise Refusal("shape", "The request body is not a JSON object.")
        clouds.check(exchange, exchange.path.partition("?")[0])
        try:
            prompt = protocol.read(exchange, size)
        except (AttributeError, KeyError, TypeError) as error:
            raise Refusal("shape", f"A field is missing or of the wrong type: {error!r}") from error
        exchange.tokens = self.scaled(prompt.tokens())
        exchange.prefix = prompt.prefix()
        exchange.thinking_kept = prompt.thinking_kept
        exchange.thinking_dropped = prompt.thinking_dropped
        return prompt


def _send(exchange, status, answer):
    """`answer` is a JSON value, or an iterator of encoded events."""
    body = wire.encode(answer) if isinstance(answer, dict | list) else list(answer)
    name = "request-id" if exchange.protocol == "anthropic" else "x-request-id"
    _send_raw(exchange, Raw(status, body, {name: fresh_id("req_")}))


def _send_raw(exchange, raw):
    exchange.streamed = isinstance(raw.body, list)
    exchange.chunks = list(raw.body) if exchange.streamed else [raw.body]
    exchange.response_headers = {
        "content-type": "text/event-stream" if exchange.streamed else "application/json",
        **exchange.response_headers,
        **{name.lower(): value for name, value in raw.headers.items()},
    }
    exchange.status = raw.status
