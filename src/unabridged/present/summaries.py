"""What summarize and heal say."""

from unabridged.actions.summaries import Healed, Problem, Spent, Summarized, problem_and_cost
from unabridged.core.text import short_count
from unabridged.present import as_text, draws
from unabridged.present.document import Document
from unabridged.summarize.reports import HealPlan, HealReport


@draws
def _summarized(result: Summarized) -> Document:
    report = result.report
    lines = _outcomes(
        ("Written", report.written),
        ("Rejected, so the digest stays", report.rejected),
        ("Not done", report.left),
    )
    if report.written:
        lines.append("They enter the view with the next revision.")
    return [*(lines or ["Nothing new to summarize."]), *map(as_text, problem_and_cost(report))]


@draws
def _healed(result: Healed) -> Document:
    report = result.report
    if isinstance(report, HealPlan):
        listing = ", ".join(f"{each.address} ({each.quality})" for each in report.would_heal)
        planned = f"Would write again: {listing}. Nothing was changed; --apply does it."
        return _with_what_is_left([planned] if listing else [], report)
    lines = _outcomes(
        ("Repaired", report.repaired),
        ("Improved", report.improved),
        ("Refused, left as it was", report.refused),
    )
    return [*_with_what_is_left(lines, report), *map(as_text, problem_and_cost(report))]


def _with_what_is_left(done: list[str], report: HealPlan | HealReport) -> list[str]:
    lines = done + [f"Blocked: {each.address}, {each.reason}" for each in report.blocked]
    if report.remaining:
        lines.append(f"{report.remaining} more remain; run it again.")
    return lines or ["Nothing to heal."]


def _outcomes(*outcomes: tuple[str, list[str]]) -> list[str]:
    return [f"{label}: {' '.join(addresses)}" for label, addresses in outcomes if addresses]


@draws
def _problem(problem: Problem) -> Document:
    return [f"Not all went well: {problem.text}."]


@draws
def _spent(spent: Spent) -> Document:
    report = spent.report
    sizes = f"{short_count(report.input_tokens)} in, {short_count(report.output_tokens)} out"
    return [f"Model calls: {report.calls} ({sizes})."]
