"""Passages and terms."""

import json
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unabridged.core.terms import PASSAGE_CHARACTERS, query_words, readable, split_passages, terms


@pytest.mark.parametrize(
    "forms",
    [
        "fail fails failed failing failure failures",
        "retry retries retried retrying",
        "commit commits committed committing",
        "cache caches cached caching",
        "implement implemented implementation",
        "validate validated validation validator",
        "Café cafe CAFÉ",
    ],
)
def test_the_forms_of_a_word_are_one_term(forms):
    assert len(set(terms(forms))) == 1


def test_an_identifier_gives_itself_and_its_parts_however_it_is_joined():
    assert terms("sowHTTPRow") == terms("SOW_HTTP_ROW") == ["sowhttprow", "sow", "http", "row"]
    assert query_words("why is sowRow slow?") == [("sowrow", "sow row"), ("slow",)]


def test_text_has_the_same_terms_however_it_is_encoded():
    text = "Größe 播种深度 한국어 हिन्दी"
    assert terms(unicodedata.normalize("NFD", text)) == terms(json.dumps(text)) == terms(text)
    assert terms("播种深度") == ["播种", "种深", "深度"]
    assert "leek" in terms(json.dumps("onion\nleek"))


def test_reading_escapes_moves_no_line_and_leaves_no_lone_surrogate():
    assert readable(r"a\u000ab \ud83c\udf31 \ud83c") == "a\\u000ab 🌱 \ufffd"


@settings(deadline=None, max_examples=50)
@given(st.text("ab .\n\\_é深", max_size=40), st.integers(1, 200))
def test_passages_are_short_and_cover_the_text(piece, times):
    text = piece * times
    spans = list(split_passages(text))
    assert "".join(text[start:end] for start, end in spans) == text
    assert all(0 < end - start <= PASSAGE_CHARACTERS for start, end in spans)
    assert all(before[1] == after[0] for before, after in pairwise(spans))
    assert all(term and " " not in term for term in terms(text))
