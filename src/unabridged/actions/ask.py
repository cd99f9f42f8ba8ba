"""ask: a separate reader answers a question from the log."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from unabridged.actions.action import MODEL_SETTINGS, Action, ActionError, Parameter
from unabridged.actions.caller import Caller, Presenter
from unabridged.actions.calls import tool_definitions
from unabridged.actions.recall import SCOPE, has_home, run_describe, run_grep
from unabridged.actions.results import FLATTEN, OMIT_NONE, Result
from unabridged.actions.summaries import with_a_model
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Call
from unabridged.recall.grep import Hit, Hits
from unabridged.recall.relevance import relevant
from unabridged.store.events import AskEvent, CapEvent
from unabridged.summarize import prompt
from unabridged.summarize.reports import WorkReport

if TYPE_CHECKING:
    from unabridged.summarize.client import Client
    from unabridged.summarize.subject import Subject

ASK_CALLS = 8
# One page, since asking for a second would run the reader again.
LONGEST_FINDINGS = 3500
LEAST_ASK, MOST_ASK = 500, 40_000
_TOOLS = ("grep", "describe", "expand")


@dataclass
class ReaderReport(WorkReport):
    findings: str | None = None


@dataclass(frozen=True)
class NoReader:
    """No model was available, or there was nothing for one to read."""

    findings: None = None
    problem: None = None


@dataclass(frozen=True)
class Asked(Result):
    report: ReaderReport | NoReader = field(metadata=FLATTEN)
    excerpts: Hits | None = field(metadata=FLATTEN)
    """In place of findings. They hold no hit if nothing bears on the question."""
    narrowed: str | None = field(default=None, metadata=OMIT_NONE)
    """Why fewer sessions were searched than were asked for."""


def run_ask(
    caller: Caller,
    question: str,
    *,
    address: str | None,
    tokens: int,
    presenter: Presenter,
    scope: str = "session",
) -> Asked:
    from unabridged.engine.background.jobs import Job

    if not LEAST_ASK <= tokens <= MOST_ASK:
        raise ActionError(f"tokens takes a number from {LEAST_ASK} to {MOST_ASK}")
    if not question.strip():
        raise ActionError("the question is empty")
    if not has_home(caller, scope):
        # A reader's model and its cost belong to a session, and this folder has none.
        return Asked(NoReader(), Hits(_excerpts(caller, question, scope)))
    if narrowed := caller.restriction() if scope == "all" else None:
        scope = "project"
    reader = replace(
        caller,
        session_id=caller.session().id,
        is_model=True,
        in_host=True,
        confined=scope == "session",
        recall_scope=scope,
    )
    task = question
    if address:
        # A wrong address is refused before anything is paid for.
        run_describe(reader, address)
        task += f"\nStart at {address}."
    hits = _excerpts(reader, question, scope)
    report: ReaderReport | NoReader = NoReader()
    if hits or address:
        job = Job(_Reading(reader, scope, presenter, task, hits, tokens).run, exclusive=False)
        arguments = {"question": question, "address": address, "scope": scope, "tokens": tokens}
        report = with_a_model(caller, "ask", arguments, job, ReaderReport) or report
    return Asked(report, None if report.findings else Hits(hits), narrowed)


@dataclass(frozen=True)
class _Reading:
    caller: Caller
    """Whom the reader's tools answer."""
    scope: str
    presenter: Presenter
    task: str
    hits: list[Hit]
    tokens: int

    async def run(self, subject: "Subject", client: "Client") -> ReaderReport:
        from unabridged.summarize.client import Capped, Unavailable

        problem = "the reader gave no answer"
        try:
            async with asyncio.timeout(client.settings.ask_timeout):
                found = (await self._read(client))[:LONGEST_FINDINGS]
        except (Capped, Unavailable, TimeoutError) as error:
            limit = "time" if isinstance(error, TimeoutError) else "tokens"
            found, problem = "", str(error) or f"the reader ran out of {limit}"
            if not isinstance(error, Unavailable):
                subject.record(CapEvent(work="ask"))
        subject.record(AskEvent(answered=bool(found)))
        return ReaderReport(self.caller.shown(found)) if found else ReaderReport(problem=problem)

    async def _read(self, client: "Client") -> str:
        from unabridged.summarize.client import Capped, Declined
        from unabridged.summarize.reading import investigate

        asked, system = self.caller.shown(self.task), prompt("ask")
        tools = [tool for tool in tool_definitions() if tool["name"] in _TOOLS]
        try:
            return await investigate(
                client, "ask", system, asked, tools, self._call, calls=ASK_CALLS, tokens=self.tokens
            )
        except (Capped, Declined):
            if client.expenses.output:
                raise
        # With no room for tools, or a server that has none, the excerpts go with the question.
        hits = list(self.hits)
        while hits:
            excerpts = self.presenter.as_text(Hits(hits))
            if client.count(f"{system} {asked} {excerpts}") <= self.tokens - 20:
                return (await client.say("ask", system, f"{asked}\n{excerpts}")).text
            hits.pop()
        raise Capped

    def _call(self, call: Call) -> str:
        if call.name not in _TOOLS:
            return "No such tool."
        fields = call.fields
        if call.name == "grep" and not fields.get("scope"):
            fields = fields | {"scope": self.scope}
        try:
            return self.presenter.call_tool(self.caller, call.name, fields)
        except PlainError as error:
            return str(error)


def _excerpts(caller: Caller, question: str, scope: str) -> list[Hit]:
    """The hits of `grep` that bear on the question."""
    searched = run_grep(
        caller, question, regex=False, literal=False, role=None, tool=None, scope=scope, limit=8
    )
    return relevant(caller.store, question, searched.found.hits)


ACTIONS = (
    Action(
        "ask",
        "Have a separate reader search the stored log and answer a question, with addresses.",
        run_ask,
        parameters=(
            Parameter("question", "What to find out.", positional=True, required=True),
            Parameter("address", "Where the reader should start."),
            SCOPE,
            Parameter("tokens", "The most that the reader may read, 500 to 40000.", int, 10_000),
        ),
        is_tool=True,
        read_only=True,
        settings=MODEL_SETTINGS,
        takes_presenter=True,
    ),
)
