"""report: what the proxy did for a session, and what that cost. `replay` shares its parts."""

from dataclasses import replace

from unabridged.actions.action import Action, Caller, Parameter, Presenter
from unabridged.actions.results import Result


def run_report(caller: Caller, *, html: str | None, presenter: Presenter) -> Result:
    from unabridged.actions.report import facts, page
    from unabridged.actions.report.results import ReportPage

    log = caller.log()
    report = facts.gather(caller, log)
    if not html:
        return report
    checkpoints = page.checkpoints(replace(caller, session_id=log.session.id))
    path = page.write(caller.folder, html, presenter.as_html(ReportPage(report, checkpoints)))
    return replace(report, html=str(path))


ACTIONS = (
    Action(
        "report",
        "Show a session's revisions, cost, summaries and recall.",
        run_report,
        parameters=(
            Parameter("html", "Also write a page with the chart and each checkpoint to this file."),
        ),
        takes_presenter=True,
    ),
)
