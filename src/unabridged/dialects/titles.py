"""What a session is called in lists and beside hits."""

from collections.abc import Iterable

from unabridged.core.model.messages import Message
from unabridged.core.secrets import mask_secrets
from unabridged.core.text import encodable, preview
from unabridged.dialects.words import human_words

_LENGTH = 80
# Enough to hold the whole of a secret that starts within the title.
_READ = 4000


def as_title(text: str) -> str:
    """One short line. Other sessions see it, and a secret that is cut could not be masked later."""
    return preview(mask_secrets(encodable(text[:_READ])).strip(), _LENGTH)


def opening_title(messages: Iterable[Message]) -> str:
    """From the first words that the user typed; empty if there are none."""
    for message in messages:
        for said in human_words(message) if message.role == "user" else ():
            if said.manner == "plan":
                # The host opens every plan with the same line.
                return as_title(said.text.partition(":")[2].lstrip("# \n").partition("\n")[0])
            if said.manner != "setting":
                return as_title(said.text)
    return ""
