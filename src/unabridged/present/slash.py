"""Answering a slash command: `/ctx`, or one of another plugin's under `aliases`."""

import sys
from collections.abc import Sequence

from unabridged.actions import CTX_COMMANDS, SHELL_ACTIONS
from unabridged.actions.caller import Caller
from unabridged.actions.calls import read_line
from unabridged.config.aliases import COMMANDS, Call
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import PROFILES
from unabridged.present.calls import run_line, run_typed


def answer(caller: Caller, line: str, models: Sequence[str] | None = None) -> Json:
    """`text`, perhaps with the command line of a `panel` to show instead; or `questions`.

    A host that can ask them gives its provider's `models`, and sends the line again with the
    `words` of each choice after it. An alias comes with its name; /ctx comes without.
    """
    name, typed = [*line.split(maxsplit=1), "", ""][:2]
    if not (command := name.startswith("/") and COMMANDS.get(name[1:])):
        return {"text": run_line(caller, line)}
    call = command.call(typed.strip(), models or ())
    if call.picks and models is not None:
        return {"questions": _questions(caller, models)}
    text = _run(caller, call, command.action)
    if not call.opens_panel:
        return {"text": text}
    panel = ["panel", call.line, f"--session={caller.session().id}"]
    return {"text": text, "panel": [sys.executable, "-P", "-m", "unabridged", *panel]}


def _run(caller: Caller, call: Call, own_action: str) -> str:
    name, rest = [*call.line.split(maxsplit=1), "", ""][:2]
    if name != own_action:
        return run_line(caller, call.line)
    action = CTX_COMMANDS.get(name) or SHELL_ACTIONS[name]
    return run_typed(caller, action, {**read_line(action, rest), **call.given})


def _questions(caller: Caller, models: Sequence[str]) -> list[Json]:
    settings = caller.settings(caller.session())
    writers = {f"as configured ({', '.join(settings.summarizer)})": ""}
    writers |= {model: f"--summarizer={model}" for model in (*models, "none")}
    profiles = {name: name for name in (settings.profile, *PROFILES)}
    return [
        {"title": title, "options": [{"label": k, "words": v} for k, v in options.items()]}
        for title, options in (("Model for the summaries", writers), ("Profile", profiles))
    ]
