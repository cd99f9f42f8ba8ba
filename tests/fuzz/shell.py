"""Random scripts, whose commands must be read back, and then the same scripts damaged.

`python -m tests.fuzz.shell SECONDS` runs new seeds for that long; the test suite runs a few.
"""

import json
import re
import shlex

from tests.core.ledger.session import Session
from tests.fuzz.hostile import damaged, fuzz, scraps
from unabridged.dialects.shell import Script

_PIECES = (
    *" \t\n\r;&|()<>{}[]'\"`$\\#=*!-/.,0",
    *("&&", "||", ";;", "$(", "${", "$((", "((", "))", "<(", "$'", "[[ ", " ]]", "2>&1", "\\\n"),
    *("<<", "<<-", "<<<", "<<E\n", "\nE\n", "a | ", "x=", "f() ", "function ", "time ", "{ "),
    *("if ", "; then ", "; fi", "for x in ", "while ", "; do ", "; done", "case ", "; esac"),
    *("bash -c ", "cd d0;", "cd ..;", "touch ", "d/f0 ", "mv d e;", "mv e d;", "rm -r ", "cp "),
    *("sed -i ", "git -C ", "git commit -qm ", "timeout ", "env ", "pytest ", "pytest t0;", "-k "),
    *("pwsh -c ", "cmd /c ", "@'\n", "\n'@", "; Set-Content ", "; Move-Item ", " -Path ", "$p = "),
    *(
        "[IO.File]::Delete(",
        "| tail -1",
        "; echo $?",
        "git stash pop;",
        "git worktree add ",
        "C:\\",
    ),
)
_COMPOUNDS = (
    "({})",
    "{{ {}; }}",
    "if {}; then {}; else {}; fi",
    "while {}\ndo {}\ndone",
    "for x in a b; do {}; done",
)


def double_quoted(word):
    return '"' + re.sub(r'(["`$\\])', r"\\\1", word) + '"'


def script(rng, expected, depth=0):
    """A valid script. The words of each command that it runs are added to `expected`."""
    match rng.randrange(7) if depth < 4 else 0:
        case 1:
            joint = rng.choice([" && ", " || ", " | ", "; ", "\n", " &\n", " # it's (\n"])
            return script(rng, expected, depth + 1) + joint + script(rng, expected, depth + 1)
        case 2:
            form = rng.choice(_COMPOUNDS)
            bodies = [f" {script(rng, expected, depth + 1)}" for _ in range(form.count("{}"))]
            return form.format(*bodies)
        case 3:
            return f"bash -c {shlex.quote(script(rng, expected, depth + 1))}"
        case 4:
            inner = f"$( {script(rng, [], depth + 1)})"
            expected.append(["echo", inner])
            return f'echo "{inner}"'
        case 5:
            expected.append(["cat"])
            return f"{{ cat <<'END'\n{scraps(rng, _PIECES, 9)}\nEND\n}}"
    words = [rng.choice(["touch", "rm", "mv", "pytest", "cd"])]
    words += [scraps(rng, _PIECES, 3) for _ in range(rng.randrange(4))]
    expected.append(words)
    return " ".join(rng.choice([shlex.quote, double_quoted])(word) for word in words)


def run(rng):
    expected = []
    text = script(rng, expected)
    assert [command.words for command in Script(text, "/").commands] == expected
    text = damaged(rng, text, _PIECES)
    session = Session()
    for status in (1, 0):
        session.bash(text, "1 failed" if status else "", status)
    session.call("PowerShell", {"command": text}, "5 passed")
    json.dumps(session.state)
    session.checkpoint(count=len).encode()
    return "read" if Script(text, "/").commands else "unreadable", len(text)


if __name__ == "__main__":
    fuzz(run)
