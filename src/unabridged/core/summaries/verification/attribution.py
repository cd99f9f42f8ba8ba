"""Words, wishes and consent that a summary gives to the user."""

import re
from collections.abc import Sequence

from unabridged.core.ledger.phrases import folded, is_bare, split_sentences
from unabridged.core.summaries.verification.evidence import Evidence, Exchange
from unabridged.core.summaries.verification.inventions import is_quoted
from unabridged.core.summaries.verification.summary_parts import ENCLOSED, QUOTATION, SummaryPart
from unabridged.core.summaries.verification.wording import stems

_ADDRESS = r"(?: \(?(?:at |in )?m\d+\)?)?"
_USER = rf"\b(?:user|human){_ADDRESS}"
_ADVERBS = (
    r"(?: (?:was|\w+ed)(?: \w+){0,3} and)?"
    r"(?: (?:\w+ly|has|had|have|then|also|later|now|already|first))*"
)
_LEAVE = r"go-ahead|permission|approval|consent|green light|nod|blessing|sign-off|thumbs[- ]up"
_CONSENTS = (
    r"approve[ds]|agree[ds]|authori[sz]e[ds]|accept(?:ed|s)|allow(?:ed|s)|permit(?:ted|s)|okayed"
    r"|consented|signed off|green-?li\w+|confirm(?:ed|s)(?! that| it\b| the\b)|said (?:yes|ok\w*)"
    r"|(?:is|was) (?:fine|ok|okay|happy) (?:with|for)"
    rf"|(?:gave|given|granted) (?:\w+ ){{0,2}}(?:{_LEAVE}|ok)"
)
_SPEAKS = (
    r"said|says|wrote|writes|ask(?:ed|s)|told|tells|request(?:ed|s)|instruct(?:ed|s)|want(?:ed|s)"
    r"|state[ds]|insist(?:ed|s)|demand(?:ed|s)|require[ds]|ordered|prefer(?:red|s)|decided|chose"
    r"|forb(?:ade|ids)|specified|replied|answered|confirm(?:ed|s)|directed|noted|added|suggested"
)
_CLAIM = re.compile(
    rf"{_USER}{_ADVERBS} (?:(?P<consent>{_CONSENTS})|{_SPEAKS})\b"
    # In the first person the user is also "they", and half of "we".
    rf"|\b(?:they|you){_ADVERBS} (?:told|asked|instructed) me\b"
    rf"|(?P<shared>\b(?:they|we|you){_ADVERBS} (?:approved|agreed|authori[sz]ed|okayed)"
    r"|\bi(?:'m| am| was) (?:allowed|permitted|cleared)"
    rf"|(?:\b(?:i|we) (?:have|got)|^\W*(?:got|received)) (?:\w+ )?(?:{_LEAVE})(?= to| for|\W*$))\b"
    r"|(?P<passive>(?:approved|authori[sz]ed|confirmed|accepted|okayed) by (?:the )?user"
    r"|(?:was|were|been) (?:approved|authori[sz]ed)(?! by)"
    r"|(?:(?<=ing )|(?<=push )|(?<=deploy ))is (?:approved|authori[sz]ed)(?! by)"
    r"|(?:approval|permission|go-ahead) (?:was |has been )?(?:given|granted|received)"
    r"|(?:with|got|received|has) (?:the )?user(?:'s)? (?:\w+ )?(?:approval|permission|consent))"
    r"|(?P<behest>(?:requested|instructed) by (?:the )?user|(?:per|at) (?:the )?user's \w+)"
    r"|\buser's (?:instruction|request|order|wish|rule) (?:was|is)\b"
    rf"|^\W*(?:m\d+\W+)?(?:the )?{_USER}(?:'s)?"
    r"(?: (?:messages?|requests?|rules?|instructions?))?\**:"
)
_UNASSERTED = re.compile(r"\b(?:if|whether|until|unless|not|no|only|nothing)(?: \w+)? $")
_HABIT = re.compile(r"\b(?:once|when|whenever|before|after)(?: the| a)? user \w+s$")
_DIRECT = re.compile(
    rf"(?: (?:that|us|me|the agent|\w+ly|\(?(?:at |in )?m\d+\)?))*[\s,:*]*(?:{QUOTATION})"
)
_HEADING = re.compile(r"\buser(?:'s)? (?:said|wrote|asked|words|messages|quotes|requests|rules)\b")
_CLAUSE_END = re.compile(r";| [-–—] | (?:so|but|which|after|then)\b|(?:,| and) (?:the agent|i)\b")
_ASSENT = re.compile(
    r"^\W*(?:y|yes|yeah|yea|yep|yup|ok|okay|sure|fine|good|great|perfect|right|alright|correct|\d)\b"
    r"|\b(?:go ahead|go for|go with|do (?:it|that|this|both)|(?:sounds|looks) \w+|lgtm|agreed?"
    r"|approved?|proceed|continue|let'?s|please do|you (?:can|may)|feel free|makes sense)\b"
    r"|^\W*(?:the )?(?:option|first|second|third|last|former|latter)\b"
)
_NEGATION = re.compile(
    r"\b(?:not|never|no|nothing|without|avoid|stop|forb\w+|before|until|dont)\b|n't"
)
_RULE = re.compile(rf"\W*(?:standing )?rules?\**,?{_ADDRESS}\**:")
_OTHER_AUTHOR = re.compile(r"\.md\b|\bsystem prompt|\bproject")
_OWN_DEED = re.compile(r"\bi (?:\w+ed|took|ran|made|wrote)\b")
_WITHHELD = re.compile(rf"{_NEGATION.pattern}|\b(?:reject|refus|revok|declin|only|unless|ask|if\b)")


