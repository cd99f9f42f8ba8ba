"""What a tool call does: by its name, or for an unknown tool by the shape of its arguments."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unabridged.core.model.messages import Call, Json

Kind = Literal[
    "read", "edit", "delete", "patch", "shell", "poll", "todos", "task", "question", "plan",
    "skill", "mode", "background", "stop", "wait", "recall", "other",
]  # fmt: skip

_NAMES: dict[Kind, str] = {
    "read": "read read_file view view_file view_image notebookread",
    "edit": "edit write multiedit notebookedit write_file edit_file create_file replace",
    "delete": "delete delete_file remove_file",
    "patch": "apply_patch patch",
    "shell": "bash powershell shell exec_command shell_command local_shell run_shell_command "
    "execute_command",
    "poll": "write_stdin wait taskoutput bashoutput agentoutputtool",
    "todos": "todowrite update_plan write_todos",
    "task": "taskcreate taskupdate",
    "question": "askuserquestion question questionnaire request_user_input ask_user",
    "plan": "exitplanmode plan_exit",
    "skill": "skill activate_skill",
    "mode": "enterplanmode enterworktree exitworktree",
    "background": "task agent subagent spawn_agent monitor workflow",
    "stop": "taskstop killshell killbash close_agent",
    "wait": "wait_agent",
    "other": "grep glob find ls list webfetch websearch toolsearch sendmessage croncreate lsp "
    "grep_search list_directory read_many_files web_fetch google_web_search invoke_agent",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
CODE_MODE = ("exec", "execute")
STATEFUL_SHELLS = ("Bash", "PowerShell")
"""Claude Code's shells keep their folder between calls, and always flag a failure."""

PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename", "file")
NEW_KEYS = (
    "new_string", "newString", "newText", "new_str", "new_text", "new_source", "content",
    "contents", "file_text", "insert_text", "code_edit",
)  # fmt: skip
OLD_KEYS = ("old_string", "oldString", "oldText", "old_str", "old_text")
COMMAND_KEYS = ("command", "cmd")
FOLDER_KEYS = ("workdir", "cwd", "dir_path")
HANDLE_KEYS = ("session_id", "cell_id", "task_id", "bash_id", "shell_id", "agentId", "target", "id")
# Such arguments show that a path is not in the working tree.
_REMOTE_KEYS = ("repo", "repository", "repository_full_name", "owner", "url", "bucket")
_READS = re.compile(r"read|view|open|cat\b")

_OWN_TOOL = re.compile(
    r"(?:^|[_./])ctx[_./]{1,2}(grep|describe|expand|ask|edit|annotate|compact|note)$"
)
_RECALL_VERBS = ("grep", "describe", "expand", "ask")
_OWN_COMMAND = re.compile(
    r"(?:^|[;&|(\n]|\b(?:uvx|run|-m) )[ \t]{0,8}(?:[\w./~-]{0,200}/)?unabridged (\w+)"
)
PATCH_START = "*** Begin Patch"
_PATCH_FILE = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)

