"""A session written line by line, as a host would send it."""

import json
from dataclasses import asdict

from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.state import ledger_state
from unabridged.core.model.messages import Call, Message, Text
from unabridged.core.summaries.digests import grow
from unabridged.dialects.reader import FactReader
from unabridged.engine.tokenizer import count_tokens

ROOT = "/srv/seedbox"


def message(role, *texts, **fields):
    return Message(role, tuple(map(Text, texts)), **fields)


class Session:
    def __init__(self, root=ROOT):
        self.reader, self.ledger = FactReader(root), Ledger(root)
        self.last = 0

    def add(self, new, tokens=100):
        self.last += 1
        self.ledger.add(self.last, self.reader.read(new), tokens)
        return self.last

    def user(self, *texts):
        return self.add(message("user", *texts))

    def agent(self, text):
        return self.add(message("assistant", text))

    def call(self, name, arguments, output="", *, error=False, say="", tokens=100):
        """One step with one call. Returns the address of its result."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = Call(f"c{self.last}", name, text)
        self.add(Message("assistant", (Text(say), call)))
        return self.add(message("tool", output, call_id=call.id, is_error=error), tokens)

    def bash(self, command, output="", status=0):
        text = f"Exit code {status}\n{output}" if status else output
        return self.call("Bash", {"command": command}, text, error=bool(status))

    def edit(self, path, old="a", new="b", **options):
        arguments = {"file_path": path, "old_string": old, "new_string": new}
        return self.call("Edit", arguments, "The file has been updated.", **options)

    def read(self, path, content="text", **options):
        return self.call("Read", {"file_path": path}, content, **options)

    def todos(self, **statuses):
        items = [{"content": text, "status": status} for text, status in statuses.items()]
        return self.call("TodoWrite", {"todos": items}, "Todos have been modified.")

    @property
    def state(self):
        return asdict(ledger_state(self.ledger))

    @property
    def words(self):
        return [said.text for _, said in self.ledger.said]

    @property
    def failing(self):
        return [(error["command"], error["status"]) for error in self.state["unresolvedErrors"]]

    def checkpoint(self, allowance=3000, through=None, count=count_tokens, **options):
        through = through or self.last
        tree = grow(self.ledger, [], through, 1)
        return write_checkpoint(
            self.ledger, tree, through=through, allowance=allowance, count=count, **options
        )


def section(checkpoint, title):
    """The lines under a heading."""
    return checkpoint.partition(f"# {title}\n")[2].partition("\n#")[0].splitlines()
