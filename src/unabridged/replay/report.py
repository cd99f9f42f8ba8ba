"""A replay, added up."""

from pathlib import Path

from unabridged.actions.report import facts, page
from unabridged.actions.report.cost import compare, in_input_tokens, modelled
from unabridged.actions.report.results import ModelledCost, ReplayReport, ReportPage
from unabridged.present import as_html
from unabridged.replay.run import Replay
from unabridged.transcripts.model import Transcript


def report_of(name: str, transcript: Transcript, replay: Replay) -> ReplayReport:
    sizes = replay.sizes
    budget = max(size.budget for size in sizes)
    summarizer_input = sum(call.usage.input for call in replay.own_calls)
    proxied = in_input_tokens(modelled(sizes, proxied=True)) + summarizer_input
    direct = in_input_tokens(modelled(sizes, proxied=False))
    ratio = round(proxied / direct, 3) if direct else 1.0
    return ReplayReport(
        file=name,
        host=transcript.host,
        model=transcript.model,
        window=replay.window,
        messages=len(transcript.records),
        skipped=transcript.skipped,
        budget=budget,
        requests=facts.request_sizes(sizes),
        revisions=facts.revisions_made(sizes, replay.revisions),
        largest=max(size.tokens for size in sizes),
        largest_without_proxy=max(size.host_tokens for size in sizes),
        over_budget=sum(size.tokens > budget for size in sizes),
        shortened=replay.shortened,
        modelled_cost=ModelledCost(round(proxied), round(direct), summarizer_input, ratio),
    )


def write_page(name: str, report: ReplayReport, replay: Replay) -> Path:
    """Only the page has prices, since looking them up takes a second."""
    prices = compare(replay.sizes, [], replay.own_calls)
    return page.write(Path.cwd(), name, as_html(ReportPage(report, replay.checkpoints, prices)))
