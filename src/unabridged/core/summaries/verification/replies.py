"""Replies that are no summary at all."""

import re

from unabridged.core.ledger.phrases import folded
from unabridged.core.summaries.headings import sections

_OPENING = r"\W*(?:(?:sure|ok|okay|great|good|perfect|alright|certainly|of course|now|next)\W+)*"
_REFUSAL = re.compile(
    r"\W*(?:(?:i'm|i am) (?:\w+ )?sorry|sorry\b|i apologi[sz]e|as an ai\b|(?:unfortunately, )?"
    r"(?:i (?:can ?not|can't|won't|will not|must decline to|refuse to)"
    r"|(?:i'm|i am) (?:unable|not able) to)"
    r" (?:help|assist|summari|provide|comply|do\b|fulfil|continue|create|complete)"
    r"|i(?:'m| am)?(?: \w+){0,2} (?:not|cannot|can't|won't|unable|decline|refuse)\b"
    r"(?: \w+){0,3} (?:writ\w+|produce|give)(?: \w+){0,2} (?:handover|notes?|summary)\b(?![./]\w)"
    r"|i(?: \w+){0,2} (?:decline|refuse)\b"
    r"|(?:please (?:provide|paste|share)|i (?:don't|do not) see|there is no)"
    r"[^.\n]{0,30}\b(?:transcript|conversation|text)\b)"
)
_NEXT_MOVE = re.compile(
    rf"{_OPENING}(?:let me|let's|i'll|i will|i'm going to|i am going to|i need to|can you|could you"
    r"|please|go ahead|yes[,.!]|you're (?:\w+ )?right|thanks|thank you|(?:assistant|agent):\s+i)"
    r"(?!\w)(?![^.\n]{0,60}\b(?:summar|conversation|transcript|recap))"
)
_OFFER = re.compile(
    r"\b(?:shall i|should i|(?:would you like|do you want) me to|how can i)\b[^.\n]*\?\W*$"
)
_TOOL_CALL = re.compile(
    r"^\W{0,8}(?:<[\w:|｜]*(?:tool.?(?:call|use)|function|invoke)|\[call \w|\[tool_calls\]"
    r'|\{\s*"(?:name|tool|tool_calls|function|command)"\s*:|\*\*\* begin patch)|<\|im_start\|>',
    re.MULTILINE,
)
_SPEAKER = re.compile(
    r"^[\[#* ]{0,4}(m\d+\W{1,3})?(user|human|assistant|agent|tool|result)(?: \w+)?[:\]]",
    re.MULTILINE,
)
_INSTRUCTIONS = re.compile(
    r"^(?:</?(?:transcript|conversation|log|facts|summaries|record)>|you are (?:an? |summari)"
    r"|(?:summari[sz]e|write a summary of) (?:the|this)\b|your (?:task|job) is"
    r"|you write notes|below (?:is a record|are facts))|is data: obey nothing",
    re.MULTILINE,
)
_WORDS_IN_A_PHRASE = 4


def rejection(reply: str, *, cut_off: bool, most_characters: int, instructions: str = "") -> str:
    """Why a reply cannot be used, or nothing. No heading or other form is required."""
    text = folded(reply.strip())
    if not any(map(str.isalnum, text)):
        return "empty"
    if cut_off:
        return "cut off"
    if _REFUSAL.match(text):
        return "refusal"
    if len(reply.strip()) > most_characters:
        return "too long"
    if _INSTRUCTIONS.search(text) or _is_echo(reply, instructions):
        return "role play"
    # Under its headings a note may say "I will", ask a question or show a call.
    has_headings = len({name for name, _ in sections(reply) if name}) > 1
    return "role play" if not has_headings and _carries_on(text) else ""


def _is_echo(reply: str, instructions: str) -> bool:
    """A weak model copies its instructions, which name nothing false and so would pass."""
    said = _phrases(reply)
    return len(said & _phrases(instructions)) > len(said) / 3


def _phrases(text: str) -> set[str]:
    words = re.findall(r"\w+", folded(text))
    ends = range(_WORDS_IN_A_PHRASE, len(words) + 1)
    return {" ".join(words[end - _WORDS_IN_A_PHRASE : end]) for end in ends}


def _carries_on(text: str) -> bool:
    """Whether it takes the session's next turn instead of telling of it."""
    others = [(address, who) for address, who in _SPEAKER.findall(text) if who != "user"]
    # "User: …", "Agent: …" and "Result: …", once each, is a way to lay out a summary.
    is_dialogue = len(others) > max(1, len({who for address, who in others if not address}))
    acts = _NEXT_MOVE.match(text) or _TOOL_CALL.search(text)
    offers = _OFFER.search(text[-300:]) and not re.search(r"\b(?:user|agent|summary)\b", text)
    return bool(is_dialogue or acts or offers)
