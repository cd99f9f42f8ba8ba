"""report: what the proxy did for a session, and what that cost. `replay` shares its parts."""

from dataclasses import replace

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.core.model.messages import Json


def run_report(caller: Caller, *, html: str | None) -> Json:
    from unabridged.actions.report import facts, page, sections

    log = caller.log()
    report = facts.gather(caller, log)
    if not html:
        return report
    checkpoints = page.checkpoints(replace(caller, session_id=log.session.id))
    path = page.write(caller.folder, html, sections.of_session(report), report, checkpoints)
    return report | {"html": str(path)}


def render_report(report: Json) -> str:
    from unabridged.actions.report import sections, text

    written = f"\n\nWrote {report['html']}" if "html" in report else ""
    return text.render(sections.of_session(report), report) + written


ACTIONS = (
    Action(
        "report",
        "Show a session's revisions, cost, summaries and recall.",
        run_report,
        render_report,
        (Parameter("html", "Also write a page with the chart and each checkpoint to this file."),),
    ),
)
