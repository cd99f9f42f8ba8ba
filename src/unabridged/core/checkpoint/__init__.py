"""The text that stands in for old history.

`write_checkpoint` offers lines to a sheet in order of worth, so what its last calls offer is the
first to be left out. A fraction in a call is that section's ceiling, as a share of the allowance.
"""

from collections.abc import Collection, Sequence

from unabridged.core.checkpoint import progress, standing
from unabridged.core.checkpoint.conversation import OPENING, TYPED, Conversation, write_goal
from unabridged.core.checkpoint.handovers import Handovers
from unabridged.core.checkpoint.inventory import Inventory
from unabridged.core.checkpoint.manuscript import Manuscript
from unabridged.core.checkpoint.replies import Replies
from unabridged.core.checkpoint.sheet import Section, Sheet
from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import TokenCounter
from unabridged.core.summaries.digests import edited_files
from unabridged.core.summaries.tree import Summary, roots

NAMES_SHARE = 0.118
CONSTRAINTS_SHARE = 0.03
LEGEND = (
    'A record, not a request. Only quoted "user" lines and requests are the user\'s words; later '
    'ones override earlier. "agent" lines are unchecked. Later messages supersede this.'
)


def write_checkpoint(
    ledger: Ledger,
    summaries: Sequence[Summary],
    *,
    through: int,
    allowance: int,
    count: TokenCounter,
    handovers: Sequence[Summary] = (),
    head: Collection[int] = (),
    recall: str = "",
    previous: int = 0,
    focus: str = "",
    refetched: Collection[str] = (),
) -> str:
    """The checkpoint for the messages up to `through`, in at most `allowance` tokens."""
    sheet = Sheet(allowance, count)
    manuscript = Manuscript(ledger, sheet, through, previous, focus, refetched, handovers, head)
    replies = Replies(manuscript)
    notes = Handovers(manuscript, summaries)
    talk, inventory, tops = Conversation(manuscript), Inventory(manuscript), roots(summaries)

    # What the next step cannot do without.
    sheet.put(Section.HEADER, (0,), f"# Checkpoint of m1-m{through}")
    _name_roots(manuscript, tops)
    for legend in (LEGEND.partition(".")[0] + ".", LEGEND):
        sheet.put(Section.HEADER, (1,), legend, 0.3)
    write_goal(manuscript)
    fetch = f"; {recall} fetches any address" if recall else ""
    sheet.put(Section.HEADER, (2,), f"[…] marks a cut{fetch}.")
    standing.write_notices(manuscript, 0.25, most=4)
    progress.write_failures(manuscript, current=True, share=0.15)
    talk.latest_message(0.06)
    progress.write_todos(manuscript, 0.1)
    talk.open_messages(0.35)
    inventory.modified(0.04, 0.13)

    # The rest of the user's messages come before the rest of the state.
    sheet.reserved = int(allowance * CONSTRAINTS_SHARE)
    talk.open_messages(0.7)
    replies.referents(talk.newest(3))
    replies.latest(1, 0.03)
    replies.steps(0.03, unfinished=True)
    progress.write_uncommitted(manuscript, 0.06)
    progress.write_context(manuscript, sheet.share_of(Section.CONTEXT) + 0.04)
    progress.write_unverified(manuscript, sheet.share_of(Section.CONTEXT) + 0.11)
    progress.write_milestones(manuscript, 0.04)
    progress.write_decisions(manuscript, 0.06)
    standing.write_notices(manuscript, sheet.share_of(Section.CONTEXT) + 0.1)
    standing.write_plan(manuscript, 0.12)
    standing.write_rule_files(manuscript, sheet.share_of(Section.CONTEXT) + 0.1)
    progress.write_failures(manuscript, current=False, share=0.04)
    progress.write_changes(manuscript, 0.03)
    talk.whole_messages(OPENING, pasted=True)
    talk.latest_message(0.3)
    all_files_fit = inventory.modified(0.04, 0.35)
    talk.focus()
    replies.focus()
    replies.referents(talk.newest())
    replies.latest(2, 0.05)
    talk.whole_messages(TYPED // 3)
    talk.whole_messages(TYPED)
    sheet.reserved = 0
    talk.constraints(0.08)

    # What was understood.
    notes.write()
    standing.write_rule_files(manuscript, 0.35)
    if all_files_fit:
        inventory.modified(0.08, 0.35)
    progress.write_failures(manuscript, current=False, share=0.1)
    inventory.read(0.03)
    _describe_roots(manuscript, tops)
    replies.openings()
    replies.conclusions(sheet.room // 2)
    talk.pastes()
    names_share = 0 if talk.missing else NAMES_SHARE
    sheet.reserved = int(allowance * names_share)
    replies.conclusions(sheet.room)

    # What room is left.
    notes.write_older(1.0)
    progress.write_milestones(manuscript, 0.1)
    replies.steps(1.0)
    replies.conclusions(sheet.room, handed_over=True)
    sheet.reserved = 0
    inventory.names(names_share)
    return sheet.finish()


def _name_roots(manuscript: Manuscript, tops: list[Summary]) -> None:
    """Every old address lies under one of these, so they are always named."""
    if not tops:
        return
    names = " ".join(f"s{top.number}" for top in tops)
    labels = ", ".join(top.label for top in tops)
    # On a small page, a handover is worth more than their spans.
    share = 0.04 if manuscript.handovers else 0.4
    if not manuscript.sheet.put(Section.TOPICS, (0,), labels, share):
        manuscript.sheet.put(Section.TOPICS, (0,), names)


def _describe_roots(manuscript: Manuscript, tops: list[Summary]) -> None:
    sheet = manuscript.sheet
    if not tops:
        return
    for most in (1, 3):
        text = ""
        for top in tops:
            files = edited_files(manuscript.ledger, top, most)
            text += f"{top.label} (changed {files})\n" if files else f"{top.label}, "
        sheet.put(Section.TOPICS, (0,), text.rstrip(", \n"), 0.04)
