"""Wording that hints at what a user's sentence does. Hints only rank; all text is quoted."""

import re
from collections.abc import Iterator

_SCANNED_CHARACTERS = 200_000
_LONGEST_SENTENCE = 400
_SHORT_MESSAGE = 40

# An order opens a clause; "I don't understand" and "it doesn't work" do not.
_CLAUSE = r"(?:^|[,;:(-] ?|\b(?:please|and|but|so|also|just|you|we|let's|ok|okay) )"
_NOT_AN_ORDER = r"(?! (?:know|understand|think|see|get|remember|care|worry|mind|have|seem|forget))"

# The first match wins: category, confidence, pattern.
_RULES = [
    (category, confidence, re.compile(pattern))
    for category, confidence, pattern in (
        (
            "prohibition",
            0.9,
            rf"{_CLAUSE}never\b(?! mind)|\b(?:must|should|shall) (?:never|not)\b|\bmustn't"
            r"|\b(?:not allowed to|under no circumstances|asla|sakın|yasak|niemals|nunca|jamais)\b"
            r"|\bникогда\b|禁止|绝不",
        ),
        (
            "requirement",
            0.9,
            rf"{_CLAUSE}always\b|\b(?:must|should always|from now on|going forward|at all times)\b"
            r"|\b(?:ask|wait|check with|tell)\b.{0,40}\b(?:before|until|first)\b"
            r"|\bwait for (?:my|me)\b|\b(?:her zaman|daima|mutlaka|zorunlu|bundan sonra|siempre"
            r"|toujours|всегда)\b|必须|必ず",
        ),
        (
            "prohibition",
            0.8,
            rf"{_CLAUSE}(?:(?:do not|don'?t)\b{_NOT_AN_ORDER}|avoid\b|stop \w+ing\b|no more\b)"
            r"|\bshouldn't\b"
            r"|\bleave\b.{1,40}\b(?:alone|untouched|as is)\b|\bwithout (?:asking|my)\b"
            r"|\b(?:yapma|kullanma|dokunma|değiştirme|silme|ekleme)(?:y[ıi]n)?(?:[.!,]|$)"
            r"|\bistemiyorum\b|不要|しないで",
        ),
        (
            "requirement",
            0.7,
            rf"{_CLAUSE}(?:only|keep|remember|ensure|make sure|don't forget)\b"
            r"|\b(?:use|touch) only\b"
            r"|\b(?:has to|needs to|is required|gerek(?:iyor|li|ir)?|lazım|şart|sadece|yalnızca)\b"
            r"|\wm[ae]l[ıi](?:s[ıi]n|y[ıi]z|d[ıi]r)\b|\w{2}(?:malı|meli)\b",
        ),
        (
            "preference",
            0.6,
            r"\b(?:prefer(?:ably|red)?|i'd rather|i would rather|ideally|instead of|rather than"
            r"|tercih\w*|yerine|olsun)\b",
        ),
    )
]
_CHOICE = re.compile(
    r"\b(?:let's (?:use|go with|keep|stick)|go with|we(?:'ll| will) use|(?:i|we) (?:decided|chose)"
    r"|switch to|stick with|kullanalım|karar verdi[mk]|seçelim)\b|^use\b.{1,60}\binstead\b"
)
_DEFERRAL = re.compile(
    r"\b(?:(?:as|in) a follow[- ]?up|(?:do|fix|handle|add)\b.{1,40}\blater|remind me|still need to"
    r"|next step is|daha sonra|sonra yap\w*)\b"
)
_WAITING = re.compile(
    r"\b(?:(?:i'm|i am|we're|we are|this is|it's) (?:still )?"
    r"(?:blocked (?:on|by)|waiting (?:on|for))|bekliyoru[mz])\b"
)
REMARKS = {"decision": _CHOICE, "follow-up": _DEFERRAL, "blocked": _WAITING}
COMPLAINT = re.compile(
    r"\b(?:(?:i|we) (?:already|just) (?:told|said|asked|explained|discussed|decided)|i told you"
    r"|(?:as|like) i (?:said|told)|you (?:forgot|have forgotten|already (?:did|read|asked))"
    r"|(?:did you|have you) forg[eo]t|(?:don't|do) you remember"
    r"|lost (?:your|the|all) (?:memory|context)|söylemiştim|demiştim|unuttun)"
)
_RESPONSE = re.compile(
    r"\W*(?:yes|yeah|yep|yup|no|nope|ok|okay|sure|go ahead|do (?:it|that|both)|sounds good|agreed"
    r"|option|both|continue|proceed|go on|thanks|devam|evet|hayır|tamam|olur|\d)\b"
)
_GO_AHEAD_WORDS = (
    "yes yeah yep yup nope okay sure ahead let that this both all please sounds looks good great "
    "fine agreed lgtm option continue proceed carry keep going try again retry thanks thank you "
    "and now evet hayır tamam olur devam lütfen oui non sim nein weiter continua давай 继续"
)
_GO_AHEAD = frozenset(_GO_AHEAD_WORDS.split())
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!^\d\.)(?<!• \d\.)\s+(?=\S)|(?<=[。！？])"
)
_PASTED_LINE = re.compile(
    r"\s{4}|\t|\s*(?:[>$+|{}\[<]|//|at \S+ \(|File \"|\d+[:/-]\d|E  |\S+:\d+|[\w.]*(?:[Ee]rror"
    r"|Exception|[Ww]arning|panic|fatal)\b[^ ]*:|[A-Z]{4,5}\b[: ] )"
)


def folded(text: str) -> str:
    """The form that the patterns are written for."""
    return text.replace("İ", "i").lower().replace("’", "'")


def split_sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line.strip()) if sentence]


def typed_sentences(text: str) -> Iterator[str]:
    """The sentences of a message, less what looks like pasted code or logs."""
    for prose in text[:_SCANNED_CHARACTERS].split("```")[::2]:
        for line in prose.splitlines():
            if not _PASTED_LINE.match(line, 0, _LONGEST_SENTENCE):
                yield from (s for s in split_sentences(line) if len(s) <= _LONGEST_SENTENCE)


def rule_in(sentence: str) -> tuple[str, float] | None:
    """The category of a rule-like sentence, and how far its wording can be trusted."""
    plain = folded(sentence).lstrip('-*•"0123456789.) ')
    for category, confidence, pattern in _RULES:
        if pattern.search(plain):
            return category, round(confidence - 0.3 * plain.endswith("?"), 1)
    return None


def is_short(text: str) -> bool:
    # Bytes, since a script with wider characters says more in each.
    return len(text[: _SHORT_MESSAGE + 1].encode(errors="ignore")) <= _SHORT_MESSAGE


def is_bare(text: str) -> bool:
    """Whether a message only agrees, declines or says to go on."""
    if not is_short(text):
        return False
    return all(len(word) < 3 or word in _GO_AHEAD for word in re.findall(r"\w+", folded(text)))


def needs_referent(text: str) -> bool:
    """Whether a message means little without the reply before it."""
    return is_short(text) or bool(_RESPONSE.match(folded(text[:_SHORT_MESSAGE])))


def closing_question(reply: str) -> str:
    """The questions with which a reply ends, if it does; a list of options may follow them."""
    for line in reversed(reply[-600:].splitlines()):
        if asked := [s for s in split_sentences(line) if s.rstrip("*_) ").endswith(("?", "？"))]:
            return " ".join(asked)
        if line.strip() and line.lstrip()[0] not in "-*123456789":
            break
    return ""
