"""Plans that the user approved."""

import re

from unabridged.core.ledger.facts import Fact, Noted, Notice
from unabridged.core.model.messages import Message
from unabridged.core.text import preview
from unabridged.dialects import words
from unabridged.dialects.notices import PLAN_MODE_ENDED
from unabridged.dialects.tools import Action

_APPROVALS = ("User has approved", "User approved switching to build agent")
_SAVED = re.compile(r"saved to: (.+)")
_OPENCODE_APPROVAL = re.compile(r"The plan at (.{1,500}) has been approved")
_CODEX_APPROVAL = "Implement the plan."
_TITLE_LENGTH = 140


def _approved(plan: str, path: str = "") -> list[Fact]:
    plan = plan.strip()
    title = preview(plan.partition("\n")[0].lstrip("# "), _TITLE_LENGTH)
    label = f"{title} ({path})".strip() if path else title
    return [Noted("plan", label), Notice("plan", "", plan)] if label else []


def approved_by(action: Action, output: str) -> list[Fact]:
    """From the result of the tool that leaves plan mode, which has the user's edits to the plan."""
    if not output.startswith(_APPROVALS):
        return []
    plan = output.partition("# Approved Plan")[2].partition("\n")[2] or action.text("plan")
    saved = _SAVED.search(output[:1000])
    return [PLAN_MODE_ENDED, *_approved(plan, saved[1] if saved else "")]


def approved_in(message: Message, reply: str) -> list[Fact]:
    """From a user message, given the agent's reply before it."""
    if _CODEX_APPROVAL in words.blocks(message):
        return _approved(reply.partition("<proposed_plan>")[2].partition("</proposed_plan>")[0])
    if "has been approved" not in message.text:
        return []
    found = filter(None, map(_OPENCODE_APPROVAL.match, words.hosts_texts(message)))
    return [fact for approval in found for fact in _approved("", approval[1])]
