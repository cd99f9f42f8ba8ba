"""For each rule that needs no earlier reply: a request that breaks it, and a valid twin."""

from typing import NamedTuple

MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


class Case(NamedTuple):
    path: str
    server: str
    rule: str
    name: str
    broken: dict
    valid: dict


def _speaker(role):
    def message(*content, **fields):
        plain = len(content) == 1 and isinstance(content[0], str)
        return {"role": role, "content": content[0] if plain else list(content), **fields}

    return message


user, assistant, system = map(_speaker, ("user", "assistant", "system"))


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def use(call_id, **fields):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": {}, **fields}


def result(call_id, content="done", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def _ask(*history, **fields):
    return {"history": list(history), **fields}


Q, A, S = user("q"), assistant("a"), system("s")


def _messages():
    call, done = assistant(use("a")), user(result("a"))
    effort = system(output_config={"effort": "low"})
    bound = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    manual = {"type": "enabled", "budget_tokens": 1024}
    current = {"anthropic-version": "2026-10-21"}
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    searching, searcher = assistant(search, use("a")), [{"name": "web_search"}]
    by_code = assistant(use("a", caller={"type": "code_execution_20260120"}))
    reminded = user(result("a"), text("note"))
    loads = user(result("a", [{"type": "tool_reference", "tool_name": "web_search"}]))
    deferred = {"name": "later", "defer_loading": True}
    signed = {"type": "compaction", "content": "summary", "signature": "x"}
    summary = assistant(signed)
    thought = {"type": "thinking", "thinking": "hm"}
    image, marks = {"type": "image"}, [text("q", **MARK)] * 4
    cited, document = user(text("q", citations=[{}])), assistant({"type": "document"})

    yield "P3", "no beta", _ask(Q, thinking=bound), _ask(Q, thinking=bound, headers=beta)
    yield "P3", "disabled", _ask(Q, thinking={**bound, "type": "disabled"}, headers=beta), _ask(Q)
    yield "T2", "unsigned", _ask(Q, assistant(thought, text("a")), Q), _ask(Q, A, Q)
    closed = _ask(Q, call, done, A, Q, thinking=manual)
    yield "T4", "open turn", _ask(Q, call, done, thinking=manual), closed
    yield "A1", "unanswered", _ask(Q, call, Q), _ask(Q, call, done)
    yield "A2", "orphan", _ask(Q, A, done), _ask(Q, call, A, done)
    yield "A3", "text first", _ask(Q, call, Q, done), _ask(Q, call, done, Q)
    yield "A4", "id reused", _ask(Q, call, done, call, done), _ask(Q, call, done)
    yield "A5", "two results", _ask(Q, call, done, done), _ask(Q, call, done)
    yield "A5", "bad id", _ask(Q, assistant(use("a.b")), user(result("a.b"))), _ask(Q, call, done)
    failed, silent = user(result("a", "", is_error=True)), user(result("a", ""))
    yield "A5", "empty error", _ask(Q, call, failed), _ask(Q, call, silent)
    yield "A6", "blank", _ask(user(text(" \n"))), _ask(user(text("q")))
    yield "A6", "in a result", _ask(Q, call, user(result("a", [text("")]))), _ask(Q, call, silent)
    yield "A7", "empty", _ask(Q, assistant(), Q), _ask(Q, A, Q)
    yield "A8", "prefill", _ask(Q, A), _ask(Q, assistant(search), tools=searcher)
    yield "A11", "default", _ask(Q, temperature=1, headers=current), _ask(Q, temperature=1)
    yield "A11", "sampling", _ask(Q, temperature=0), _ask(Q, headers=current)
    yield "A11", "citations", _ask(cited, headers=current), _ask(cited)
    yield "A11", "document", _ask(Q, document, Q, headers=current), _ask(Q, document, Q)
    yield "S1", "orphan", _ask(Q, assistant(found), Q), _ask(Q, assistant(search, found), Q)
    waiting = _ask(Q, searching, done, tools=searcher)
    yield "S2", "reminder", _ask(Q, searching, reminded, tools=searcher), waiting
    yield "S2", "tool removed", _ask(Q, searching, done), waiting
    yield "S2", "programmatic", _ask(Q, by_code, reminded), _ask(Q, by_code, done)
    yield "S4", "undeclared", _ask(Q, call, loads), _ask(Q, call, loads, tools=searcher)
    yield "S4", "all deferred", _ask(Q, tools=[deferred]), _ask(Q, tools=[deferred, *searcher])
    yield "Y1", "first", _ask(S, Q), _ask(effort, Q)
    yield "Y1", "after assistant", _ask(Q, A, S), _ask(Q, assistant(search, found), S)
    yield "Y1", "before user", _ask(Q, S, Q), _ask(Q, S, A, effort, Q)
    yield "Y1", "a run before user", _ask(Q, S, S, Q), _ask(Q, S, effort, S)
    yield "Y1", "inside a pair", _ask(Q, call, effort, done), _ask(Q, call, done, effort)
    yield "Y3", "empty", _ask(Q, system()), _ask(Q, effort)
    yield "compaction", "misplaced", _ask(Q, summary, Q), _ask(summary, Q)
    yield "compaction", "ambiguous", _ask(summary, Q, summary, Q), _ask(summary, Q)
    blank, failure = (assistant({"type": "compaction", "content": value}) for value in ("", None))
    yield "compaction", "empty", _ask(Q, blank, Q), _ask(Q, failure, Q)
    yield "C1", "five", _ask(user(*marks), **MARK), _ask(user(*marks))
    short, long = text("q", **MARK), text("q", **HOUR)
    yield "C2", "order", _ask(user(long), system=[short]), _ask(user(short), system=[long])
    yield "C3", "automatic", _ask(user(long), **MARK), _ask(user(long), **HOUR)
    yield "C4", "empty text", _ask(user(text("", **MARK))), _ask(user(short))
    yield "C4", "thinking", _ask(Q, assistant({**thought, **MARK}), Q), _ask(Q, assistant(short), Q)
    yield "C4", "deferred", _ask(Q, tools=[*searcher, {**deferred, **MARK}]), _ask(Q)
    yield "images", "601", _ask(user(*[image] * 601)), _ask(user(*[image] * 600))


def _step(*ids, arguments="{}", **fields):
    function = {"name": "read", "arguments": arguments}
    calls = [{"id": i, "type": "function", "function": function, **fields} for i in ids]
    results = [{"role": "tool", "tool_call_id": i, "content": "done"} for i in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def _chat():
    call, one, two = step = _step("a", "b")
    usage = {"stream_options": {"include_usage": True}}
    many = [str(n) for n in range(129)]
    yield "H1", "unanswered", _ask(Q, call, one, Q), _ask(Q, call, two, one, Q)
    yield "H2", "orphan", _ask(Q, A, one), _ask(Q, *step)
    yield "H3", "no content", _ask(Q, {"role": "assistant"}, Q), _ask(Q, A, Q)
    yield "H4", "calls", _ask(Q, *_step(*many)), _ask(Q, *_step(*many[1:]))
    yield "H4", "tools", _ask(Q, tools=[{}] * 129), _ask(Q, tools=[{}] * 128)
    yield "H6", "no calls", _ask(Q, assistant("a", tool_calls=[]), Q), _ask(Q, A, Q)
    yield "H6", "long id", _ask(Q, *_step("a" * 41)), _ask(Q, *_step("a" * 40))
    yield "H6", "options", _ask(Q, **usage), _ask(Q, **usage, stream=True)


def _servers():
    call, one, two = step = _step("a", "b")
    reasoned = _ask(Q, assistant("a", reasoning_content=""), Q, tools=[{}])
    skip = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    nine = _step("abcdefgh9")
    yield "deepseek", "reasoning", _ask(Q, A, Q, tools=[{}]), reasoned
    yield "deepseek", "choice", _ask(Q, tool_choice="required"), _ask(Q, A, Q, tool_choice="auto")
    yield "gemini", "signature", _ask(Q, *step), _ask(Q, *_step("a", extra_content=skip))
    yield "gemini", "order", _ask(Q, call, two, one, Q), _ask(Q, *step, Q)
    yield "gemini", "opening call", _ask(S, *step, Q), _ask(S, Q, *step, Q)
    yield "mistral", "system", _ask(Q, A, S, Q), _ask(Q, S, Q)
    yield "mistral", "user after tool", _ask(Q, *nine, Q), _ask(Q, *nine, A, Q)
    yield "mistral", "last", _ask(Q, A), _ask(Q, assistant("a", prefix=True))
    yield "mistral", "id", _ask(Q, *step), _ask(Q, *nine)
    yield "mistral", "field", _ask(Q, store=False), _ask(Q)
    yield "qwen", "system", _ask(S, S, Q), _ask(S, Q)
    yield "qwen", "no user", _ask(S, *step), _ask(S, Q, *step)
    yield "qwen", "arguments", _ask(Q, *_step("a", arguments="{")), _ask(Q, *step)
    yield "alternating", "two users", _ask(S, Q, *step, Q), _ask(S, Q, *step, A, Q)


def _responses():
    call = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "done"}
    reasoning = {"type": "reasoning", "summary": []}
    trigger, long = {"type": "compaction_trigger"}, {"call_id": "a" * 65}
    paired = _ask(Q, call, output)
    yield "R1", "unanswered", _ask(Q, call), paired
    yield "R2", "orphan", _ask(Q, output), paired
    yield "R2", "custom", _ask(Q, {**output, "type": "custom_tool_call_output"}), paired
    yield "R3", "alone", _ask(Q, reasoning, Q), _ask(Q, reasoning, A, Q)
    yield "R5", "no summary", _ask(Q, {"type": "reasoning"}, A, Q), _ask(Q, reasoning, A, Q)
    yield "R6", "made up", _ask(Q, {**reasoning, "encrypted_content": "x"}, A, Q), _ask(Q)
    yield "R7", "bare id", _ask(Q, {**reasoning, "id": "rs_1"}, A, Q, store=False), _ask(Q)
    yield "R8", "unknown", _ask(Q, previous_response_id="resp_1"), _ask(Q)
    yield "R9", "not last", _ask(trigger, Q), _ask(Q, trigger)
    part = text("a", type="input_text")
    yield "R11", "part", _ask(Q, assistant(part), Q), _ask(user(part))
    yield "R11", "call id", _ask(Q, {**call, **long}, {**output, **long}), paired
    yield "R11", "item id", _ask(user("q", id="fc_1")), _ask(user("q", id="msg_1"))


RULES = [
    *(Case(MESSAGES, "openai", *row) for row in _messages()),
    *(Case(CHAT, "openai", *row) for row in _chat()),
    *(Case(CHAT, row[0], *row) for row in _servers()),
    *(Case(RESPONSES, "openai", *row) for row in _responses()),
]
