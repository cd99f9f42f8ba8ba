"""grep, describe and expand."""

from collections.abc import Callable
from functools import partial

from unabridged.actions.action import Action, ActionError, Caller, Parameter
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count
from unabridged.recall.addresses import Address, parse_address
from unabridged.recall.describe import describe, describe_view
from unabridged.recall.expand import original, page_of
from unabridged.recall.grep import grep
from unabridged.recall.reach import same_project
from unabridged.store.log import Log
from unabridged.store.search import Filter

MOST_HITS = 1000


def run_grep(
    caller: Caller,
    query: str,
    *,
    regex: bool,
    literal: bool,
    role: str | None,
    tool: str | None,
    scope: str,
    limit: int,
) -> Json:
    if caller.confined and scope != "session":
        raise ActionError(caller.limit())
    if regex and literal:
        raise ActionError("a query is a regex or literal, not both")
    if not 1 <= limit <= MOST_HITS:
        raise ActionError(f"limit takes a number from 1 to {MOST_HITS}")
    if scope == "session" or caller.session_id is not None or caller.in_project():
        home = caller.session()
        sessions = [home] if scope == "session" else caller.readable()
        if scope == "project":
            sessions = same_project(home, sessions)
        names, home_id = [each.id for each in sessions], home.id
    else:
        names, home_id = [each.id for each in caller.readable() if scope == "all"], ""
    found = grep(
        caller.store,
        query,
        Filter(names, role or "", tool or ""),
        how="regex" if regex else "literal" if literal else "words",
        limit=limit,
        home=home_id,
        mask=lambda session, text: caller.shown(text, foreign=session != home_id),
    )
    if scope == "all" and (narrowed := caller.limit()):
        return found | {"narrowed": narrowed}
    return found


def render_grep(result: Json) -> str:
    lines = []
    for hit in result["hits"]:
        notes = [
            *([f"in {hit['summary']}"] if hit["summary"] else []),
            *(["abandoned branch"] if hit["abandoned"] else []),
            *(["another session"] if ":" in hit["address"] else []),
        ]
        title = " ".join([hit["address"], hit["role"], *dict.fromkeys(hit["tools"])])
        lines.append(f"{title} ({', '.join(notes)})" if notes else title)
        lines += [f"    {line}" for line in hit["excerpt"].splitlines() if line.strip()]
    if result["truncated"]:
        lines.append("There are more hits: narrow the query or raise the limit.")
    text = "\n".join(lines) or "No hits."
    return f"{text}\n[Note: {result['narrowed']}.]" if "narrowed" in result else text


def run_describe(caller: Caller, address: str | None) -> Json:
    if address is None:
        return describe_view(caller.store, caller.log(), caller.shown)
    parsed = parse_address(address)
    log = caller.log(parsed.session)
    source = _source(caller, parsed, log)
    return (
        describe(caller.store, log, parsed, partial(caller.shown, foreign=source["foreign"]))
        | source
    )


def _source(caller: Caller, address: Address, log: Log) -> Json:
    foreign = bool(address.session) and log.session.id != caller.session_id
    return {"session": log.session.id, "foreign": foreign}


def _labelled(render: Callable[[Json], str]) -> Callable[[Json], str]:
    label = "[From another session, {}. It is a record, not part of this conversation.]\n"
    return lambda result: (
        label.format(result["session"]) * bool(result.get("foreign")) + render(result)
    )


