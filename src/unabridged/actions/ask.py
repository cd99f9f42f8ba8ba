"""ask: a separate reader answers a question from the log."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from unabridged.actions.action import (
    MODEL_SETTINGS,
    Action,
    ActionError,
    Caller,
    Parameter,
    Presenter,
)
from unabridged.actions.recall import render_grep, run_describe
from unabridged.actions.summaries import with_a_model
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Call, Json
from unabridged.recall.grep import grep
from unabridged.store.search import Filter

if TYPE_CHECKING:
    from unabridged.engine.background.jobs import Job
    from unabridged.summarize.client import Client
    from unabridged.summarize.span import Subject

ASK_SECONDS, ASK_CALLS = 120, 8
# One page, since asking for a second would run the reader again.
LONGEST_FINDINGS = 3500
LEAST_ASK, MOST_ASK = 500, 40_000


def run_ask(
    caller: Caller, question: str, *, address: str | None, tokens: int, presenter: Presenter
) -> Json:
    if not LEAST_ASK <= tokens <= MOST_ASK:
        raise ActionError(f"tokens takes a number from {LEAST_ASK} to {MOST_ASK}")
    if not question.strip():
        raise ActionError("the question is empty")
    reader = replace(
        caller, session_id=caller.session().id, is_model=True, in_host=True, confined=True
    )
    if address:
        run_describe(reader, address)
    arguments = {"question": question, "address": address, "tokens": tokens}
    job = _reading(
        reader, question + (f"\nStart at {address}." if address else ""), tokens, presenter
    )
    result = with_a_model(caller, "ask", arguments, job)
    if result and (result["findings"] or "hits" in result):
        return result
    return (result or {"findings": None, "problem": None}) | _excerpts(reader, question)


def _reading(reader: Caller, task: str, tokens: int, presenter: Presenter) -> "Job":
    from unabridged.engine.background.jobs import Job

    async def job(subject: "Subject", client: "Client") -> Json:
        from unabridged.actions.calls import tool_definitions
        from unabridged.summarize import prompt
        from unabridged.summarize.client import Capped, Declined, Unavailable
        from unabridged.summarize.reading import investigate

        tools = [
            tool for tool in tool_definitions() if tool["name"] in ("grep", "describe", "expand")
        ]

        def run(call: Call) -> str:
            try:
                offered = any(tool["name"] == call.name for tool in tools)
                return (
                    presenter.call_tool(reader, call.name, call.fields)
                    if offered
                    else "No such tool."
                )
            except PlainError as error:
                return str(error)

        async def read() -> str:
            asked, system = reader.shown(task), prompt("ask")
            try:
                return await investigate(
                    client, "ask", system, asked, tools, run, calls=ASK_CALLS, tokens=tokens
                )
            except (Capped, Declined):
                if client.expenses.output:
                    raise
            # With no room for tools, or a server that has none, the excerpts go with the question.
            hits = _excerpts(reader, task)["hits"]
            while (
                hits
                and client.count(
                    f"{system} {asked} {render_grep({'hits': hits, 'truncated': False})}"
                )
                > tokens - 20
            ):
                hits.pop()
            if not hits:
                raise Capped
            excerpts = render_grep({"hits": hits, "truncated": False})
            return (await client.say("ask", system, f"{asked}\n{excerpts}")).text

        problem = "the reader gave no answer"
        try:
            async with asyncio.timeout(ASK_SECONDS):
                found = (await read())[:LONGEST_FINDINGS]
        except (Capped, Unavailable, TimeoutError) as error:
            limit = "time" if isinstance(error, TimeoutError) else "tokens"
            found, problem = "", str(error) or f"the reader ran out of {limit}"
            if not isinstance(error, Unavailable):
                subject.record("cap", work="ask")
        subject.record("ask", answered=bool(found))
        return {"findings": reader.shown(found) or None, "problem": None if found else problem}

    return Job(job, exclusive=False)


def _excerpts(reader: Caller, question: str) -> Json:
    name = reader.session().id
    found = grep(
        reader.store,
        question,
        Filter([name]),
        how="question",
        limit=8,
        home=name,
        mask=lambda _, text: reader.shown(text),
    )
    return found | {"truncated": False}


def render_ask(result: Json) -> str:
    if result["findings"]:
        return f"A model's findings, unchecked; expand an address to confirm.\n{result['findings']}"
    why = result["problem"] or "no model is available"
    return f"No answer ({why}). These are the best excerpts.\n{render_grep(result)}"


ACTIONS = (
    Action(
        "ask",
        "Have a separate reader search the stored log and answer a question, with addresses.",
        run_ask,
        render_ask,
        (
            Parameter("question", "What to find out.", positional=True, required=True),
            Parameter("address", "Where the reader should start."),
            Parameter("tokens", "The most that the reader may read, 500 to 40000.", int, 10_000),
        ),
        is_tool=True,
        read_only=True,
        settings=MODEL_SETTINGS,
        takes_presenter=True,
    ),
)
