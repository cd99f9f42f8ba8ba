"""Writes the tables of the docs from the source: `make docs`."""

import re
from itertools import groupby
from pathlib import Path

from unabridged.cli import main
from unabridged.config.aliases import ALIASES, COMMANDS
from unabridged.core.settings.table import TABLE
from unabridged.present.guide import GROUPS
from unabridged.summarize.spending import METERED

_BLOCK = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(heads, rows):
    head, *body = (f"| {' | '.join(row)} |\n" for row in (heads, *rows))
    return "".join([head, "|---" * len(heads) + "|\n", *body])


def code(text):
    return f"`{text}`" if text else ""


def settings():
    for topic, entries in groupby(TABLE.values(), lambda entry: entry.metadata["topic"]):
        facts = {entry.name: entry.metadata for entry in entries}
        rows = [
            (code(name), each["kind"].takes, str(each["default"]), each["meaning"])
            for name, each in facts.items()
        ]
        yield f"### {topic}\n\n" + table(("Setting", "Takes", "Default", "Meaning"), rows)


def options():
    for plugin, aliases in groupby(ALIASES, lambda alias: alias.plugin):
        rows = [
            (
                ", ".join(code(name) for name in (alias.name, alias.variable) if name),
                code(alias.setting) or "ignored",
                alias.note,
            )
            for alias in aliases
        ]
        yield f"### {plugin}\n\n" + table(("There", "Here", "Note"), rows)


def commands():
    rows = [(code(f"/{name}"), code(each.action), each.note) for name, each in COMMANDS.items()]
    yield table(("There", "Our command", "Note"), rows)


def metered():
    yield ",\n".join(code(url.removeprefix("https://")) for url in METERED) + "\n"


def usage():
    for title, group in GROUPS.items():
        rows = [(*_syntax(name), entry.summary) for name, entry in group.items()]
        yield f"### {title}\n\n" + table(("Command", "Options", "What it does"), rows)


def _syntax(name):
    command = main.get_command(None, name)
    arguments = command.collect_usage_pieces(command.context_class(command))[1:]
    common = {"as_json", "session", "store", "user", *TABLE}
    own = (each for each in command.params if each.name not in common)
    flags = [code(each.opts[0]) for each in own if each.param_type_name == "option"]
    return code(" ".join([name, *arguments])).replace("|", "\\|"), " ".join(flags)


def fresh(text):
    makers = {maker.__name__: maker for maker in (settings, options, commands, metered, usage)}
    return _BLOCK.sub(lambda block: "\n".join([block[1], *makers[block[2]](), block[3]]), text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        text = page.read_text("utf-8")
        if fresh(text) != text:
            page.write_text(fresh(text), "utf-8")
