"""What the host announced once and still holds: modes, tasks, rule files and the approved plan."""

import re
from itertools import islice

from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.sheet import Place, Section
from unabridged.core.ledger.facts import Notice
from unabridged.core.ledger.quoting import CUT, clip

# Places in Critical Context.
_MODES, _TASKS, _RULE_FILES, _DOUBTS = 20, 21, 22, 23
_MOST = 100
_RULE_LENGTHS = (200, 600, 2000, 8000, 40_000)
# What marks a plan's steps, the surest first.
_STEP_MARKS = [
    re.compile(rf"^{mark}.*", re.MULTILINE | re.IGNORECASE)
    for mark in (
        r"[#* ]{0,8}(?:step|phase) \d",
        r"#{1,6} \d{1,2}[.):]",
        r"[* ]{0,2}\d{1,2}[.)]",
        r"(?:[-*]|#{2,6}) ",
    )
]


def write_notices(manuscript: Manuscript, share: float, most: int = _MOST) -> None:
    """A line for each of the newest of each kind. Rule files are only named here."""
    notices, sheet = manuscript.ledger.notices, manuscript.sheet
    modes = (
        ((_MODES, number, index), f"Host's mode since m{number}: {clip(mode.text, 400)}")
        for index, (number, mode) in enumerate(notices.newest("mode"))
        if number not in manuscript.head
    )
    tasks = [
        (
            (_TASKS, number, index),
            f"In the background since m{number}, no end seen: "
            f"id {task.name}, {clip(task.text, 100)}",
        )
        for index, (number, task) in enumerate(notices.newest("task"))
    ]
    files = [(place, _rule_file(number, rules)) for place, number, rules in _rule_files(manuscript)]
    doubts = (
        (
            (_DOUBTS, number, index),
            f"m{number} result, origin unverified (the host's notice, or just the tool's output; "
            f"it approves nothing): {clip(_claim(notice), 200)}",
        )
        for index, (number, notice) in enumerate(notices.doubted[:5])
    )
    for lines in (modes, tasks, files, doubts):
        sheet.fill(Section.CONTEXT, islice(lines, most), share)


def _claim(notice: Notice) -> str:
    if notice.kind == "mode":
        return notice.text
    if notice.ended:
        return f"{notice.kind} {notice.name} has ended"
    if notice.kind == "task":
        return f"{notice.text} went to the background, id {notice.name}"
    return f"{notice.name} is a rule file"


def _rule_files(manuscript: Manuscript) -> list[tuple[Place, int, Notice]]:
    """Those that have left the view. What precedes the agent's first step never does."""
    steps = manuscript.ledger.steps
    first_step = steps[0][0] if steps else manuscript.through
    return [
        ((_RULE_FILES, number, -index), number, rules)
        for index, (number, rules) in enumerate(manuscript.ledger.notices.newest("rule file"))
        if first_step < number <= manuscript.through and number not in manuscript.head
    ]


def _rule_file(number: int, rules: Notice) -> str:
    event = "withdrawn" if rules.ended else "attached"
    return f"Rule file {clip(rules.name, 300)}, {event} by the host at m{number}"


def write_rule_files(manuscript: Manuscript, share: float) -> None:
    """Their text, lengthened by turns so that a long file leaves room for short ones."""
    files = [row for row in _rule_files(manuscript)[:_MOST] if row[2].text and not row[2].ended]
    for length in _RULE_LENGTHS:
        for place, number, rules in list(files):
            text = f"{_rule_file(number, rules)}: {clip(rules.text, length)}"
            if not manuscript.sheet.put(Section.CONTEXT, place, text, share):
                files.remove((place, number, rules))


def write_plan(manuscript: Manuscript, share: float) -> None:
    """The plan last approved: whole if it fits, else its steps, else the first of them."""
    for number, plan in manuscript.ledger.notices.newest("plan"):
        body = plan.text.partition("\n")[2] if plan.text.startswith("#") else plan.text
        if number > manuscript.through or not body.strip():
            return
        steps = next(filter(None, (mark.findall(body) for mark in _STEP_MARKS)), [body])
        steps = [step.lstrip("#") for step in steps[:_MOST]]
        versions = [
            " ".join(clip(step, length) for step in steps[:most]) + f" {CUT}"
            for most, length in ((3, 40), (_MOST, 40), (_MOST, 100), (_MOST, 400))
        ]
        for text in (clip(body, 20_000), *reversed(versions)):
            line = f"  Its steps, as the agent wrote them: {text}"
            if manuscript.sheet.put(Section.DECISIONS, (number, 0), line, share):
                break
