import pytest

from unabridged.core.text import decoded


@pytest.mark.parametrize("text", ["", "a", "é", "ab", "日本語\r\n", "ab\0\0cd\0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_is_honoured_and_dropped(text, encoding):
    assert decoded(f"\ufeff{text}".encode(encoding)) == text
    assert decoded(text.encode()) == text


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(UnicodeDecodeError):
        decoded(b"caf\xe9")
