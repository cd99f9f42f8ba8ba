"""sessions, status, on and off."""

import time

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.actions.summaries import permission_for
from unabridged.core.model.messages import Json
from unabridged.core.settings.table import read_setting
from unabridged.core.text import short_count
from unabridged.store.rows import Session


def _facts(caller: Caller, session: Session) -> Json:
    turn = session.last_turn
    return {
        "id": session.id,
        "parent": session.parent or None,
        "host": session.host or None,
        "project": session.project,
        "model": turn.model,
        "created": session.created,
        "updated": session.updated,
        "tokens": turn.reported or turn.tokens,
        "estimated": not turn.reported,
        "budget": turn.budget,
        "revision": turn.revision,
        **caller.store.counts(session.id),
    }


def _size(facts: Json) -> str:
    mark = "~" if facts["estimated"] else ""
    return f"{mark}{short_count(facts['tokens'])} / {short_count(facts['budget'])}"


def run_sessions(caller: Caller, *, all: bool) -> Json:
    everywhere = caller.store.sessions()
    listed = everywhere if all else caller.in_project() or everywhere
    facts = [_facts(caller, session) for session in listed]
    return {"sessions": facts, "elsewhere": len(everywhere) - len(listed)}


def render_sessions(result: Json) -> str:
    if not result["sessions"]:
        return "No session has gone through the proxy yet."
    rows = [("SESSION", "LAST USED", "HOST", "MESSAGES", "VIEW", "FOLDER")] + [
        (
            facts["id"],
            time.strftime("%Y-%m-%d %H:%M", time.localtime(facts["updated"])),
            (facts["host"] or "-") + (" subagent" if facts["parent"] else ""),
            str(facts["messages"]),
            _size(facts),
            facts["project"],
        )
        for facts in result["sessions"]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if result["elsewhere"]:
        lines.append(f"{result['elsewhere']} more in other folders; --all lists them.")
    return "\n".join(lines)


def run_status(caller: Caller) -> Json:
    session = caller.session()
    turn = session.last_turn
    settings = session.turn_settings()
    calls = [event.detail for event in caller.store.events(session.id, ["model_call"])]
    notices = list(caller.store.events(session.id, ["notice", "error"]))
    return _facts(caller, session) | {
        "mode": settings.mode,
        "profile": settings.profile,
        "protocol": turn.request.protocol,
        "mirror": session.system_section.mirror or None,
        "steering": {
            "name": session.system_section.steering,
            "hash": session.system_section.steering_hash,
        }
        if session.system_section.steering
        else None,
        "window": turn.conditions.window,
        "budget_raised": session.told.budget_raised,
        "fixed_tokens": round(turn.conditions.fixed * turn.conditions.factor),
        "host_tokens": turn.host_tokens,
        "calibration": round(turn.conditions.factor, 3),
        "summarizer": {
            **permission_for(caller, session, settings)._asdict(),
            "calls": len(calls),
            "failed": sum(call["failed"] for call in calls),
            "input_tokens": sum(call["input"] for call in calls),
            "output_tokens": sum(call["output"] for call in calls),
        },
        "notices": [{"time": event.time, "text": event.detail["text"]} for event in notices[-3:]],
    }


def _own_calls(summarizer: Json, mode: str) -> str:
    if not summarizer["models"]:
        return f"no model is called: {summarizer['reason']}"
    when = "" if mode == "auto" else f", in mode {mode} only on request"
    return f"the summarizer is {', '.join(summarizer['models'])}{when}: {summarizer['reason']}"


def render_status(facts: Json) -> str:
    window = short_count(facts["window"]) if facts["window"] else "unknown"
    revision = f"r{facts['revision']}" if facts["revision"] else "no revision"
    rows = [
        ("Session", facts["id"] + (f" ({facts['host']})" if facts["host"] else "")),
        ("Folder", facts["project"]),
        ("Model", f"{facts['model'] or 'not named'}, window {window}"),
        ("Mode", f"{facts['mode']}, profile {facts['profile']}"),
        (
            "View",
            f"{_size(facts)} tokens, {revision}; the host sent {short_count(facts['host_tokens'])}",
        ),
        ("Fixed", f"{short_count(facts['fixed_tokens'])} tokens of system prompt and tools"),
        (
            "Log",
            ", ".join(
                f"{name} {facts[name]:,}"
                for name in ("messages", "revisions", "summaries", "patches")
            ),
        ),
    ]
    if facts["mirror"]:
        rows.append(("Mirror", facts["mirror"]))
    if steering := facts["steering"]:
        rows.append(("Steering", f"{steering['name']} ({steering['hash']})"))
    rows.append(("Calls", _own_calls(facts["summarizer"], facts["mode"])))
    if (spent := facts["summarizer"])["calls"]:
        sizes = (
            f"{short_count(spent['input_tokens'])} in, {short_count(spent['output_tokens'])} out"
        )
        rows.append(
            ("Spent", f"{spent['calls']} model calls of our own, {spent['failed']} failed; {sizes}")
        )
    if facts["proposals"]:
        rows.append(("Waiting", f"{facts['proposals']} of your commands, for the next request"))
    rows += [
        ("Notice", f"{time.strftime('%H:%M', time.localtime(notice['time']))} {notice['text']}")
        for notice in facts["notices"]
    ]
    return "\n".join(f"{label:<8} {text}" for label, text in rows)


def status_line(caller: Caller) -> str:
    """`ctx 41k / 64k · r3`. A `~` marks a size that the provider has not confirmed."""
    session = caller.store.session(caller.session_id or "")
    mode = caller.scope.settings_for("", session.settings if session else None).mode
    if mode == "off" or not session:
        return "ctx off" if mode == "off" else "ctx ready"
    facts = _facts(caller, session)
    marks = [f"r{facts['revision']}"] * bool(facts["revision"]) + [mode] * (mode != "auto")
    return " · ".join([f"ctx {_size(facts)}", *marks])


def run_budget(caller: Caller, value: str | None) -> Json:
    session = caller.session()
    if value == "default":
        caller.store.set_setting(session.id, "budget", None)
        return {"session": session.id, "budget": None}
    if value:
        read_setting("budget", value)
        caller.store.set_setting(session.id, "budget", value)
    limits = session.limits({"budget": value} if value else None)
    return {"session": session.id, "budget": limits.budget}


def render_budget(result: Json) -> str:
    size = f"{short_count(result['budget'])} tokens" if result["budget"] else "the configured one"
    return f"The budget of session {result['session']} is {size}."


def _switch(caller: Caller, mode: str) -> Json:
    session = caller.session()
    caller.store.set_setting(session.id, "mode", mode)
    return {"session": session.id, "mode": mode}


def run_on(caller: Caller) -> Json:
    """In the mode that the session last ran in, if that was one that keeps a budget."""
    requests = caller.store.events(caller.session().id, ["request"])
    modes = [mode for each in requests if (mode := each.detail.get("mode")) in ("auto", "mirror")]
    return _switch(caller, modes[-1] if modes else "auto")


ACTIONS = (
    Action(
        "sessions",
        "List the sessions of this folder, the latest first.",
        run_sessions,
        render_sessions,
        (Parameter("all", "List the sessions of every folder.", bool, False),),
        on_session=False,
    ),
    Action("status", "Show a session's size, budget and log.", run_status, render_status),
    Action(
        "budget",
        "Show a session's budget, or set it: 64k, 50%, window or default.",
        run_budget,
        render_budget,
        (Parameter("value", "The new budget.", positional=True),),
    ),
    Action(
        "on",
        "Keep a session inside its budget again.",
        run_on,
        lambda result: f"Session {result['session']} is on from its next request.",
    ),
    Action(
        "off",
        "Send a session's whole history, and stop logging it.",
        lambda caller: _switch(caller, "off"),
        lambda result: (
            f"Session {result['session']} is off from its next request, which will carry "
            "the host's whole history."
        ),
    ),
)
