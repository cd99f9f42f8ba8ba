"""Turns the messages of one branch into facts. A call counts only once its result is known."""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from unabridged.core.ledger.facts import (
    Checked,
    Fact,
    FileAction,
    Named,
    Noted,
    Notice,
    Said,
    Source,
    Step,
    Todo,
    Todos,
    Touched,
)
from unabridged.core.ledger.files import is_absolute, relative, resolve
from unabridged.core.ledger.names import declared_in, methods_in, names_in
from unabridged.core.model.messages import Message
from unabridged.core.text import captured, preview
from unabridged.dialects import notices, plans, questions, results, tools, words
from unabridged.dialects.git import git_notes, worktrees
from unabridged.dialects.paths import Spellings, is_windows
from unabridged.dialects.powershell import is_powershell
from unabridged.dialects.requests import STATED_FOLDER
from unabridged.dialects.results import Outcome
from unabridged.dialects.shell import SEARCHES, UNKNOWN, Command, Script
from unabridged.dialects.shell_effects import script_effects
from unabridged.dialects.tools import Action
from unabridged.dialects.verdicts import judge

_FOLDER_RESET = re.compile(r"Shell cwd was reset to (.+)\s*\Z")
_FENCED_COMMAND = re.compile(r"```(?:\w{0,20}bash\w{0,20}|sh)?\n(.+?)\n```\s*\Z", re.DOTALL)
_SUBJECT_KEYS = ("pattern", "query", "url", "skill", "description", "subject", "address", "name")
_ENTERED_WORKTREE = re.compile(r"worktree at (\S{1,500}?)\.?(?:\s|$)")
_LABEL_LENGTH = 140
# A limit, since a reader is copied often and not every task is seen to end.
_MOST_RUNNING = 32


@dataclass
class _Pending:
    """A call whose result has not come, or has not all come."""

    actions: list[Action]
    label: str
    commands: list[Command] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    folder: str | None = None
    """The working folder after the call, for a shell that keeps its folder between calls."""

    def has(self, *kinds: tools.Kind) -> bool:
        return any(action.kind in kinds for action in self.actions)


def _named(text: str, source: Source, paths: tuple[str, ...] = ()) -> list[Fact]:
    methods = methods_in(text) if paths else frozenset()
    return [Named(names, source, paths, methods)] if (names := names_in(text)) else []


def _stated_folder(text: str) -> str:
    # A tag may close on the same line.
    stated = (captured(each).partition("</")[0] for each in STATED_FOLDER.finditer(text))
    folders = (resolve("", each.strip()) for each in stated)
    return next(filter(is_absolute, folders), "")


