"""The old plugins' commands, typed into a real host."""

import json
import time

from tests.hosts.scenarios import call
from tests.support.provider import Reply

OPTIONS = ("--aliases", "--keep-recent", "2k")


def reading(host):
    return [*(call(host.shell(f"cat bed{n}.txt")) for n in range(6)), Reply("All read.")]


def enter(terminal, line):
    """After a bare name, Enter may only complete it. A space closes that list."""
    terminal.type(line, enter=False)
    terminal.tmux("send-keys", "Space")
    time.sleep(1)
    terminal.tmux("send-keys", "Enter")


def type_them(host, dismiss=lambda terminal: None):
    """`dismiss` closes an answer, where the host shows one in a dialog."""
    bench = host.bench
    row = {"v": 1, "rowType": "message", "entryId": "ses_old:prompt:a", "role": "user"}
    (bench.project / "old.jsonl").write_text(json.dumps(row | {"text": "Graft the medlar."}))
    bench.plan[:] = reading(host)
    with bench.terminal(host.command(options=OPTIONS)) as terminal:
        terminal.wait_for("ctx ready")
        terminal.type("Read the beds.")
        terminal.wait_for("All read.")
        (session,) = bench.store().sessions()

        def proposals():
            return list(bench.store().log(session.id).proposals.values())

        for line, answer in (
            ("/smart-compact dry-run", "Checkpoint of"),
            ("/lossless-export", "exports"),
            ("/lossless-diagnose --save found.json", "garden/found.json"),
            ("/lossless-import old.jsonl", "ses_old"),
            ("/lossless-gc --older-than 30", "Nothing to delete"),
            ("/clm config compaction off", "Saved in"),
        ):
            enter(terminal, line)
            terminal.wait_for(answer)
            dismiss(terminal)
        assert ((bench.project / "found.json").exists(), proposals()) == (True, [])

        for line in ("/clm", "/clm timeline"):
            enter(terminal, line)
            terminal.wait_for("6 rules")
            terminal.tmux("send-keys", "q")
            # The host takes keys again only once the panel's process has ended.
            time.sleep(5)

        enter(terminal, "/smart-compact")
        assert host.model.partition("/")[2] in terminal.wait_for("as configured")
        terminal.tmux("send-keys", "Enter")
        terminal.wait_for("aggressive")
        terminal.tmux("send-keys", "Down", "Down", "Enter")
        terminal.wait_for("At the next request")
        assert [each.settings for each in proposals()] == [{"profile": "aggressive"}]
