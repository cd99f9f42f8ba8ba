"""Writing one summary: full notes, else terse bullets, else the digest stays. Each is verified."""

import re
from collections.abc import Sequence
from dataclasses import replace

from unabridged.core.ledger.quoting import clip
from unabridged.core.model.messages import Message
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.tree import Summary
from unabridged.core.summaries.verification import (
    Evidence,
    Verdict,
    ground_truth,
    rejection,
    verify,
)
from unabridged.store.events import SummaryEvent
from unabridged.summarize import prompt
from unabridged.summarize.client import Answer, Client
from unabridged.summarize.prune import prune
from unabridged.summarize.subject import Subject

# With the instructions, exploring, parents and second tries, input stays under a quarter.
LEAF_SHARE = 0.15
_LARGEST_INPUT = 12_000
_LONGEST_SUMMARY = 2400
_CHARACTERS_PER_TOKEN = 3.6
_FEWEST_WORDS, _MOST_WORDS, _CHARACTERS_PER_WORD_ASKED = 60, 180, 50


async def write_leaf(subject: Subject, client: Client, leaf: Summary, findings: str) -> Summary:
    messages = subject.messages(leaf.first, leaf.last)
    tokens = min(subject.tokens(leaf) * LEAF_SHARE, _LARGEST_INPUT)
    characters = int(tokens * _CHARACTERS_PER_TOKEN)
    pruned = prune(subject.entries(leaf.first, leaf.last), messages, characters * 4 // 5)
    noted = [
        f"Found on a closer look: {clip(line, 300)}"
        for line in findings.splitlines()
        if any(leaf.first <= int(n) <= leaf.last for n in re.findall(r"\bm(\d{1,9})\b", line))
    ]
    quality = "clipped" if pruned.clipped else "clean"
    subject.trace("prune", summary=leaf.number, characters=sum(map(len, pruned.lines)))
    return await write(subject, client, leaf, messages, [*pruned.lines, *noted[:4]], quality)


async def write_parent(
    subject: Subject, client: Client, parent: Summary, children: Sequence[Summary]
) -> Summary:
    lines = [
        f"{child.label}: {clip(mask_secrets(child.written or child.text), 1200)}"
        for child in children
    ]
    quality = "clean" if all(child.quality == "clean" for child in children) else "derived"
    messages = subject.messages(parent.first, parent.last)
    return await write(subject, client, parent, messages, lines, quality)


async def write(
    subject: Subject,
    client: Client,
    summary: Summary,
    messages: dict[int, Message],
    lines: Sequence[str],
    quality: str,
) -> Summary:
    """The summary with a verified text, or as it was if the model gave none."""
    evidence = subject.evidence(summary, messages)
    record = "\n".join(lines)
    facts = mask_secrets(ground_truth(evidence, max(len(record) // 5, 300)))
    given = "\n".join(filter(None, (subject.background(summary.first), facts)))
    task = f"<facts>\n{given}\n</facts>\n{notes_task(record)}"
    verdict, outcome = None, ""
    for level in ("prose", "terse"):
        instructions = prompt(level)
        answer = await client.say(level, instructions, task)
        verdict, outcome = _check(answer, instructions, evidence, len(task))
        subject.trace("verify", summary=summary.number, level=level, outcome=outcome)
        if verdict:
            break
    if verdict and not verdict.accepted:
        faults = "\n".join(
            f"- {fault.kind}: {clip(fault.detail, 200)}" for fault in verdict.faults[:8]
        )
        notes = f"<facts>\n{given}\n</facts>\n<notes>\n{answer.text}\n</notes>\n"
        instructions = prompt("repair")
        answer = await client.say(
            "repair", instructions, mask_secrets(f"{notes}<faults>\n{faults}\n</faults>")
        )
        verdict, outcome = _check(answer, instructions, evidence, len(task))
        outcome = "repaired by model" if verdict and verdict.accepted else outcome
    score = verdict.score if verdict else None
    subject.record(SummaryEvent(summary.number, outcome, score, covers=subject.tokens(summary)))
    if not verdict or not verdict.accepted:
        return replace(summary, tried=True)
    text = mask_secrets(verdict.text)
    return replace(summary, written=text, quality=quality, score=verdict.score, tried=True)


def notes_task(record: str) -> str:
    """A small record gets short notes, or a model would fill the headings from nothing."""
    words = min(max(len(record) // _CHARACTERS_PER_WORD_ASKED, _FEWEST_WORDS), _MOST_WORDS)
    return f"<record>\n{record}\n</record>\nWrite the notes now, in at most {words} words."


def _check(
    answer: Answer, instructions: str, evidence: Evidence, source_length: int
) -> tuple[Verdict | None, str]:
    if answer.message.calls:
        return None, "rejected: role play"
    most = min(_LONGEST_SUMMARY, source_length)
    if reason := rejection(
        answer.text, cut_off=answer.cut_off, most_characters=most, instructions=instructions
    ):
        return None, f"rejected: {reason}"
    verdict = verify(answer.text, evidence)
    if not verdict.accepted:
        return verdict, "rejected: unfaithful"
    return verdict, "kept" if verdict.text == answer.text else "repaired by rule"
