"""Repetitive text in each place of a history, at doubling sizes, to find work that outgrows it.

`python -m tests.fuzz.growth [PLACE...]` prints the cases whose time more than triples.
"""

import json
import sys
import time

from tests.core.ledger.session import Session, message
from tests.fuzz.hostile import cap_memory
from unabridged.core.budget.shorten import shorten_text
from unabridged.core.model import notes
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.verification.evidence import gather_evidence
from unabridged.core.summaries.verification.verdict import verify
from unabridged.dialects.requests import working_folder
from unabridged.engine.tokenizer import count_tokens

SIZES = (10_000, 20_000, 40_000, 80_000, 160_000)
# Each `@` becomes a new number.
UNITS = (
    *" \n\t\"'`([{<\\/.-_#*:=a1語",
    *("a ", "a/", "a.", "aB", "a_", "::", "#\n", "a\n#\n", " \n", "\\\n", "$(", "${",),
    *("<ide_@>\n", "<ide_@></ide_@>\n", "<skill>\n", "<skill></skill>\n", "</skill>", "<cwd>"),
    *("<system-reminder>", "</system-reminder>", "[a](", "```", "**", "\x1b[", "error: ",),
    *("Never do a@. ", "Use b@ instead. Never do a@. ", "handed ", "the user said ", '"q@"="',),
    *("cd a;", "f@ ", "pytest t@;", "mv d e;mv e d;", "<<a ", "def f@a():\n", "tools.bash(", "a://"),
    *("*** Add File: d/@\n", "*** Move to: d@\n", '\n{"', "password=", "-----BEGIN ", "eyJ"),
    *("a | ", "bash", "E   @\n", "m1 "),
    *("$a='b';", "'a'\n", "a,", "git commit -qm a@;", "git worktree add w@;", "1 error ", "ok "),
)  # fmt: skip


def _typed(session, text):
    for opening in ("", "Hello\n", "<system-reminder>\n"):
        session.user(opening + text + "x")
    working_folder(text, [])


def _reply(session, text):
    session.agent(text + "x")
    session.agent(f"```{text}")
    session.add(message("user", "<observation>"))


def _command(session, text):
    for opening in ("", "pytest ", "git commit -qm ", "touch d/a;"):
        session.bash(opening + text, "1 failed", 1)
        session.bash(opening + text)


def _powershell(session, text):
    for opening in ("", "Remove-Item ", "@'\n", "<#", "$a='b';pytest;"):
        session.call("PowerShell", {"command": opening + text}, "5 passed")


def _output(session, text):
    session.bash("git worktree list; npm test | tail -n 99999", text)
    session.bash("git status; git commit; git push; gh pr create; pytest", text, 1)
    session.call("exec", "tools.exec_command({cmd: 'pytest'})", f"Script done\nOutput:\n{text}")
    session.read("a.py", text)


def _arguments(session, text):
    session.edit(text)
    session.edit("a.py", text, text[::-1])
    session.call("exec", text, text)
    session.call("apply_patch", f"*** Begin Patch\n{text}")
    session.call("question", {"questions": [{"question": q} for q in text.split('="')]}, text)


def _summary(session, text):
    session.user(text)
    session.bash("pytest", "1 failed", 1)
    evidence = gather_evidence(session.ledger, 1, session.last, text)
    # A longer reply is refused before it is verified.
    verify(f"It works: the tests {text[: len(text) // 40]}x", evidence)


PLACES = {
    "typed": _typed,
    "reply": _reply,
    "command": _command,
    "powershell": _powershell,
    "output": _output,
    "arguments": _arguments,
    "summary": _summary,
    "shortening": lambda _, text: notes.delimited(notes.NOTE, text + shorten_text(text, 2000, "")),
    "masking": lambda _, text: mask_secrets(text),
    "counting": lambda _, text: count_tokens(text),
}


def repeated(unit, size):
    return "".join(unit.replace("@", f"{n:05}") for n in range(size // len(unit)))


def seconds(place, text):
    start, session = time.process_time(), Session()
    PLACES[place](session, text)
    json.dumps(session.state)
    session.checkpoint(20_000, count=len)
    return time.process_time() - start


def main():
    cap_memory()
    count_tokens("The vocabulary loads once.")
    for place in sys.argv[1:] or PLACES:
        slowest = 0.0, ""
        for unit in UNITS:
            times = []
            for size in SIZES:
                times.append(seconds(place, repeated(unit, size)))
                if times[1:] and times[-1] > max(0.25, 3 * times[-2]):
                    print(place, repr(unit), *(f"{t:.2f}" for t in times), flush=True)
                    break
            slowest = max(slowest, (times[-1], unit))
        print(f"{place}: at most {slowest[0]:.2f} s, for {slowest[1]!r}", flush=True)


if __name__ == "__main__":
    main()
