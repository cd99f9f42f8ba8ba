"""An async agent loop on the openai SDK that stays inside a budget. It can read the working folder.

OPENAI_API_KEY=... python openai_agent.py MODEL "What does this project do?"

Set OPENAI_BASE_URL for any other server that speaks Chat Completions.
"""

import asyncio
import json
import sys
from pathlib import Path

import openai

from unabridged import Context

READ = {
    "type": "function",
    "function": {
        "name": "read",
        "description": "Read a file or list a folder of the project.",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string"}},
            "required": ["path"],
        },
    },
}


def read(path: str) -> str:
    target = Path(path).resolve()
    if not target.is_relative_to(Path.cwd()) or not target.exists():
        return "No such file in the project."
    if target.is_dir():
        return "\n".join(sorted(each.name for each in target.iterdir()))
    return target.read_text(errors="replace")


async def main(model: str, task: str) -> None:
    # This list only ever grows. What the model is sent does not.
    messages = [{"role": "user", "content": task}]
    async with openai.AsyncOpenAI() as client, Context("chat", budget="16k") as context:
        request = {"model": model, "tools": [READ, *context.tools()]}
        while True:
            turn = await context.aprepare({**request, "messages": messages})
            response = None
            while response is None:
                try:
                    response = await client.chat.completions.create(**turn.request)
                except openai.APIStatusError as error:
                    if not (turn := await turn.arecover(error)):
                        raise
            await turn.aobserve(response)
            messages.append(reply := response.choices[0].message)

            if not reply.tool_calls:
                print(reply.content)
                return
            for call in reply.tool_calls:
                name, arguments = call.function.name, call.function.arguments
                if name == "read":
                    text = read(json.loads(arguments)["path"])
                else:
                    text = await context.acall_tool(name, arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
