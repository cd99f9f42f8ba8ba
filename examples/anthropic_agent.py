"""An agent loop on the anthropic SDK that stays inside a budget. It can read the working folder.

ANTHROPIC_API_KEY=... python anthropic_agent.py MODEL "What does this project do?"
"""

import sys
from pathlib import Path

import anthropic

from unabridged import Context

READ = {
    "name": "read",
    "description": "Read a file or list a folder of the project.",
    "input_schema": {
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
    },
}


def read(path: str) -> str:
    target = Path(path).resolve()
    if not target.is_relative_to(Path.cwd()) or not target.exists():
        return "No such file in the project."
    if target.is_dir():
        return "\n".join(sorted(each.name for each in target.iterdir()))
    return target.read_text(errors="replace")


def main(model: str, task: str) -> None:
    client = anthropic.Anthropic()
    # This list only ever grows. What the model is sent does not.
    messages = [{"role": "user", "content": task}]
    with Context("anthropic", budget="16k") as context:
        request = {"model": model, "max_tokens": 4096, "tools": [READ, *context.tools()]}
        while True:
            turn = context.prepare({**request, "messages": messages})
            reply = None
            while reply is None:
                try:
                    reply = client.messages.create(**turn.request)
                except anthropic.APIStatusError as error:
                    if not (turn := turn.recover(error)):
                        raise
            turn.observe(reply)
            messages.append({"role": "assistant", "content": reply.content})

            results = []
            for call in (block for block in reply.content if block.type == "tool_use"):
                if call.name == "read":
                    text = read(call.input["path"])
                else:
                    text = context.call_tool(call.name, call.input)
                results.append({"type": "tool_result", "tool_use_id": call.id, "content": text})
            if not results:
                print(*(block.text for block in reply.content if block.type == "text"))
                return
            messages.append({"role": "user", "content": results})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