class FactReader:
    def __init__(self, root: str = "") -> None:
        self._root = self._folder = resolve("", root) if root else ""
        self._start = self._root
        """Where the host now takes relative paths to begin."""
        self._spellings = Spellings(self._root)
        self._flagging_shells = set(tools.STATEFUL_SHELLS)
        """The tools known to report every failure, so that no report means success."""
        self._calls: dict[str, _Pending] = {}
        self._running: dict[str, _Pending] = {}
        self._last_prose = ""
        self._expects_summary = False
        self._expects_skill = False

    def copy(self) -> "FactReader":
        """An independent reader in the same state."""
        return copy.deepcopy(self)

    def read(self, message: Message) -> list[Fact]:
        if message.role == "assistant":
            return self._step(message)
        facts = self._result(message) if message.role == "tool" else self._user(message)
        return [self._spellings.respell(f) if isinstance(f, Touched) else f for f in facts]

    def _user(self, message: Message) -> list[Fact]:
        facts: list[Fact] = []
        is_output = message.text.startswith(("<observation>", "<returncode>"))
        if words.is_host_summary(message):
            self._expects_summary = words.OPENCODE_SUMMARY_PROMPT in words.blocks(message)
            facts.append(Noted("host summary"))
        elif is_output and words.is_injected(message.text):
            return self._observation(message)
        for block in words.blocks(message):
            if block.startswith(words.INTERRUPTIONS):
                facts.append(Noted("interrupted"))
            elif (not self._root or "<cwd>" in block) and (folder := _stated_folder(block)):
                if message.role == "user" and not words.is_injected(block):
                    continue
                self._start = self._folder = folder
                if not self._root:
                    self._root, self._spellings = self._start, Spellings(self._start)
                    facts.append(Noted("root", self._root))
        spoken = list(words.human_words(message, self._expects_skill))
        self._expects_skill = self._expects_skill and message.role == "system"
        for said in spoken:
            facts += [said, *_named(said.text, "user")]
        return [
            *facts,
            *plans.approved_in(message, self._last_prose),
            *self._heard(notices.in_message(message)),
        ]

    def _heard(self, found: Iterable[Notice | Noted]) -> Iterator[Fact]:
        for fact in found:
            if isinstance(fact, Notice) and fact.kind == "task" and not fact.doubted:
                self._running.pop(fact.name, None)
            yield fact

    def _observation(self, message: Message) -> list[Fact]:
        """Some agents have no tools: a fenced command ends the step, and the user role answers."""
        fence = self._last_prose.rfind("```", 0, -3)
        command = _FENCED_COMMAND.match(self._last_prose, max(fence, 0))
        pending = self._pending([Action("shell", "", {"command": command[1]})] if command else [])
        self._last_prose = ""
        return [Noted("observation"), *self._settle(pending, message)]

    def _step(self, message: Message) -> list[Fact]:
        is_summary = self._expects_summary and not message.calls
        self._expects_summary = self._expects_skill = False
        if is_summary:
            return [Step(""), Noted("host summary")]
        self._last_prose = prose = words.agent_words(message)
        facts = _named(prose, "prose")
        labels = []
        for call in message.calls:
            pending = self._calls[call.id] = self._pending(tools.actions(call))
            labels.append(pending.label)
            if call.name in tools.CODE_MODE and not pending.has("recall"):
                # The script's own names, such as its tools and their options, are needed again.
                facts += _named(re.sub(r"\\[nt]", " ", call.arguments), "call")
            for action in pending.actions:
                if action.kind == "recall":
                    continue  # A name in a note or a query may be the model's invention.
                text = "\n".join(tools.strings(action.fields))
                facts += _named(text, "call", tuple(map(self._path, tools.paths(action))))
        return [Step(prose, tuple(labels)), *facts]

    def _path(self, path: str) -> str:
        return self._spellings.spell(resolve(self._start, path))

    def _pending(self, actions: list[Action]) -> _Pending:
        pending = _Pending(actions, "; ".join(map(self._label, actions[:3])))
        for action in actions:
            if action.kind == "shell":
                keeps_folder = action.name in tools.STATEFUL_SHELLS
                start = self._folder if keeps_folder else self._start
                if folder := action.text(*tools.FOLDER_KEYS):
                    start = resolve(start, folder) or UNKNOWN
                script = Script(action.command, start, self._runs_powershell(action))
                for command in script.commands:
                    command.folder = self._spellings.spell(command.folder)
                if pending.commands:
                    pending.commands[-1].then = ";"
                pending.commands += script.commands
                pending.folder = script.folder if keeps_folder else None
        return pending

    def _runs_powershell(self, action: Action) -> bool:
        if isinstance(action.fields.get("command"), list):
            return False  # A list of words names its own shell.
        if action.name.lower() == "powershell" or is_powershell(action.command):
            return True
        return is_windows(self._root) and action.name != "Bash" and "<<" not in action.command

    def _label(self, action: Action) -> str:
        if action.kind == "shell":
            command = action.command[:1000].removeprefix(f"cd {self._root} && ")
            if self._root:
                command = command.replace(f"{self._root}/", "")
            return f"`{preview(command, _LABEL_LENGTH)}`"
        places = [relative(self._root, self._path(path)) for path in tools.paths(action)]
        subject = [action.text(*_SUBJECT_KEYS), *(place for place in places if place != self._root)]
        if action.kind == "background" and not any(subject):
            subject = [action.text("task_name", "message", "prompt")]
        if action.kind in ("other", "stop", "wait") and not any(subject):
            subject = [f"{key}={preview(str(value), 50)}" for key, value in action.fields.items()]
        return preview(" ".join([action.name, *subject]), _LABEL_LENGTH)

    def _result(self, message: Message) -> list[Fact]:
        pending = self._calls.pop(message.call_id, None)
        if pending is None or pending.has("recall") or words.is_cleared(message):
            return []
        facts: list[Fact] = []
        # Hosts fold a mid-turn message into the end of a result, where any tool could print one.
        if folded := words.folded_words(message):
            facts.append(Noted("unverified", folded))
        if (refusal := results.refusal(message, pending.actions)) is None:
            facts += self._settle(pending, message)
            return [*facts, *self._heard(notices.in_result(message, pending.actions))]
        typed, sure = refusal
        feedback = words.without_context(typed)
        if not sure:
            return [*facts, Noted("failed call", pending.label), Noted("unverified", feedback)]
        facts.append(Noted("refused", pending.label))
        if feedback:
            facts += [Said(feedback, "refusal"), *_named(feedback, "user")]
        return facts

    def _settle(self, pending: _Pending, message: Message) -> list[Fact]:
        is_script = message.text.startswith("Script ") and not pending.has("read")
        is_shell = is_script or pending.has("shell", "poll")
        ended = results.outcome(message, is_shell, pending.has("edit", "patch"))
        polls = [action.handle for action in pending.actions if action.kind == "poll"]
        handle = ended.running or notices.running_task(pending.actions, message.text)
        facts: list[Fact] = [notices.ended_task(each) for each in polls if each != handle]
        for polled in polls:
            pending = self._running.pop(polled, pending)
        if pending.folder is not None and not ended.aborted and "cd:" not in ended.output[:200]:
            reset = _FOLDER_RESET.search(ended.output[-600:])
            self._folder = resolve("", reset[1].strip()) if reset else pending.folder
            pending.folder = None
        pending.outputs.append(ended.output)
        if handle:
            self._running[handle] = pending
            if len(self._running) > _MOST_RUNNING:
                del self._running[next(iter(self._running))]
            if handle not in polls:
                doubted = notices.is_unasked(pending.actions, message.text)
                facts.append(Notice("task", handle, pending.label, doubted=doubted))
            return facts + _named(ended.output, "output")
        if len(pending.outputs) > 1:
            ended = replace(ended, output="".join(pending.outputs))
        if ended.failed and not pending.commands:
            return [*facts, Noted("failed call", pending.label)]
        if not ended.failed:
            for action in pending.actions:
                facts += self._effects(action, ended.output)
        if pending.commands and not ended.aborted:
            facts += self._shell(pending, ended)
        elif pending.commands:
            facts.append(Noted("failed call", pending.label))
        read = tuple(f.path for f in facts if isinstance(f, Touched) and f.action == "read")
        if len(read) == 1 and len(facts) == 1:
            facts = [Touched(read[0], "read", declared_in(read[0], ended.output))]
        facts += [Noted("skill", name) for path in read if (name := notices.skill_in(path))]
        if not pending.has("todos", "task"):
            facts += _named(ended.output, "output", read)
        return facts

    def _effects(self, action: Action, output: str) -> Iterator[Fact]:
        match action.kind:
            case "read" if path := action.text(*tools.PATH_KEYS):
                if "<type>directory</type>" not in output[:600]:
                    yield Touched(self._path(path), "read")
            case "edit" | "patch" | "delete":
                yield from self._changes(action, self._start)
            case "shell" if tools.PATCH_START in action.command and "Success." in output:
                yield from self._changes(action, self._path(action.text(*tools.FOLDER_KEYS)))
            case "todos" if any(isinstance(value, list) for value in action.fields.values()):
                yield Todos(tuple(map(_todo, action.objects("todos", "plan"))))
            case "task":
                created = re.match(r"Task #(\w+) created", output)
                name = created[1] if created else str(action.fields.get("taskId", ""))
                yield Todos((Todo(action.text("subject"), action.text("status"), name),), False)
            case "question":
                asked = action.objects("questions") or [action.fields]
                yield from questions.answers(asked, words.without_context(output))
            case "plan":
                yield from plans.approved_by(action, words.without_context(output))
            case "mode":
                yield from notices.modes(output)
                self._follow_worktree(action, output)
            case "stop":
                yield from self._heard([notices.ended_task(action.handle)])
            case "wait":
                yield from self._heard(map(notices.ended_task, notices.finished_agents(output)))
            case "skill":
                self._expects_skill = output.startswith("Launching skill")
                yield Noted("skill", action.text("skill", "name", "command"))

    def _follow_worktree(self, action: Action, output: str) -> None:
        if action.name == "ExitWorktree":
            self._start = self._folder = self._root
        elif action.name == "EnterWorktree" and (found := _ENTERED_WORKTREE.search(output[:1000])):
            self._start = self._folder = self._path(found[1])
            self._spellings.add_worktree(self._start)

    def _changes(self, action: Action, folder: str) -> Iterator[Touched]:
        for change in tools.changes(action):
            path = resolve(folder, change.path)
            declared = declared_in(path, change.new)
            earlier = declared_in(path, change.old)
            kept = set(re.findall(r"\w+", change.new)) if earlier else set()
            removed = tuple(name for name, _ in earlier if name not in kept)
            source = change.moved_from and resolve(folder, change.moved_from)
            effect: FileAction = "deleted" if change.deleted else "modified"
            yield Touched(path, effect, declared, removed, source)

    def _shell(self, pending: _Pending, ended: Outcome) -> Iterator[Fact]:
        status, commands = ended.status, pending.commands
        tool = pending.actions[0].name
        if status and ended.output.rstrip().endswith(f"xited with code {status}"):
            self._flagging_shells.add(tool)
        elif status is None and tool in self._flagging_shells:
            status = 0
        for folder in filter(None, worktrees(commands, ended.output)):
            self._spellings.add_worktree(folder)
        verdicts = judge(commands, ended.output, status)
        check_failed = any(isinstance(each, Checked) and not each.passed for each in verdicts)
        yield from script_effects(commands, ended.output, status, check_failed)
        yield from verdicts
        if status and not check_failed and commands[-1].program not in SEARCHES:
            yield Noted("failed call", pending.label)
        yield from git_notes(commands, ended.output, status)


def _todo(item: dict[str, object]) -> Todo:
    text = tools.first_text(item, ("content", "step", "subject", "description", "text", "title"))
    return Todo(text, str(item.get("status") or "pending"), "", str(item.get("priority") or ""))