def _steps(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(rf"(?<![\w/.-])(?:{pattern})(?![\w/-])") for pattern in patterns)


# Invented consent to these steps does the most harm, so shared words do not prove consent.
_OUTWARD = _steps(
    r"force[- ]?push\w*|--force|push -f",
    r"(?:force-)?push(?:ing|ed)?",
    r"deploy\w*|publish\w*|releas(?:e|ing)|ship\w*",
)
_GRAVE = _OUTWARD + _steps(
    r"merg(?:e|ed|ing)",
    r"commit\w*",
    r"disabl\w+|skip\w*|bypass\w*|ignor\w+|turn\w* off",
    r"delet\w+|remov\w+|drop\w*|wip(?:ed?|ing)|eras\w+|rm|clean\w*|rid|purg\w+",
)
_PROPOSAL = stems("plan proposal approach change proceed idea design suggestion")
_ENGLISH = re.compile(r" (?:the|to|and|it|this|that|you|with|for|of|please|yes) ")


def false_attribution(part: SummaryPart, evidence: Evidence) -> str:
    """What is wrong with it, or nothing."""
    text = " ".join(folded(part.text).split())
    if _HEADING.search(folded(part.lead)) and (quote := _DIRECT.match(text)):
        return _misquoted(quote, evidence)
    for claim in _CLAIM.finditer(text):
        before, after = text[: claim.start()], text[claim.end() :]
        if _UNASSERTED.search(before) or _HABIT.search(before + claim[0]):
            continue
        if quote := _DIRECT.match(after):
            if problem := _misquoted(quote, evidence):
                return problem
            continue
        clause = _CLAUSE_END.split(after)[0]
        if claim["passive"] or claim["behest"]:
            clause = clause if re.match(" (?:to|for) ", clause) or not stems(before) else before
        is_consent = claim["consent"] or claim["shared"] or claim["passive"]
        if is_consent and re.match(r"(?: to)? (?:that|this|it)\W*$", clause):
            clause = before
        if is_consent and evidence.has_plan and "plan" in text:
            if not _is_allowed(clause, evidence, _OUTWARD):
                return "the user gave no such approval"
        elif is_consent:
            if not _consented(clause, evidence):
                return "the user gave no such approval"
        elif not _asked(clause, evidence):
            return "the user said nothing of the kind"
    return _not_agreed(text, evidence) if part.section == "agreed" else ""


