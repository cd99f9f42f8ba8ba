"""Which of the user's messages to keep when not all fit, and which take back an earlier one."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from unabridged.core.ledger import phrases
from unabridged.core.ledger.facts import Said
from unabridged.core.terms import rough_stem

_MOST_SENTENCES = 30
_REPEATED_SHARE = 0.6
# A word in no more sentences than this is rare enough to tie them together by itself.
_RARE = 4
_MOST_AMENDMENTS = 6

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+|\d+")
_PLAIN_WORDS = (
    "the and but for you your our are was were has have had not don does did can could would "
    "will should must always never only any all with from into that this these those there here "
    "what when where which who why how its they them then than too also just now use make sure "
    "please let yes yeah yep yup nope okay ahead one some more very really much again about out "
)
_PLEASANTRIES = (
    "thanks thank thx cheers great nice cool good fine perfect awesome excellent lovely wonderful "
    "brilliant amazing neat sweet wow haha lol hmm hello hey morning evening night bye sorry "
    "appreciate appreciated helpful interesting understood noted alright lgtm looks sounds makes "
    "sense got see well done job work lot far going continue proceed carry danke merci gracias"
)
_EMPTY = frozenset(f"{_PLAIN_WORDS} {_PLEASANTRIES}".split())
_SOCIAL = re.compile(
    r"\b(?:thanks?|thx|cheers|appreciated?|haha|lol|wow|hello|hey|sorry|nice|cool|great|lovely"
    r"|awesome|perfect|interesting|by the way|btw|anyway|i|my|me)\b"
)
# Rules that have no keyword: a ban, a general order, or a fact stated in the present tense.
_STANDING = re.compile(
    r"(?:no|all|every|each|any|use|none|nothing|nobody|everything|call me) \w|.*\bonly\W*$"
    r"|(?!(?:i|it|that|this|these|those|there|here|you|he|she|they|what|which|who|how|why)\b)"
    r"(?:\S+ ){1,6}(?:is|are|stays?|remains?|go(?:es)?|lives?|belongs?|uses?|needs?|should)\b"
)
_TAKES_BACK = re.compile(
    r"\b(?:chang(?:e|ed) (?:of|my|our|the) (?:plans?|minds?|rules?)|(?:scratch|disregard) (?:that|"
    r"what|the|my)|(?:forget|ignore) (?:that|what|about|(?:the|my) (?:earlier|last|previous|rule))"
    r"|never ?mind|no longer|any ?more|from (?:now|here) on|after all|on second thoughts?"
    r"|take (?:that|it) back|i was wrong|new rule|(?:correction|update)(?=:)|supersed\w+|revoked?"
    r"|lifted|vazgeçtim|artık)\b"
)
# What puts one thing in another's place often names only the new one.
_REPLACES = re.compile(
    r"^(?:actually|rather)\b|\binstead\W*$|\b(?:switch(?:ed|ing)?|go(?:ing)? back) (?:over )?to\b"
    r"|\bwe(?:'ve| have|'re| are)? (?:now )?(?:moved|moving|migrated|changed) (?:over )?to\b"
    r"|\b(?:stop(?:ped)? using|as of (?:now|today)|going forward)\b"
)
_AMENDS = re.compile(r"\b(?:actually|instead|now|not|no|except|unless|wait|stop|\w+n't)\b")


class Worth(IntEnum):
    CHAT = 0
    """Also a near-repeat of a later message."""
    REPEATED_RULE = 1
    ASIDE = 2
    REQUEST = 3
    RULE = 4


class Sentence(NamedTuple):
    message: int
    """The index of its message."""
    text: str
    stems: frozenset[str]
    worth: Worth
    takes_back: bool
    replaces: bool
    amends: bool


def _stems(plain: str) -> frozenset[str]:
    words = (word for word in _WORD.findall(plain) if word not in _EMPTY and not word.isdigit())
    return frozenset(rough_stem(word) for word in words if len(word) > 2 or not word.isascii())


def _sentence(message: int, text: str, is_rule: bool) -> Sentence:
    plain = phrases.folded(text).lstrip("-*• ")
    stems, takes_back = _stems(plain), bool(_TAKES_BACK.search(plain))
    replaces = bool(stems and _REPLACES.search(plain)) and not plain.endswith("?")
    if takes_back or replaces or (stems and is_rule):
        worth = Worth.RULE
    elif not stems:
        worth = Worth.CHAT
    elif plain.endswith("?"):
        worth = Worth.ASIDE
    elif _STANDING.match(plain):
        worth = Worth.REQUEST if _SOCIAL.search(plain) else Worth.RULE
    else:
        worth = Worth.ASIDE if _SOCIAL.search(plain) else Worth.REQUEST
    amends = worth is Worth.RULE or bool(_AMENDS.search(plain))
    return Sentence(message, text, stems, worth, takes_back, replaces, amends)


def _word_pairs(text: str) -> set[tuple[str, str]]:
    """Numbers are all alike, so that messages which only count up are repeats."""
    words = ("0" if word.isdigit() else word for word in _WORD.findall(phrases.folded(text)))
    return set(pairwise(["", *words]))


class Ranking:
    """The user's messages, by index. Wording only hints, so this orders them and labels none."""

    def __init__(self, messages: Sequence[Said], rules: Container[str]) -> None:
        """`rules` are the sentences that a keyword marks."""
        self._messages = messages
        self._sentences = [
            [
                _sentence(index, text, text in rules)
                for text in islice(phrases.typed_sentences(said.text), _MOST_SENTENCES)
            ]
            for index, said in enumerate(messages)
        ]

    @cached_property
    def worths(self) -> list[Worth]:
        worths = []
        later: set[tuple[str, str]] = set()
        for said, sentences in zip(self._messages[::-1], self._sentences[::-1], strict=True):
            worth = max((each.worth for each in sentences), default=Worth.ASIDE)
            if said.manner == "answer":
                worth = Worth.RULE
            elif worth is Worth.RULE and all(
                _word_pairs(each.text) <= later for each in sentences if each.worth is Worth.RULE
            ):
                worth = Worth.REPEATED_RULE
            pairs = {pair for each in sentences for pair in _word_pairs(each.text)}
            is_repeat = bool(pairs) and len(pairs & later) >= _REPEATED_SHARE * len(pairs)
            if is_repeat and worth in (Worth.ASIDE, Worth.REQUEST):
                worth = Worth.CHAT
            later |= pairs
            worths.append(worth)
        return worths[::-1]

    def best_first(self) -> list[int]:
        return sorted(range(len(self._messages)), key=lambda i: (self.worths[i], i), reverse=True)

    @cached_property
    def _by_stem(self) -> dict[str, list[Sentence]]:
        """Sentences in order, under each of their stems, and under "" if they take back."""
        found = defaultdict(list)
        for worth, sentences in zip(self.worths, self._sentences, strict=True):
            for sentence in sentences if worth >= Worth.ASIDE else ():
                for stem in (*sentence.stems, "") if sentence.takes_back else sentence.stems:
                    found[stem].append(sentence)
        return found

    @cached_property
    def _amending(self) -> dict[str, list[Sentence]]:
        return {stem: [s for s in each if s.amends] for stem, each in self._by_stem.items()}

    @cached_property
    def _replacing(self) -> list[Sentence]:
        return [each for sentences in self._sentences for each in sentences if each.replaces]

    def amendments(self, index: int, rule: str = "") -> list[Sentence]:
        """Later sentences that may change a rule of this message, or else any of its rules.

        They speak of the same thing, or are the next to take something back or to replace it.
        The likeliest come first.
        """
        rules = [_sentence(index, rule, True)] if rule else self._sentences[index]
        stems = {stem for each in rules if each.worth is Worth.RULE for stem in each.stems}
        found: set[Sentence] = set()
        for stem in stems:
            sharing = self._by_stem.get(stem, [])
            if len(sharing) > _RARE:
                sharing = self._amending[stem]
            found.update(_first_and_last_after(sharing, index))
        if stems:
            found.update(_first_and_last_after(self._by_stem.get("", []), index)[:1])
            found.update(_first_and_last_after(self._replacing, index)[:1])

        rare = {stem for stem in stems if len(self._by_stem.get(stem, [])) <= _RARE}

        def likelihood(sentence: Sentence) -> tuple[int, bool, int, str]:
            shared = len(sentence.stems & stems) + len(sentence.stems & rare)
            shared += 2 if sentence.takes_back or sentence.replaces else 0
            return shared, sentence.amends, sentence.message, sentence.text

        return sorted(found, key=likelihood, reverse=True)[:_MOST_AMENDMENTS]


def _first_and_last_after(sentences: list[Sentence], index: int) -> list[Sentence]:
    start = bisect_right(sentences, index, key=lambda sentence: sentence.message)
    return [*sentences[start : start + 2], *sentences[max(start + 2, len(sentences) - 2) :]]
