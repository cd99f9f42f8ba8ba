import pytest

from unabridged.core.summaries.headings import sections


@pytest.mark.parametrize("form", ["## {}\n", "**{}:** ", "{}: ", "**{}**\n", "### {}:\n"])
def test_headings_are_read_as_models_write_them(form):
    parts = [
        ("FINDINGS", "The bound is naive."),
        ("Where things are", "a.py"),
        ("State, Next", "Go."),
    ]
    text = "A word first.\n" + "\n".join(form.format(name) + body for name, body in parts)
    assert sections(text) == [
        ("", "A word first."),
        ("Findings", "The bound is naive."),
        ("Where things are", "a.py"),
        ("State", "Go."),
    ]


def test_a_sentence_that_opens_with_such_a_word_is_no_heading():
    assert sections("State is kept in memory.\nNext we read it.") == [
        ("", "State is kept in memory.\nNext we read it.")
    ]
