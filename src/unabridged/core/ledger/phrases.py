"""Wording that hints at what a sentence does. Hints only rank; all text is quoted."""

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
_OPTION = re.compile(
    r"(?:\b(?:option|approach|choice|alternative|solution|variant|seçenek) #?|#)([1-9]|[a-f])\b"
)
_OPENING_NUMBER = re.compile(r"^\W{0,2}([1-9]|[a-f](?! \w))(?:[.):,]|\b)(?!\w|\.\d)", re.MULTILINE)
_LONE_NUMBER = re.compile(r"(?<![\w.])([1-9]|[b-f])\b(?![.']\w)")
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ORDINAL = re.compile(
    rf"\b({'|'.join(_ORDINALS)})(?: (?:one|option|approach|way)\b|\W*$|,| please)"
)

# The wording of the agent's sentences that give a cause, a choice or a result, and what it adds.
_TELLING = [
    (weight, re.compile(pattern))
    for weight, pattern in (
        (
            1.2,
            r"\b(?:because|since|caus(?:e|es|ed|ing)|due to|so that|that's why|which is why|reason"
            r"|(?:issue|problem|bug|culprit|catch|difference|fix)(?: here)?(?: is| was|:)"
            r"|turns? out|means|explains|otherwise|therefore|çünkü|neden\w*)\b|, so\b|因为",
        ),
        (
            1.0,
            r"\b(?:instead|rather than|decided?|chose|recommend\w*|reject\w*|ruled? out|prefer"
            r"|not worth|trade-?offs?|downside|go with|on purpose|intentional\w*|yerine)\b",
        ),
        (
            0.5,
            r"\b(?:but|however|actually|only|never|not|no longer|without|unless|already|still"
            r"|before|after|when|if)\b|n't\b",
        ),
        (
            0.4,
            r"\b(?:found|confirm\w*|fixed|fails?|failed|wrong|missing|now \w+s|removed|renamed"
            r"|changed|replaced|moved|defaults?)\b",
        ),
        (0.3, r"`|\d\d|\w[_/]\w"),
    )
]
_PLEASANTRY = re.compile(
    r"\W*(?:(?:perfect|great|excellent|good|nice|sure|ok|okay|right|got it|ah|you're|you are"
    r"|(?:now )?i (?:see|understand)|absolutely|exactly)\b[\w' ]{0,24}[.!:]?$"
    r"|here(?:'s| is| are)\b.{0,50}[.:]$"
    r"|(?:summary|changes)(?: of| made)?(?: the)?(?: changes)?:?$)"
)
_INTENTION = re.compile(
    r"\W*(?:(?:now|next|first|then|finally|ok|okay|good|great|also|and),? )*"
    r"(?:let me|let's|i'll|i will|i(?: also)? need to|i'm going to|would you like|want me to"
    r"|do you want|shall i|should i)\b|now (?:update|add|fix|run|check|create|remove|the)\b"
)
_CONTINUATION = re.compile(r"(?:This|That|These|Those|It|They|So|But|However|Instead|Otherwise)\b")
AFTER_STOP = r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)"
"""The place after a sentence's closing mark, which an abbreviation's full stop is not."""
_SENTENCE_END = re.compile(
    rf"{AFTER_STOP}(?<!^\d\.)(?<!^\d\d\.)(?<!^[A-F]\.)(?<!• \d\.)\s+(?=\S)|(?<=[。！？])"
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
            return category, round(confidence - 0.3, 1) if plain.endswith("?") else confidence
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
    opening = folded(text[:_SHORT_MESSAGE])
    # The added character keeps the end of the opening from passing for the end of the message.
    return is_short(text) or any(
        (_RESPONSE.match(opening), _OPTION.search(opening), _ORDINAL.search(f"{opening}_"))
    )


def option_key(label: str) -> str:
    """The same for 2, b and second."""
    if label in _ORDINALS:
        return str(_ORDINALS.index(label) + 1)
    return label if label.isdigit() else str(ord(label) - ord("a") + 1)


def named_options(plain: str) -> list[str]:
    return [option_key(label) for label in _OPTION.findall(plain)]


def picks(answer: str) -> list[str]:
    """The numbers of the options that a message may be choosing."""
    plain = folded(answer[:_LONGEST_SENTENCE])
    numbers = _LONE_NUMBER.findall(plain) if is_short(answer) else []
    labels = [*_OPTION.findall(plain), *_OPENING_NUMBER.findall(plain), *_ORDINAL.findall(plain)]
    return [*dict.fromkeys(map(option_key, [*labels, *numbers]))]


def worth(sentence: str) -> float:
    """How much a sentence of the agent's is likely to tell: 1 if plain, 0 for a mere lead-in."""
    plain = folded(sentence[:_LONGEST_SENTENCE])
    weights = [weight for weight, pattern in _TELLING if pattern.search(plain)]
    if _PLEASANTRY.match(plain):
        return 0
    if _INTENTION.match(plain):
        # What it is about to do matters only for the reason that it gives.
        return 1 if max(weights, default=0) >= 1 else 0
    return 1 + sum(weights)


def continues(sentence: str) -> bool:
    """Whether a sentence leans on the one before it."""
    return bool(_CONTINUATION.match(sentence))


def asks(sentence: str) -> bool:
    return sentence.rstrip("*_) ").endswith(("?", "？"))


def introduces_choice(sentence: str) -> bool:
    """Whether a list that follows a sentence is one to choose from."""
    return asks(sentence) or bool(re.search(r"(?i)\b(?:you|options?|i can|we could)\b", sentence))


def closing_question(reply: str) -> str:
    """The questions with which a reply ends, if it does; a list of options may follow them."""
    for line in reversed(reply[-600:].splitlines()):
        if asked := [s for s in split_sentences(line) if asks(s)]:
            return " ".join(asked)
        if line.strip() and line.lstrip()[0] not in "-*123456789":
            break
    return ""
