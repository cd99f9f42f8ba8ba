import pytest

from tests.core.ledger.session import Session
from unabridged.dialects.shell import Script


def commands(text):
    return [" ".join(command.words) for command in Script(text, "/").commands]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("""rm 'a; b' "c \\" d"e f\\ g""", ['rm a; b c " de f g']),
        ("rm a \\\n  b # rm c; it's\nrm d#e", ["rm a b", "rm d#e"]),
        ("X=1 rm >log a 2>&1 b <in", ["rm a b"]),
        ("echo $(rm a; echo ')') `rm b`; ls", ["echo $(rm a; echo ')') `rm b`", "ls"]),
        ("echo ${x:-'}'; y} $((1 << (2))) <(rm a)", ["echo ${x:-'}'; y} $((1 << (2))) <(rm a)"]),
        ("echo $'it\\'s'; ls", ["echo $'it\\'s'", "ls"]),
        ("cat <<A <<-'B' | wc\nrm a\n\tA\nA\n\trm b\n\tB\nls", ["cat", "wc", "ls"]),
        ("x=$(cat <<E\nit's )\nE\n) ls", ["ls"]),
        ("x=$(cat <<E\nit's\nE) ls", ["ls"]),
        ("cat <<E\r\nrm a\r\nE\r\nls\r\n", ["cat", "ls"]),
        ("x=$(cat <<'E\r'\nE\r\nE\r) ls", ["ls"]),
        ("cat <<E\nrm a", ["cat"]),
        ("f() { rm a; }; function g { rm b; }\nfunction h()\n(rm c); ls", ["ls"]),
        ("x=$(case $y in a|b) rm a;; (c) rm b;; esac) ls", ["ls"]),
        ("for ((i = 0; i < 3; i++)); do ls; done; for rm in a; do pwd; done", ["ls", "pwd"]),
        ("[[ a > b && (c =~ ^(d|e)$) ]] && ((x > 1)) && ls", ["[[", "((", "ls"]),
        ("x=(a 'b )'\nc) ls !(d|e)", ["ls !(d|e)"]),
        ("time (! ls); echo done fi }", ["ls", "echo done fi }"]),
    ],
)
def test_only_what_the_shell_would_run_is_a_command(text, expected):
    assert commands(text) == expected


@pytest.mark.parametrize(
    "ending", ["'", '"', "`", "$(a", "${a", "(a", ")", "if a; then b", "fi", "[[ a", ">", "a (b)"]
)
def test_a_script_with_a_syntax_error_blames_no_check(ending):
    session = Session()
    session.bash(f"cd src; pytest; {ending}", "syntax error", 2)
    session.bash("touch a.py")
    assert (session.failing, session.state["modifiedFiles"]) == ([], ["a.py"])


@pytest.mark.parametrize(
    "text",
    [
        "[ -f a ] || rm a",
        "true || { ls; rm a; }",
        "true || ls | tee a",
        "if x; then y; elif z; then rm a; fi",
        "until x; do rm a; done",
    ],
)
def test_a_command_in_a_branch_may_not_have_run(text):
    assert Script(text, "/").commands[-1].conditional


def test_a_heredoc_of_any_size_hides_nothing_after_it():
    session = Session()
    session.bash("cat > a.py <<'E'\n" + "x = (\n" * 100_000 + "E\nrm b.py")
    assert (session.state["modifiedFiles"], session.state["deletedFiles"]) == (["a.py"], ["b.py"])


def test_scripts_are_read_up_to_the_limits():
    assert commands("( " * 40 + "ls" + " )" * 40) == ["ls"]
    assert commands("( " * 41 + "ls" + " )" * 41) == []
    assert [len(commands("ls;" * count)) for count in (1000, 1001)] == [1000, 0]
    assert [len(commands("a " * count)) for count in (10_000, 10_001)] == [1, 0]
