"""Claims that a check passes, held against the checks that failed."""

import re

from unabridged.core.ledger.facts import Checked
from unabridged.core.ledger.phrases import folded
from unabridged.core.summaries.verification.evidence import Evidence
from unabridged.core.summaries.verification.summary_parts import SummaryPart
from unabridged.core.summaries.verification.wording import words

_SUBJECTS = {
    "test": r"tests|test suite|suite|specs|failing test",
    "build": r"build|compilation|(?:code|project)(?= (?:now )?(?:compiles|builds))",
    "lint": r"lint\w*|type[- ]?check\w*",
}
_SUCCEEDS = (
    r"(?:\b(?:pass(?:es|ed|ing)?|succeed(?:s|ed)|successful(?:ly)?|green|clean(?:ly)?|fixed"
    r"|resolved|compiles|builds|works)\b|✅|✓|\bno (?:\w+ )?(?:errors|failures|failing tests)\b"
    r"|\bno tests (?:are )?(?:now |still )?failing\b)"
)
# The group is atomic: "handed" fits two alternatives, and each such word would double the work.
_LINKS = (
    r"(?:\W++(?>(?:now|all|are|is|were|was|ha\w+|been|r[au]ns?|and \w+|still|again|also|\w+ed)\b))*"
)
# "The export tests" are some tests; "the tests" are all of them.
_WHOLE = r"(?:^|[:(]|\b(?:all|the|and|now|full|whole|entire|both|that|with|unit|\d+))\W{0,20}"
_HEDGE = re.compile(
    r"\b(?:not|never|until|unless|if|whether|once|should|must|will|would|may|might|needs?|verify"
    r"|ensure|confirm|make|get|earlier|initially|previously|before|other|only|asked|want\w*|goal"
    r"|expected|claimed|fail(?:s|ed)|unverified|to (?:pass|be|check|see)|base(?:line| branch))\b"
    r"|n't"
)
_PURPOSE = re.compile(r"(\b(?:remain\w*|next|needs?|must|should|will)\b[^;]*?) so\b[^;]*")
_AIM = re.compile(r"\b(?:next|pending|to ?do|goal|purpose)\b")


def false_success(part: SummaryPart, summary: str, evidence: Evidence) -> str:
    """The failure that a sentence denies, or nothing."""
    text = folded(part.text)
    is_listed_aim = _AIM.search(folded(part.lead)) and part.marker.strip()
    is_aim = is_listed_aim or part.section.startswith(("next", "purpose", "agreed"))
    if not evidence.failing or (is_aim and not re.search(r"\b(?:now|passed)\b", text)):
        return ""
    text = _PURPOSE.sub(r"\1", text)
    for clause in re.split(r"[;,] |\band (?=all\b|the\b|`)|\b(?:so|but)\b", text):
        claim = re.search(_SUCCEEDS, clause)
        if not claim or _HEDGE.search(re.sub(r"`[^`]*`", "", clause)):
            continue
        for number, failure in reversed(evidence.failing):
            kinds = {check.kind for check in failure.checks}
            passes = [at for at, check in evidence.passes if check.kind in kinds]
            if not _is_about(clause, failure, bool(passes) and passes[-1] > number):
                continue
            # A summary may tell of an earlier pass, if it dates the pass or tells of the failure
            # afterwards.
            passes = [at for at in passes if at >= evidence.first]
            dated = any(f" m{at - step} " in words(text) for at in passes for step in (0, 1))
            told = re.search(r"\bfail(?:s|ed|ing)\b", folded(summary).partition(clause)[2])
            excepted = re.search(r"\b(?:except|apart from)\b|\bbut\b.*\bfail|\b[1-9]\d* fail", text)
            if not (dated or excepted or (passes and told and claim[0] == "passed")):
                return f"`{failure.checks[0].command}` failed at m{number} and has not passed since"
    return ""


def _is_about(clause: str, failure: Checked, passed_since: bool) -> bool:
    """After a pass of the same kind, only naming what failed is a sure contradiction."""
    commands = [folded(check.command) for check in failure.checks]
    if any(words(test) in words(clause) for test in failure.tests):
        return True
    if passed_since:
        return any(f"`{command}`" in clause for command in commands)
    names = [*commands, *(check.tool for check in failure.checks)]
    kinds = "|".join(_SUBJECTS[check.kind] for check in failure.checks)
    subject = rf"(?:checks|ci|everything|errors|failures|{kinds})\b"
    whole = (
        rf"{_WHOLE}{subject}{_LINKS}\W+{_SUCCEEDS}|\bno (?:errors|failures|failing tests) remain"
        r"|\bno tests (?:are )?(?:now |still )?failing"
        rf"|{_SUCCEEDS}(?: all| the| failing| remaining)+ {subject}(?!'| in | for | of )"
    )
    return any(words(name) in words(clause) for name in names) or bool(re.search(whole, clause))
