"""report: what the proxy did for a session, and what that cost. `replay` shares its parts."""

from dataclasses import replace

from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.caller import Caller, Presenter
from unabridged.actions.results import Result


def run_report(
    caller: Caller, *, html: str | None, all: bool, since: str | None, presenter: Presenter
) -> Result:
    from unabridged.actions.report import facts, page, spending
    from unabridged.actions.report.results import ReportPage

    if since is not None and not all:
        raise ActionError("--since goes with --all")
    if all and caller.session_id is not None and not caller.in_host:
        raise ActionError("give --all or --session, not both")
    if all:
        spent = spending.gather(caller, since)
        if not html:
            return spent
        return replace(spent, html=str(page.write(caller.folder, html, presenter.as_html(spent))))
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
        "Show a session's revisions, cost, summaries and recall, or what all sessions cost.",
        run_report,
        parameters=(
            Parameter("all", "Tokens, money and savings by day, project and model.", bool, False),
            Parameter("since", "With --all, from when: 7d, yesterday or a date."),
            Parameter("html", "Also write the report as a page to this file."),
        ),
        takes_presenter=True,
    ),
)