# The closing quote is optional, so that an unclosed string is scanned only once.
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?"""
_SCRIPT_TOKEN = re.compile(
    rf"""\btools\.(?P<tool>[\w.]{{1,100}})\(|(?:["']?\b(?P<key>\w{{1,40}})["']?\s{{0,4}}:\s{{0,20}})?"""
    rf"""(?P<value>{_STRING}|\b\d+)""",
    re.DOTALL,
)
# A limit, since the script's whole result is read once for each of its calls.
_MOST_SCRIPT_CALLS = 200
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class Action:
    kind: Kind
    name: str
    fields: Json = field(default_factory=dict)

    def text(self, *keys: str) -> str:
        """The first of these arguments that is text."""
        return first_text(self.fields, keys)

    @property
    def handle(self) -> str:
        """The id of the running command or agent that this call is about."""
        return next((str(self.fields[key]) for key in HANDLE_KEYS if key in self.fields), "")

    @property
    def is_hosts(self) -> bool:
        """Whether the host itself runs this tool, so that no server words its errors."""
        return self.name.lower() in _KINDS

    @property
    def has_framed_output(self) -> bool:
        """Whether only the host can start a line of the result.

        Claude Code and OpenCode 1, known by their name for a path, number each line of a file.
        """
        if self.kind in ("read", "edit"):
            return self.is_hosts and bool(self.text("file_path", "filePath", "notebook_path"))
        return self.is_hosts and self.kind in ("plan", "mode", "question", "todos")

    @property
    def command(self) -> str:
        words = self.fields.get("command")
        return shlex.join(map(str, words)) if isinstance(words, list) else self.text(*COMMAND_KEYS)

    def objects(self, *keys: str) -> list[Json]:
        """The objects in the first of these arguments that is a list."""
        items = next((v for key in keys if isinstance(v := self.fields.get(key), list)), [])
        return [item for item in items if isinstance(item, dict)]


@dataclass(frozen=True)
class Change:
    path: str
    old: str = ""
    new: str = ""
    deleted: bool = False
    moved_from: str = ""


def first_text(fields: Json, keys: Sequence[str]) -> str:
    for key in keys:
        if isinstance(value := fields.get(key), str):
            return value
    return ""


def strings(value: object, depth: int = 0) -> Iterator[str]:
    """Every text value in a call's arguments."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < 8:
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item, depth + 1)


def _own_verb(name: str) -> str:
    """Which of our tools a name stands for, if any."""
    return own[1] if (own := _OWN_TOOL.search(name)) else ""


def _by_shape(name: str, fields: Json) -> Kind:
    if any(text.lstrip().startswith(PATCH_START) for text in strings(fields)):
        return "patch"
    if first_text(fields, PATH_KEYS) and not any(key in fields for key in _REMOTE_KEYS):
        if any(fields.get(key) is not None for key in (*NEW_KEYS, "edits")):
            return "edit"
        if "delete" in name or "remove" in name:
            return "delete"
        return "read" if _READS.search(f"{name} {fields.get('command')}") else "other"
    if any(fields.get(key) for key in COMMAND_KEYS):
        return "shell"
    return "todos" if isinstance(fields.get("todos"), list) else "other"


def _action(name: str, fields: Json) -> Action:
    if _own_verb(name):
        return Action("recall", name, fields)
    short = re.split(r"__|[./]", name)[-1].lower()
    # Another server's tool may share a name with a host's; only the host's can speak for the user.
    known = None if name.startswith("mcp_") else _KINDS.get(short)
    action = Action(known or _by_shape(short, fields), name, fields)
    if action.kind == "shell" and "unabridged " in action.command:
        verbs = _OWN_COMMAND.findall(action.command)
        if any(verb in (*_RECALL_VERBS, "checkpoint") for verb in verbs):
            return Action("recall", name, fields)
    return action


def _literal(source: str) -> str:
    if source.isdigit():
        return source
    try:
        return str(json.loads(source, strict=False))
    except ValueError:
        return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), source[1:-1])


def _script_actions(script: str) -> list[Action]:
    """The calls in code-mode JavaScript, with those of their arguments that are literals."""
    calls: list[tuple[str, Json]] = []
    patches = []
    for token in _SCRIPT_TOKEN.finditer(script):
        if token["tool"]:
            if len(calls) == _MOST_SCRIPT_CALLS:
                return []
            calls.append((token["tool"], {}))
        elif (value := _literal(token["value"])).lstrip().startswith(PATCH_START):
            patches.append(Action("patch", "apply_patch", {"input": value}))
        elif calls and token["key"]:
            calls[-1][1].setdefault(token["key"], value)
    others = [action for call in calls if (action := _action(*call)).kind != "patch"]
    return (patches if len(others) < len(calls) else []) + others


def actions(call: Call) -> list[Action]:
    """One action, or for code mode one for each call in the script."""
    fields = call.fields or {"input": call.arguments}
    script = first_text(fields, ("input", "code"))
    if call.name in CODE_MODE and script:
        return _script_actions(script) or [Action("other", call.name, fields)]
    return [_action(call.name, fields)]


def changes(action: Action) -> list[Change]:
    """What an edit, a delete or a patch does to each file, if it succeeds."""
    path = action.text(*PATH_KEYS)
    if action.kind == "delete":
        return [Change(path, deleted=True)] if path else []
    if action.kind == "edit":
        edits = action.objects("edits") or [action.fields]
        old, new = ("\n".join(first_text(e, keys) for e in edits) for keys in (OLD_KEYS, NEW_KEYS))
        return [Change(path, old, new)] if path and (old != new or not old) else []
    patch = next((text for text in strings(action.fields) if PATCH_START in text), "")
    pieces = _PATCH_FILE.split(patch)
    found: list[Change] = []
    for verb, name, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        lines = body.split("\n")
        old, new = ("\n".join(x[1:] for x in lines if x[:1] in (" ", sign)) for sign in "-+")
        source = found.pop().path if verb == "Move to" and found else ""
        found.append(Change(name.strip(), old, new, verb == "Delete File", source))
    return [c for c in found if c.old != c.new or not c.old or c.moved_from]


def paths(action: Action) -> list[str]:
    """The files that a call names."""
    patched = [change.path for change in changes(action)] if action.kind == "patch" else []
    return [path for path in (*patched, action.text(*PATH_KEYS)) if path]


def is_recall(call: Call) -> bool:
    """Whether a call fetches from our own log."""
    if "ctx" not in call.name and "ctx" not in call.arguments and "unabr" not in call.arguments:
        return False
    for action in actions(call):
        verbs = [verb] if (verb := _own_verb(action.name)) else _OWN_COMMAND.findall(action.command)
        if action.kind == "recall" and any(verb in _RECALL_VERBS for verb in verbs):
            return True
    return False


def _note_action(call: Call) -> Action | None:
    if not call.name.endswith("note") and not (call.name in CODE_MODE and "note" in call.arguments):
        return None
    return next((each for each in actions(call) if _own_verb(each.name) == "note"), None)


def is_note(call: Call) -> bool:
    """Whether it calls our tool `note`. Only the handover that is made from it is verified."""
    return _note_action(call) is not None


def note_in(call: Call) -> str:
    """The text that a call gives to our tool `note`; empty for any other call."""
    if not (action := _note_action(call)):
        return ""
    if text := action.text("text"):
        return text
    # A script may put the text in a variable first.
    script = first_text(call.fields or {"input": call.arguments}, ("input", "code"))
    literals = (token["value"] for token in _SCRIPT_TOKEN.finditer(script))
    return _literal(max(filter(None, literals), key=len, default='""'))


def own_tool(verb: str, tool_names: Sequence[str], system_text: str = "") -> str:
    """The name under which this request offers one of our tools, or nothing.

    Code mode has no tool list; its callable tools are declared in the system text.
    """
    for name in tool_names:
        if _own_verb(name) == verb:
            return name
    has_scripts = any(name in CODE_MODE for name in tool_names)
    return f"tools.mcp__ctx__{verb}" if has_scripts and f"mcp__ctx__{verb}" in system_text else ""


def has_shell(tool_names: Sequence[str]) -> bool:
    return any(name == "exec" or _action(name, {}).kind == "shell" for name in tool_names)
