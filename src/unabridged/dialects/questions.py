"""The user's answers to an agent's question tool, each with its own question."""

import re

from unabridged.core.exact_json import write_json
from unabridged.core.ledger.facts import Said
from unabridged.core.model.messages import Json, json_object

# A limit, since the whole result is searched once for each question.
_MOST_QUESTIONS = 50
_ONE_ANSWER = re.compile(r"User (?:answered|selected|wrote): (.+)", re.DOTALL)
_LABELLED_ANSWER = re.compile(r"^(.{1,100}?): user (?:selected|wrote): ", re.MULTILINE)
_CLOSINGS = (". You can now continue", ". Read the answers carefully")
_NOTES = re.compile(r" (?:user )?notes: ")
_PREVIEW = '" selected preview:'
_UNANSWERED = ("", "Unanswered", "(no option selected)")


def _wording(question: Json) -> str:
    return str(question.get("question") or question.get("title") or question.get("prompt") or "")


def answers(questions: list[Json], text: str) -> list[Said]:
    """From the result of a call that asked these questions."""
    questions = questions[:_MOST_QUESTIONS]
    if isinstance(by_id := json_object(text).get("answers"), dict):
        # Gemini CLI's questions have no id, and go by their place.
        pairs = [
            (_wording(question), _chosen(by_id.get(str(question.get("id", place)))))
            for place, question in enumerate(questions)
        ]
    elif quoted := _quoted(questions, text):
        pairs = quoted
    elif single := _ONE_ANSWER.match(text):
        # With several questions, nothing says which of them this answers.
        pairs = [(" / ".join(map(_wording, questions)), single[1])]
    else:
        pairs = _labelled(questions, text)
    return [Said(answer, "answer", asked) for asked, answer in pairs if answer not in _UNANSWERED]


def _chosen(answer: object) -> str:
    if isinstance(answer, str):
        return answer
    choices = answer.get("answers") if isinstance(answer, dict) else None
    return ", ".join(map(str, choices)) if isinstance(choices, list) else ""


def _quoted(questions: list[Json], text: str) -> list[tuple[str, str]]:
    """Claude Code and OpenCode: `"question"="answer", "question"="answer". You can now …`."""
    marks: list[tuple[int, str]] = []
    last: dict[str, int] = {}
    for asked in map(_wording, questions):
        if (start := text.find(f'"{asked}"=', last.get(asked, -1) + 1)) >= 0:
            last[asked] = start
            marks.append((start, asked))
    marks.sort()
    closing = max(map(text.rfind, _CLOSINGS))
    ends = [*(start for start, _ in marks[1:]), closing if closing > 0 else len(text)]
    return [
        (asked, _unquoted(text[start + len(f'"{asked}"=') : end].removesuffix(", ")))
        for (start, asked), end in zip(marks, ends, strict=False)
    ]


def _unquoted(text: str) -> str:
    """The choice, and the notes that the user typed with it. A preview is the agent's text."""
    choice, *notes = _NOTES.split(text, maxsplit=1)
    if notes and not choice.endswith(('"', ")")) and _PREVIEW not in choice:
        choice, notes = text, []
    choice = choice.partition(_PREVIEW)[0] if _PREVIEW in choice else choice.rpartition('"')[0]
    return "\n".join(filter(None, [choice.removeprefix('"'), *notes]))


def _labelled(questions: list[Json], text: str) -> list[tuple[str, str]]:
    """Pi's questionnaire: a line for each, under its label or its number."""
    asked = {
        str(each.get("label") or f"Q{number}"): _wording(each)
        for number, each in enumerate(questions, 1)
    }
    _, *pieces = _LABELLED_ANSWER.split(text)
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return [(asked[label], answer.strip()) for label, answer in pairs if label in asked]


def late_answers(text: str) -> list[Said]:
    """Codex sends the answers to a question that it did not wait for as a user message."""
    # They come as a list, and `json_object` reads only objects.
    items = json_object(f'{{"items": {text}}}').get("items")
    found = [
        Said(answer if isinstance(answer, str) else write_json(answer), "answer", _wording(item))
        for item in (items if isinstance(items, list) else [items])
        if isinstance(item, dict) and (answer := item.get("answer"))
    ]
    return found or [Said(text, "answer")]
