"""Anthropic Messages: thinking is signed, and bound to all that came before it."""

from functools import lru_cache
from typing import NamedTuple

from .messages_rules import THINKING, as_blocks
from .model import Refusal
from .prompt import digest, link

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_MODIFIED = (
    "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. "
    "These blocks must remain as they were in the original response."
)


class Seal(NamedTuple):
    model: str
    prefix: str
    previous: str  # the thinking block shown before this one, or ""
    text: str
    reply: str
    index: int  # among the thinking blocks of its reply
    count: int
    joins_previous: int
    joins_next: int


def binding_mode(body, headers, default):
    thinking = body.get("thinking") or {}
    if not (binding := thinking.get("block_binding")):
        return default
    if not has_binding_beta(headers) or thinking.get("type") in ("disabled", "between_tools"):
        raise Refusal("P3", "thinking.block_binding: Extra inputs are not permitted")
    modes = {"error": "error", "drop_block": "drop", None: default}
    return modes[binding.get("prefix_mismatch_behavior")]


def has_binding_beta(headers):
    return BINDING_BETA in (beta.strip() for beta in headers.get("anthropic-beta", "").split(","))


def open_turn(turns):
    """The first assistant message since the last user message that answered no call."""
    first = None
    for turn in turns:
        if turn.role == "user" and not turn.of("tool_result"):
            first = None
        elif turn.role == "assistant" and first is None:
            first = turn
    return first


def opening_type(turn):
    return next((block["type"] for block in turn.blocks if block["type"] != "compaction"), None)


def _signature(block):
    return block.get("signature" if block["type"] == "thinking" else "data")


@lru_cache(maxsize=20_000)
def _short(text):
    return digest(text)[:8]


def _text(block):
    return _short(block.get("thinking"))


def _thinks(blocks, index):
    return 0 <= index < len(blocks) and blocks[index]["type"] in THINKING


class Chain:
    """Follows a conversation block by block, checking old thinking and signing new."""

    def __init__(self, provider, mode, head):
        self._provider = provider
        self._mode = mode
        self.head = head
        self.prefix = head
        self._previous = ""
        self._dropping = False
        self.kept = 0
        self.transformations = []

    def extend(self, block_hash):
        self.prefix = link(self.prefix, block_hash)
        self._dropping = False

    def restart(self, prefix):
        self.prefix, self._previous = prefix, ""

    def check_latest(self, turns):
        latest = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
        replies = {}
        for block in latest.of(*THINKING) if latest else []:
            if fields := self._provider.signer.unseal(_signature(block) or ""):
                seal = Seal(*fields)
                if seal.text != _text(block):
                    raise Refusal("T1", _MODIFIED)
                replies.setdefault((seal.reply, seal.count), []).append(seal.index)
        if any(order != list(range(count)) for (_, count), order in replies.items()):
            raise Refusal("T1", _MODIFIED)

    def replay(self, message, i, j):
        """Checks one thinking block, and says whether the model is shown it."""
        blocks, path = as_blocks(message["content"]), f"messages.{i}.content.{j}"
        seal = self._verify(blocks[j], path)
        rule = self._broken_rule(seal, blocks, j) if seal and self._mode != "unchecked" else None
        if rule and self._mode == "error":
            raise Refusal(
                rule,
                f"{path}: Invalid `signature` in `thinking` block. The block is bound to a "
                "different conversation.",
            )
        if rule or self._dropping:
            self._dropping = self._mode == "drop"
            kind = "thinking_dropped" if self._dropping else "thinking_mismatch_allowed"
            self.transformations.append(
                {"type": kind, "path": path, "reason": "prefix_binding_mismatch"}
            )
        else:
            self.kept += 1
        if not self._dropping:
            self._previous = _short(_signature(blocks[j]))
        return not self._dropping

    def sign(self, blocks, j, model, reply_id):
        block = blocks[j]
        if not _signature(block):
            places = [index for index in range(len(blocks)) if _thinks(blocks, index)]
            seal = Seal(
                model=digest(model)[:4],
                prefix=self.prefix,
                previous=self._previous,
                text=_text(block),
                reply=reply_id[-6:],
                index=places.index(j),
                count=len(places),
                joins_previous=int(_thinks(blocks, j - 1)),
                joins_next=int(_thinks(blocks, j + 1)),
            )
            field = "signature" if block["type"] == "thinking" else "data"
            block[field] = self._provider.signer.seal(*seal)
        self._previous = _short(_signature(block))

    def _verify(self, block, path):
        """The block's seal, or None for an accepted foreign one."""
        kind = block["type"]
        rule, field = ("T2", "signature") if kind == "thinking" else ("T3", "data")
        if not (signature := _signature(block)):
            raise Refusal(rule, f"{path}.{kind}.{field}: Field required")
        if self._provider.passes_as_foreign(signature):
            return None
        fields = self._provider.signer.unseal(signature)
        if not fields or Seal(*fields).text != _text(block):
            raise Refusal(rule, f"{path}: Invalid `{field}` in `{kind}` block")
        return Seal(*fields)

    def _broken_rule(self, seal, blocks, j):
        if seal.prefix != self.prefix:
            return "P1"
        # The oldest blocks may be left out, but never part of an adjacent run.
        if (self._previous or seal.joins_previous) and seal.previous != self._previous:
            return "P2"
        return "P2" if seal.joins_next and not _thinks(blocks, j + 1) else None
