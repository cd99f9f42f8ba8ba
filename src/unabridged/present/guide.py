"""What help says of each command, by what a person wants. docs/commands.md is made from it."""

from typing import NamedTuple

from unabridged.actions import CTX_COMMANDS


class Entry(NamedTuple):
    summary: str
    example: str
    """What follows the command's name."""
    details: str = ""
    """With the summary, it replaces an action's own words, which may be written for the model."""


_ADDRESSES = "An address is a message (m41), a range (m41-m58) or a summary (s3); grep prints them."

GROUPS = {
    "Get started": {
        "install": Entry("Put your coding agents behind the proxy for good.", "claude codex"),
        "run": Entry("Try it: run one agent behind the proxy.", "--budget 64k -- claude -c"),
        "import": Entry("Bring in the sessions that your agents have saved.", "--all"),
        "status": Entry("Show how the latest session here is doing.", "--session 3f2a9c1e"),
        "config": Entry(
            "Show or change a setting.",
            "budget 64k",
            "With no KEY it lists them all, and with no VALUE it explains one. A change is saved "
            "in your config.toml, or with --session for that session only. `config reset [KEY]` "
            "goes back to the default. `config import FILE` takes over an older plugin's options.",
        ),
    },
    "Find something from earlier": {
        "grep": Entry(
            "Search what was said and done.",
            '--scope project --since 7d "why we dropped redis"',
            "QUERY is keywords or a sentence. Give a hit's address to expand to read all of it.",
        ),
        "expand": Entry("Read a message in full.", "m41 --lines 10-40", _ADDRESSES),
        "ask": Entry(
            "Have a model look up the answer to a question.",
            '--scope project "Which port did we settle on?"',
            "It needs the session's proxy to be running, or --summarizer-url.",
        ),
        "sessions": Entry("List this project's sessions.", "--all"),
        "checkpoint": Entry(
            "Print a whole session in brief.",
            "--session 3f2a9c1e",
            "It gives your words, the files changed and what is still open, and changes nothing. "
            "FILE is a session that an agent has saved.",
        ),
    },
    "Keep a rule": {
        "remember": Entry("Keep a rule for this project.", '"Open every PR as a draft."'),
        "memory": Entry(
            "List, drop, export or suggest rules.",
            "drop 2",
            "ACTION is list, drop NUMBER, export (as Markdown) or suggest (what you keep "
            "repeating).",
        ),
    },
    "See what the model sees, and what it costs": {
        "panel": Entry("Watch a session live.", "input"),
        "describe": Entry("Outline what the model sees, or a part.", "m41-m58", _ADDRESSES),
        "report": Entry("Show tokens, cost and savings.", "--all --since 7d"),
        "replay": Entry("Try settings on a saved session.", "session.jsonl --budget 64k"),
    },
    "Change what the model sees": {
        "compact": Entry(
            "Shorten old history now.",
            '--focus "the failing test" --dry-run',
            "A checkpoint replaces it at the next request. You and the model can still search it.",
        ),
        "undo": Entry(
            "Take back the last compaction or edit.", "", "What would not fit is compacted again."
        ),
        "reset": Entry("Take back all of them.", ""),
        "budget": Entry("Show or set how many tokens a session may send.", "64k"),
        "annotate": Entry(
            "Keep a message in view through every compaction.",
            'create m41 --title "The schema"',
            "ACTION is create, resolve or list. The retention pin keeps the exact text; continuity "
            "keeps a title, reason and next action; archive only bookmarks; project makes a rule.",
        ),
        "edit": Entry(
            "Delete, replace, insert or move messages.",
            """'[{"at": "m4-m9", "text": "The bug is in a.py"}, {"at": "m12"}]'""",
            "EDITS is a JSON list. Each edit has at (delete), at and text (replace), after and "
            "text (insert), or at and after (move). The originals stay in the store.",
        ),
        "off": Entry("Leave a session alone, and stop storing it.", ""),
        "on": Entry("Switch a session on again.", ""),
        "summarize": Entry("Have a model summarize old history now.", '--focus "the migration"'),
        "heal": Entry(
            "Have faulty summaries written again.", "", "Without --apply it only lists them."
        ),
        "path": Entry(
            "Print the file in which the model edits its context.",
            "",
            "There is one under --mode mirror.",
        ),
    },
    "Look after your data": {
        "diagnose": Entry("Find out what is wrong.", "--repair"),
        "backup": Entry("Copy the whole store to a file.", "~/unabridged.db"),
        "export": Entry("Write one session to a file.", "session.md"),
        "gc": Entry("Move old sessions out of the store.", "--older-than 90d"),
        "forget": Entry("Erase a session for good.", "--session 3f2a9c1e"),
        "migrate": Entry("Bring the store to this release's format.", ""),
        "uninstall": Entry("Take back what install did.", "codex"),
    },
    "Serve programs or a team": {
        "serve": Entry("Run the proxy as a server.", "--upstream https://api.anthropic.com"),
        "token": Entry("Let a user into a gateway, or shut one out.", "create ann"),
        "mcp": Entry("Give the model its tools over MCP.", ""),
    },
}
ENTRIES = {name: entry for group in GROUPS.values() for name, entry in group.items()}


def ctx_summaries() -> dict[str, str]:
    """A line on each command that can follow /ctx."""
    return {
        name: ENTRIES[name].summary if name in ENTRIES else action.meaning
        for name, action in CTX_COMMANDS.items()
    }


def example_of(name: str) -> str:
    return f"unabridged {name} {ENTRIES[name].example}".strip()
