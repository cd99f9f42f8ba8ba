"""Replies that are no summary at all."""


def rejection(reply: str, *, cut_off: bool, most_characters: int) -> str:
    if not reply.strip():
        return "empty"
    if cut_off:
        return "cut off"
    return "too long" if len(reply) > most_characters else ""
