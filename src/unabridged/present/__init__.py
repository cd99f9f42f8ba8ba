"""All drawing. An action's result becomes a document, and a document becomes text, HTML or a page
of the panel.

The results of `actions/NAME` are drawn by `present/NAME`, which is imported only when one of them
is. It marks a function with `@draws` for each type of result; `present/editing.py` is an example.
Where both are packages, the same holds for their modules.
"""

from functools import singledispatch
from importlib import import_module

from unabridged.present.document import Document
from unabridged.present.text import text_of


@singledispatch
def _document(result: object) -> Document:
    raise TypeError(f"nothing draws a {type(result).__name__}")


draws = _document.register


def document_of(result: object) -> Document:
    if isinstance(result, str):
        return [result]
    module = type(result).__module__.removeprefix("unabridged.").removeprefix("actions.")
    name, _, inner = module.partition(".")
    drawing = import_module(f"{__name__}.{name}")
    if inner and hasattr(drawing, "__path__"):
        import_module(f"{drawing.__name__}.{inner}")
    return _document(result)


def as_text(result: object) -> str:
    return text_of(document_of(result))


def as_html(result: object) -> str:
    from unabridged.present.html import html_of

    return html_of(document_of(result))
