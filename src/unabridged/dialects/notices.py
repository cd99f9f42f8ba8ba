"""What a host says once and expects to stay in view: modes, rule files, skills and tasks.

A notice is known by how a text of the host's opens. What follows may quote a file or an agent.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from unabridged.core.ledger.facts import Noted, Notice
from unabridged.core.model.messages import Message, json_object
from unabridged.core.text import captured
from unabridged.dialects import words
from unabridged.dialects.tools import Action

_PLAN_ON = "plan mode is on, so plan only and change nothing"
_PLAN_OFF = "plan mode has ended (exited), and its limits no longer apply"
PLAN_MODE_ENDED = Notice("mode", "plan", _PLAN_OFF)

# A mode's name, the hosts' wording, and ours, into which the wording's groups go.
_MODES = [
    (name, re.compile(rf"[#\s]{{0,8}}(?:{wording})", re.IGNORECASE), state)
    for name, wording, state in (
        (
            "plan",
            r"Plan mode (?:is |still )(?:still )?(?:active|on)\b|Re-entering Plan Mode"
            r"|Entered plan mode|Plan Mode - System Reminder|You are in Plan mode"
            r"|<collaboration_mode>\s?# Plan Mode",
            _PLAN_ON,
        ),
        (
            "plan",
            r"(?:You have )?Exited Plan Mode|You are NO LONGER in Plan mode"
            r"|Your operational mode has changed from plan to",
            _PLAN_OFF,
        ),
        (
            "plan",
            r"<collaboration_mode>\s?# Collaboration (?:Mode|Style): ([\w ]{1,30})",
            "{} mode is on, and plan mode is off",
        ),
        ("auto", r"Auto Mode (?:is |still )?Active", "auto mode is on"),
        ("auto", r"(?:You have )?Exited Auto Mode", "auto mode has ended (exited)"),
        ("delegate", r"Delegate Mode\n", "delegate mode is on"),
        ("delegate", r"Exited Delegate Mode", "delegate mode has ended (exited)"),
        ("brief", r"Brief mode is now (enabled|disabled)", "brief mode is {}"),
        (
            "worktree",
            r"\w{1,12} worktree at:? (\S{1,300}?)\.?(?:\s|$)",
            "the session works in the worktree {}",
        ),
        ("worktree", r"Exited (?:and removed )?worktree", "the session has left its worktree"),
        (
            "date",
            r"(?:The date has changed\. )?Today's date is now:? ([\w -]{1,30})",
            "the date is {}",
        ),
    )
]

# The line above each rule file: Claude Code's, then OpenCode's, then Codex's.
_RULE_FILE = re.compile(
    r"^(?:Contents of (\S[^\n]{0,500}?)(?: \([^()\n]{1,200}\))?:(?=\s)"
    r"|(?:The instructions changed:\n|New instructions apply from:\n)?Instructions from: (.{1,500})"
    r"|# AGENTS\.md instructions(?: for .{1,500})?$)",
    re.MULTILINE,
)
_RULE_FILES_PREFACE = ("As you answer the user's questions", "Codebase and user instructions")
_RULE_FILE_CHANGE = re.compile(r"The instructions from (.{1,500}?) (no longer apply|changed)\.")
_CODEX_RULES_GONE = "The previously provided AGENTS.md instructions no longer apply."
_LONGEST_RULE_FILE = 40_000

_SKILL = re.compile(
    r'<skill(?:_content)? name="([^"\n]{1,100})"|<skill>\s{0,4}<name>([^<\n]{1,100})<'
    r"|Base directory for this skill: (?:[^\n]{0,500}[\\/])?([^\\/\n]{1,100})"
)
_SKILL_FILE = "SKILL.md"

_ID = r"([\w/@.-]{0,99}\w)"
# How the result of a call that goes on in the background opens, by the kind of call.
_STARTED = {
    "shell": re.compile(
        r"Command (?:was manually backgrounded by user with|(?:did not complete [^\n]{1,80})?"
        rf"(?:was )?moved to the background \((?:shell )?) ?ID: {_ID}"
    ),
    "background": re.compile(
        rf"(?:Async agent launched|Spawned) successfully[^\n]{{0,300}}\s{{1,4}}agent_?[iI]d: {_ID}"
        rf"|Monitor started \(task {_ID}|Workflow launched in background\. Task ID: {_ID}"
        rf"|The subagent is working in the background \(sessionID: {_ID}"
        rf'|<task id="{_ID}" state="running"|\{{\s?"(?:agent_id|task_name)":\s?"{_ID}"'
    ),
}
_BACKGROUND_KEYS = ("run_in_background", "background")
_ENDED = re.compile(
    r"(?:(?:\[SYSTEM NOTIFICATION|A background agent completed)[^<]{0,2000})?"
    rf"<(?:task|bash|agent)-notification>\s{{0,8}}<(?:task|shell|agent)-id>{_ID}<"
    r"(?:(?!<summary>|<result>|<event>).){0,2000}?<status>(?!running|pending)"
    rf"|Background (?:Bash|Shell) {_ID} [^\n]{{0,2000}}\(status: (?!running)"
    rf'|<subagent_notification>\s?\{{\s?"agent_(?:path|id)":\s?"{_ID}"'
    rf"|Message Type: FINAL_ANSWER\nTask name: [^\n]{{1,200}}\nSender: {_ID}"
    rf'|<(?:task id|shell id|subagent sessionID)="{_ID}" state="(?!running)',
    re.DOTALL,
)


def ended_task(name: str) -> Notice:
    return Notice("task", name, ended=True)


def modes(text: str) -> list[Notice]:
    found = ((name, wording.match(text), state) for name, wording, state in _MODES)
    return [
        Notice("mode", name, state.format(*match.groups())) for name, match, state in found if match
    ]


def _rule_files(text: str) -> Iterator[Notice]:
    if change := _RULE_FILE_CHANGE.match(text):
        if change[2] == "changed":
            yield Notice("rule file", f"{change[1]} (a change to it)", text[change.end() :])
        else:
            yield Notice("rule file", change[1], ended=True)
    if not (_RULE_FILE.match(text) or text.startswith(_RULE_FILES_PREFACE)):
        return
    titles = list(_RULE_FILE.finditer(text))
    ends = [*(title.start() for title in titles[1:]), len(text)]
    for title, end in zip(titles, ends, strict=False):
        body = text[title.end() : end].strip()
        if path := title[1] or title[2]:
            yield Notice("rule file", path.strip(), body[:_LONGEST_RULE_FILE])
        else:
            # Codex sends all its files as one text, which replaces the last.
            body = body.removeprefix("<INSTRUCTIONS>").removesuffix("</INSTRUCTIONS>").strip()
            gone = body.startswith(_CODEX_RULES_GONE)
            yield Notice("rule file", "AGENTS.md", body[:_LONGEST_RULE_FILE], ended=gone)


def _notices(text: str) -> list[Notice]:
    if ended := _ENDED.match(text):
        return [ended_task(captured(ended))]
    return [*modes(text), *_rule_files(text)]


def in_message(message: Message) -> Iterator[Notice | Noted]:
    """From a user or system message."""
    for text in words.hosts_texts(message):
        if skill := _SKILL.match(text):
            yield Noted("skill", captured(skill).strip())
        elif found := _notices(text):
            yield from found
        elif message.role == "system" and not text.startswith("<"):
            # A system message may join several notices, with no tag around each.
            yield from (mode for paragraph in text.split("\n\n") for mode in modes(paragraph))


def in_result(result: Message, actions: list[Action]) -> list[Notice]:
    """From the reminders that end a result. Unless the tool cannot print one, they are doubted."""
    found = [each for text in words.closing_reminders(result) for each in _notices(text)]
    if found and actions and all(action.has_framed_output for action in actions):
        return found
    return [replace(each, doubted=True) for each in found]


def skill_in(path: str) -> str:
    """Pi and Codex load a skill by reading its file."""
    folder, name = posixpath.split(path)
    return posixpath.basename(folder) if name == _SKILL_FILE else ""


def running_task(actions: list[Action], text: str) -> str:
    """The id under which a call goes on in the background, if its result says that it does."""
    for action in actions:
        if action.kind == "poll" and "<status>running<" in text[:300]:
            return action.handle
        if action.kind in _STARTED and (started := _STARTED[action.kind].match(text)):
            return captured(started)
    return ""


def is_unasked(actions: list[Action], text: str) -> bool:
    """Whether a foreground command says that it went to the background. It could print that."""
    asked = any(each.fields.get(key) for each in actions for key in _BACKGROUND_KEYS)
    # Codex's tools put a header of their own above the output.
    is_bare = text.startswith("Command ") or any(each.name.lower() == "bash" for each in actions)
    return is_bare and not asked


def finished_agents(text: str) -> list[str]:
    """Those that Codex's `wait_agent` reports."""
    states = json_object(text).get("status")
    if not isinstance(states, dict):
        return []
    return [name for name, state in states.items() if state not in ("running", "pending_init")]
