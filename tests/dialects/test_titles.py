import pytest

from unabridged.core.model.messages import Message, Text
from unabridged.dialects.titles import opening_title


@pytest.mark.parametrize(
    ("texts", "title"),
    [
        (["<system-reminder>\nBe brief.\n</system-reminder>", "Sow\n the peas."], "Sow the peas."),
        (["<command-name>/model</command-name><command-args>x</command-args>", "Dig."], "Dig."),
        (["Implement the following plan:\n\n# Water less"], "Water less"),
        (["peas " * 100], "peas " * 15 + "peas…"),
        (["<observation>\nok\n</observation>"], ""),
    ],
)
def test_a_title_is_the_opening_of_what_the_user_first_asked(texts, title):
    assert opening_title(Message("user", (Text(text),)) for text in texts) == title


def test_a_secret_is_masked_before_the_title_is_cut():
    text = "Please " * 9 + "ghp_" + "aB3dE6gH9" * 4
    assert "aB3dE6" not in opening_title([Message("user", (Text(text),))])
