import pytest

from unabridged.core.text import decoded, filled, printable


@pytest.mark.parametrize("text", ["", "a", "é", "ab", "日本語\r\n", "ab\0\0cd\0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_is_honoured_and_dropped(text, encoding):
    assert decoded(f"\ufeff{text}".encode(encoding)) == text
    assert decoded(text.encode()) == text


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(UnicodeDecodeError):
        decoded(b"caf\xe9")


@pytest.mark.parametrize("code", [*range(0x202A, 0x202F), *range(0x2066, 0x206A)])
def test_a_change_of_direction_is_shown(code):
    assert printable(f"a{chr(code)}b") == f"a\\u{code:x}b"


def test_right_to_left_text_and_emoji_stay_as_they_are():
    text = "שלום\u200f مرحبا\u061c می\u200cخواهم 👩\u200d💻 ❤\ufe0f"
    assert printable(text) == text


def test_a_value_is_not_taken_for_a_template():
    text = filled("{{path}} {{size}} {{other}}", path=r"C:\{{size}}", size="4k")
    assert text == r"C:\{{size}} 4k {{other}}"