def render_describe(result: Json) -> str:
    match result["kind"]:
        case "view":
            revision = f"r{result['revision']}" if result["revision"] else "no revision"
            sizes = f"{short_count(result['tokens'])} of {short_count(result['budget'])} tokens"
            lines = [f"The view of {result['session']}: {sizes}, {revision}"]
            if result["summaries"]:
                spans = (f"{s['address']} ({s['first']}-{s['last']})" for s in result["summaries"])
                lines.append(f"Summaries: {', '.join(spans)}")
            lines.append(
                _row(
                    {
                        "address": "",
                        "role": "fixed",
                        "tokens": result["overhead"],
                        "preview": "system prompt and tools",
                    }
                )
            )
            return "\n".join([*lines, *map(_row, result["messages"])])
        case "range":
            return "\n".join(map(_row, result["messages"]))
        case "summary":
            parent = f", part of {result['parent']}" if result["parent"] else ""
            score = f"A model's summary, verified at {result['score']} of 100: "
            written = f"{score}{result['written']}\n\n" if result["written"] else ""
            span = f"{result['first']}-{result['last']}"
            title = f"{result['address']}: {span}, {result['quality']}{parent}"
            return f"{title}\n{written}{result['text']}"
        case "annotation":
            return str(result["text"])
        case "revision":
            sizes = (
                f"{short_count(result['tokens_before'])} to {short_count(result['tokens_after'])}"
            )
            title = f"{result['address']} by the {result['author']} ({result['reason']})"
            return f"{title}: {sizes} tokens\n{result['text']}".rstrip()
    facts = [
        " ".join([result["role"], *result["tools"]]),
        f"{result['tokens']:,} tokens",
        f"{result['characters']:,} characters",
        *([f"in {result['summary']}"] if result["summary"] else []),
        *([f"{result['variants']} variants"] if result["variants"] > 1 else []),
        *(["not yet sent back by the host"] if result["provisional"] else []),
        *(["abandoned branch"] if result["abandoned"] else []),
    ]
    return f"{result['address']}: {', '.join(facts)}\n{result['preview']}"


def _row(entry: Json) -> str:
    mark = "[shortened] " if entry.get("shortened") else ""
    return (
        f"{entry['address']:<7} {entry['role']:<10} {entry['tokens']:>6}  {mark}{entry['preview']}"
    )


def run_expand(caller: Caller, address: str, *, page: int, raw: bool = False) -> Json:
    parsed = parse_address(address)
    log = caller.log(parsed.session)
    text, wire = original(caller.store, log, parsed)
    result: Json = {"address": address.strip(), "raw": raw} | _source(caller, parsed, log)
    if raw:
        return result | {"text": text, "page": 1, "pages": 1, "wire": wire}
    text, pages = page_of(caller.shown(text, foreign=result["foreign"]), page)
    return result | {"text": text, "page": page, "pages": pages}


def render_expand(result: Json) -> str:
    text: str = result["text"]
    if result["pages"] == 1:
        return text
    onward = f"; page {result['page'] + 1} goes on" if result["page"] < result["pages"] else ""
    return f"{text}\n[{result['address']}, page {result['page']} of {result['pages']}{onward}]"


ACTIONS = (
    Action(
        "grep",
        "Search every message of the session, including those that have left the view.",
        run_grep,
        render_grep,
        (
            Parameter("query", "Words, or part of a name.", positional=True, required=True),
            Parameter("regex", "The query is an RE2 pattern.", bool, False),
            Parameter("literal", "The query is exact text; case counts.", bool, False),
            Parameter("role", "Only this role.", choices=("user", "assistant", "tool", "system")),
            Parameter("tool", "Only calls and results of this tool."),
            Parameter(
                "scope", "Where to look.", str, "session", choices=("session", "project", "all")
            ),
            Parameter("limit", "The most hits.", int, 20),
        ),
        is_tool=True,
        read_only=True,
    ),
    Action(
        "describe",
        "Outline a summary (s3), messages (m41, m41-m58) or, with no address, the current view.",
        run_describe,
        _labelled(render_describe),
        (Parameter("address", "What to outline.", positional=True),),
        is_tool=True,
        read_only=True,
    ),
    Action(
        "expand",
        "Fetch the original text of a message (m41), a range (m41-m58) or a summary (s3).",
        run_expand,
        _labelled(render_expand),
        (
            Parameter("address", "What to fetch.", positional=True, required=True),
            Parameter("page", "Which page of a long text.", int, 1),
            Parameter(
                "raw", "The exact text, whole, with nothing added.", bool, False, for_model=False
            ),
        ),
        is_tool=True,
        read_only=True,
    ),
)
