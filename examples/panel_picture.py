"""Draws the panel on the synthetic session: `python examples/panel_picture.py > docs/panel.svg`."""

import asyncio
import json
import re
import tempfile
from pathlib import Path

from synthetic_session import session

from unabridged.actions.caller import Caller
from unabridged.config import Config
from unabridged.config.scope import Scope
from unabridged.core.model.usage import Usage
from unabridged.engine.engine import Engine
from unabridged.engine.saved.requests import ROUTE, requests
from unabridged.panel.app import Panel
from unabridged.store import Store, open_store
from unabridged.transcripts import read_transcript
from unabridged.wire.reply import Reply

FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def play(file: Path, store: Store, name: str, budget: str) -> None:
    """Each request of a saved session goes through the engine, and none to a provider."""
    transcript = read_transcript(file)
    engine = Engine(store)
    scope = Scope.local(Config.of({"budget": budget, "summarizer": "none"}), transcript.folder)
    headers = {"x-unabridged-session": name, "x-unabridged-kind": "turn"}
    for sent in requests(transcript):
        turn = engine.prepare(scope, ROUTE, sent.body, headers)
        if turn.warning:
            raise SystemExit(turn.warning)
        engine.record_reply(turn, Reply([], Usage()))


async def picture(store: Store, name: str) -> str:
    panel = Panel(Caller(store, Scope.local(), name))
    async with panel.run_test(size=(134, 28)) as pilot:
        await pilot.press("left", "left", "left")
        svg = panel.export_screenshot(title="unabridged panel", simplify=True)
    # Rich names a font on the web, which each reader of the README would then fetch.
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    return re.sub(r"\n\s*\n", "\n", svg.replace("Fira Code, monospace", FONTS))


if __name__ == "__main__":
    store = open_store(None)
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "session.jsonl")
        sample.write_text("\n".join(map(json.dumps, session())))
        play(sample, store, "synthetic-sample", "24k")
    print(asyncio.run(picture(store, "synthetic-sample")), end="")
