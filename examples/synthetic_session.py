"""Prints a synthetic coding session as OpenAI-style messages, one on each line.

No person or model took part: the project, the requests and the output are all made up here.
"""

import json
import random
from collections.abc import Iterator
from itertools import count

# Each request, the module that it changes, the function that it adds, and the closing reply.
TURNS = (
    (
        "Export the seed inventory as CSV, with semicolons. Never change the database schema.",
        "export",
        "write_csv",
        "Added `write_csv` and an export command. Fields are separated by semicolons.",
    ),
    (
        "commas after all. and no pandas for this",
        "export",
        "pick_delimiter",
        "Commas now, with the standard library only. Shall I add a --since filter?",
    ),
    ("yes", "filters", "parse_since", "`--since` takes an ISO date and is inclusive."),
    (
        "Germination rates over 100% show up in the report. Find out why.",
        "report",
        "germination_rate",
        "Resown trays were counted twice. `germination_rate` now counts each tray once.",
    ),
    (
        "Print a label for each lot. Don't push anything until I have seen one.",
        "labels",
        "render_label",
        "",
    ),
)
MODULES = ("models", "storage", "cli", "calendar", "suppliers", "trays")
NOUNS = ("lot", "tray", "packet", "variety", "supplier", "bed", "season", "sowing")

_ids = count(1)


def source(module: str) -> str:
    chooser = random.Random(module)
    functions = []
    for _ in range(55):
        verb, noun, other = chooser.choice(("load", "count", "check")), *chooser.sample(NOUNS, 2)
        functions.append(
            f"def {verb}_{noun}_by_{other}(store, {other}):\n"
            f"    rows = store.select('{noun}', {other}={other}, limit={chooser.randint(5, 500)})\n"
            "    return [row for row in rows if row.viable]\n"
        )
    return "\n\n".join(functions)


def step(tool: str, result: str, text: str = "", **arguments: str) -> Iterator[dict]:
    call_id = f"call_{next(_ids)}"
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    yield {"role": "assistant", "content": text, "tool_calls": [call]}
    yield {"role": "tool", "tool_call_id": call_id, "content": result}


def session() -> Iterator[dict]:
    yield {"role": "system", "content": "A synthetic session.\nWorking directory: /srv/seedbox"}
    for number, (request, module, function, reply) in enumerate(TURNS):
        path = f"seedbox/{module}.py"
        yield {"role": "user", "content": request}
        for other in (*MODULES, module):
            yield from step("read", source(other), path=f"seedbox/{other}.py")
        code = f"def {function}(lots):\n    return list(lots)\n"
        yield from step("edit", f"Edited {path}.", path=path, oldText="# more\n", newText=code)
        failure = (
            f"tests/test_{module}.py:31: AssertionError\n"
            f"FAILED tests/test_{module}.py::test_{function} - assert 2 == 3\n"
            f"1 failed, {11 + number} passed in 0.41s"
        )
        yield from step("bash", failure, f"`{function}` is in place.", command="pytest -q")
        if not reply:
            return
        yield from step("edit", f"Edited {path}.", path=path, oldText="list(", newText="sorted(")
        yield from step("bash", f"{12 + number} passed in 0.39s", command="pytest -q")
        committed = f"[main 4be01c{number}] Add {function}\n 1 file changed, 2 insertions(+)"
        yield from step("bash", committed, command=f"git commit -am 'Add {function}'")
        yield {"role": "assistant", "content": reply}


if __name__ == "__main__":
    for message in session():
        print(json.dumps(message))