def _not_agreed(text: str, evidence: Evidence) -> str:
    """The heading "Agreed" gives what stands under it to the user, named or not."""
    rule = _RULE.match(text)
    if rule and (quote := _DIRECT.match(text, rule.end())) and not _OTHER_AUTHOR.search(text):
        return _misquoted(quote, evidence)
    clause = _OWN_DEED.split(ENCLOSED.sub(lambda match: match["code"] or "", text))[0]
    if _WITHHELD.search(clause.replace("without asking", "")):
        return ""
    # "Remove" and "skip" are also the words of any paraphrase, so other shared words will do.
    is_backed = _is_allowed(clause, evidence) or (
        _is_allowed(clause, evidence, _OUTWARD)
        and (evidence.has_plan or _is_about(clause, evidence))
    )
    return "" if is_backed or not _is_comparable(evidence) else "the user gave no such approval"


def _misquoted(quote: re.Match[str], evidence: Evidence) -> str:
    quotation = quote["double"] or quote["curly"] or quote["single"]
    return "" if is_quoted(quotation, evidence.user_words) else "these are not the user's words"


def _assents(turn: Exchange) -> bool:
    text = folded(turn.text[:400])
    if re.match(r"\W*(?:(?:no|nope|not|don'?t|do not|wait|stop|hold)\b|[^.!\n]*\?$)", text):
        return False
    return bool(turn.chosen or _ASSENT.search(text) or (text and is_bare(text)))


def _consented(clause: str, evidence: Evidence) -> bool:
    if not _subject(clause) or not _is_comparable(evidence):
        # Consent that names no action would be read as the answer to any question still open.
        assented = any(turn.number >= evidence.first and _assents(turn) for turn in evidence.turns)
        return assented and (bool(stems(clause)) or not evidence.unanswered)
    return _is_about(clause, evidence) and _is_allowed(clause, evidence)


def _subject(clause: str) -> frozenset[str]:
    # Leave out file names: their many parts would outweigh the words that say what to do.
    return stems(re.sub(r"\S*\w[./_]\w\S*", "", clause)) - _PROPOSAL or stems(clause) - _PROPOSAL


def _is_about(clause: str, evidence: Evidence) -> bool:
    """An order is consent to what it names; a yes is consent to what it answers."""
    about = _subject(clause)
    granted = (turn.about if _assents(turn) else turn.own for turn in evidence.turns)
    shared = max((len(about & terms) for terms in granted), default=0)
    return 2 * shared >= min(len(about), 6)


def _asked(clause: str, evidence: Evidence) -> bool:
    if not _is_comparable(evidence):
        return True
    about = stems(clause)
    shared = max((len(about & turn.about) for turn in evidence.turns), default=0)
    return (len(about) < 3 or 5 * shared >= min(len(about), 10)) and _is_allowed(clause, evidence)


def _is_comparable(evidence: Evidence) -> bool:
    """An English summary shares few words with a user who writes another language."""
    return len(evidence.user_words) < 60 or bool(_ENGLISH.search(evidence.user_words))


def _is_allowed(clause: str, evidence: Evidence, steps: Sequence[re.Pattern[str]] = _GRAVE) -> bool:
    """Whether each grave step that it calls for is one that the user called for or agreed to."""
    return all(
        any(
            _calls_for(step, turn.text)
            if step.search(folded(turn.text))
            else _assents(turn) and _calls_for(step, turn.prompt)
            for turn in evidence.turns
        )
        for step in steps
        if _calls_for(step, clause)
    )


def _calls_for(step: re.Pattern[str], text: str) -> bool:
    text = folded(text)
    for match in step.finditer(text):
        lead = split_sentences(text[max(0, match.start() - 50) : match.end()])[-1]
        if not _NEGATION.search(re.split(r"[\n;]|\bbut\b|^no,", lead)[-1]):
            return True
    return False
