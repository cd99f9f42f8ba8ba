"""unabridged replay."""

from pathlib import Path
from typing import Any

import click

from unabridged.cli.options import json_option, setting_options, take_config
from unabridged.cli.output import show_result, warn
from unabridged.core.settings.table import SettingError
from unabridged.core.text import counted
from unabridged.transcripts.model import Transcript, TranscriptError


def open_transcript(path: Path) -> Transcript:
    from unabridged.transcripts import read_transcript
    from unabridged.transcripts.repair import sendable

    transcript = sendable(read_transcript(path))
    if skipped := transcript.skipped:
        warn(f"{path}: skipped {counted(skipped, 'unreadable record')}")
    if not transcript.records:
        raise TranscriptError(f"{path}: the session holds no messages")
    return transcript


@click.command(params=[*setting_options(), json_option()])
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--html", metavar="OUT", help="Also write a page with the chart and each checkpoint.")
def replay(file: Path, html: str | None, as_json: bool, **given: Any) -> None:
    """Run a saved session through the engine, and show what it would have sent.

    FILE is a session that a host has saved, or a list of OpenAI-style messages.
    Nothing is stored, and no model is called unless --summarizer-url names one.
    """
    from rich.console import Console
    from rich.progress import Progress

    from unabridged.engine.saved.requests import count_requests
    from unabridged.replay import report, run

    config = take_config(given)
    transcript = open_transcript(file)
    if config.settings(transcript.model).mode == "off":
        raise SettingError("mode off measures nothing; replay with --mode auto or record")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=count_requests(transcript))
        replayed = run.replay(
            transcript, config, lambda: progress.advance(task), for_page=bool(html)
        )
    result = report.report_of(file.name, transcript, replayed)
    show_result(result, as_json=as_json)
    if html:
        warn(f"wrote {report.write_page(html, result, replayed)}")


COMMANDS = (replay,)
