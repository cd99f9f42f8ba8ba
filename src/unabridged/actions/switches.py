"""budget, on and off."""

from dataclasses import dataclass

from unabridged.actions.action import Action, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.core.settings.table import read_setting
from unabridged.store.events import RequestEvent


@dataclass(frozen=True)
class Budget(Result):
    session: str
    budget: int | None
    """None once it has gone back to the configured one."""


@dataclass(frozen=True)
class Switched(Result):
    session: str
    mode: str


def run_budget(caller: Caller, value: str | None) -> Budget:
    session = caller.session()
    if value == "default":
        caller.store.set_setting(session.id, "budget", None)
        return Budget(session.id, None)
    if value:
        read_setting("budget", value)
        caller.store.set_setting(session.id, "budget", value)
    return Budget(session.id, session.limits({"budget": value} if value else None).budget)


def _switch(caller: Caller, mode: str) -> Switched:
    session = caller.session()
    caller.store.set_setting(session.id, "mode", mode)
    return Switched(session.id, mode)


def run_on(caller: Caller) -> Switched:
    """In the mode that the session last ran in, if that was one that keeps a budget."""
    requests = caller.store.events(caller.session().id, RequestEvent)
    modes = [each.mode for each in requests if each.mode in ("auto", "mirror", "manual")]
    return _switch(caller, modes[-1] if modes else "auto")


ACTIONS = (
    Action(
        "budget",
        "Show a session's budget, or set it: 64k, 50%, window or default.",
        run_budget,
        parameters=(Parameter("value", "The new budget.", positional=True),),
    ),
    Action("on", "Keep a session inside its budget again.", run_on),
    Action(
        "off",
        "Send a session's whole history, and stop logging it.",
        lambda caller: _switch(caller, "off"),
    ),
)
