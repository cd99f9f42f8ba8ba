"""Values that are given to a name such as `password`, and how to tell them from code."""

import re

from unabridged.core.secrets.shapes import ESCAPE, QUOTE

_WORD = (
    r"(?i:pass(?:word|wd|phrase|code)?|pwd?|secret|token|credentials?"
    r"|(?:api|access|private|secret|account|encryption|signing|master)[_-]?key|(?-i:_KEY))"
)
_VARIANT = r"(?i:[_-]?(?:\d+|prod|production|dev|staging|test|confirmation|base|value))?"
_NAME = rf"[\w.-]*{_WORD}{_VARIANT}"
_LINKS = (
    # A bold label in Markdown, and a block in YAML.
    r"(?:\*\*:|:\*\*) +",
    r": +[|>]-? *\r?\n +",
    # An assignment, perhaps with a type, or a field.
    rf"(?:{QUOTE})?\]?(?:: ?(?:str|[Ss]tring|&str)| string)?[ \t]*(?:=>|:=|:-|[:=])[ \t]*",
    # A name and its value as two fields, as in Kubernetes and .NET.
    rf"(?:{QUOTE})?,?\s+(?:\d+(?:\t|→|[:|])\s*)?(?:{QUOTE})?[Vv]alue(?:{QUOTE})?[:=] ?",
    rf"{QUOTE}, ?",
    rf"""(?:{QUOTE}| \w+={QUOTE}[^\s<>]*)?>(?:<!\[CDATA\[)?""",
    r" is:? ",
)
# An RE2 pattern for a name and what links it to its value. The second form is an option.
LABEL = rf"({_NAME})({'|'.join(_LINKS)})|\B(--[\w.-]*{_WORD}|-(?:store|key)?pass(?:word)?)( +)"

_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SURE = re.compile(
    r"pass(?:word|wd|phrase|code)|secret|(?:api|access|account|encryption|master) ?key"
    r"|(?:access|auth|api|refresh|session|bot) ?token|(?:db|ssh|store|key|smtp|admin|root) ?pass"
)
_SHORT = {"pass", "pw", "pwd"}
_SWITCHES = {"no", "has", "is", "ask", "needs", "requires"}
_OPENING = re.compile(rf"""(?:[bru@]?(?:(?:{ESCAPE}*["']){{2}})?{ESCAPE}*(["'])|(`))?""")
_VALUES = {
    # A quote inside a word does not close it.
    quote: re.compile(rf"(?:[^\n{quote}{ESCAPE}]|(?<=\w){ESCAPE}*{quote}(?=\w))*", re.ASCII)
    for quote in "\"'`"
} | {
    "<": re.compile(r"(?:(?!\]\]>)[^<\n])*"),
    # A bare value also ends where a connection string or a query has its next field.
    "": re.compile(rf"""(?:(?![;&,][A-Za-z][\w ]{{0,30}}=)[^\s"'`{ESCAPE}])*""", re.ASCII),
}
_CLOSING_TAG = re.compile(r"</(?:\w+:)?\Z")
_ELEMENT = re.compile(r"[^<\n]+</")
_REST_OF_FIELD = re.compile(r"(?: [\w!@-]+){1,4}(?=;)")
_PHRASE = re.compile(r"(?: [\w!@-]+){1,4}(?= *\r?(?:\n|\Z))")
_PLACEHOLDER = re.compile(
    r"\$[{(]|\$(?:[A-Z_][A-Z_\d]*|[a-z_]+|\d|env:\w+)(?!\w)|#?\{[{\w.\[\]' ]*\}|\{\{|<[\w -]*>"
    r"|%(?:[sqvw]\b|\(|\w+%)|\[secret|[*.\s,;:)}\]\\-]*\Z|\d+:\d+\Z|(?:env|file):"
    r"|(?:str|string|bytes|int|bool|boolean|number|text|any|none|null|nil|undefined|true|false|yes"
    r"|no|required|optional|[Ss]tring|None|True|False|NULL|TEXT|Optional|Required|REDACTED)\W*\Z"
)
_PROSE = re.compile(
    r"(?i:an?|the|this|your|is|not|to|for|of|in|if|or|and|with|flag|option|must|use"
    r"|async|await|new|function|lambda)\Z"
)
_EXPRESSION = re.compile(r"[(\[{=|>:]|[&*!]?[A-Za-z_](?:[A-Za-z_.:?>-]*[(\[<]|[\w.]*[(\[].*[)\]])")
_IDENTIFIER = re.compile(r"[&*]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+)*[,;:)}]*\Z")
# A value is judged by its start, so that the time stays linear.
_JUDGED = 120


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.match(value[:_JUDGED]))


def secret_after(name: str, link: str, text: str, at: int) -> tuple[int, int] | None:
    """The span of the value that starts at `at`, if it is a secret."""
    opening = _OPENING.match(text, at)
    assert opening
    start = opening.end()
    quote = opening[1] or opening[2] or ""
    if link.endswith((">", "[")) and not link.endswith("=>"):
        is_closing_tag = _CLOSING_TAG.search(_before(text, at, name + link))
        if is_closing_tag or not _ELEMENT.match(text, at, at + 10 * _JUDGED):
            return None
        start, quote = at, "<"

    def value_to(limit: int) -> str:
        found = _VALUES[quote].match(text, start, limit)
        return found[0] if found else ""

    value = value_to(start + _JUDGED)
    if is_placeholder(value) or is_placeholder(text[start : start + _JUDGED].partition("\n")[0]):
        return None
    before = _before(text, at, name + link)
    # "The first pass: parse the file" is a sentence.
    in_sentence = name == "pass" and ":" in link and re.search(r"[A-Za-z] \Z", before)
    if not _fits(name, link, value, quote):
        return None
    if not quote and (in_sentence or _is_code(name, link, value)):
        return None
    value = value_to(len(text))
    if quote:
        return start, start + len(value)
    # YAML and ini files need no quotes around several words.
    is_field = link.strip() in (":", "=") and link[-1] == " " and not before.strip()
    if is_field and (phrase := _PHRASE.match(text, start + len(value))):
        return start, phrase.end()
    # Nor do connection strings.
    if before.endswith(";") and (phrase := _REST_OF_FIELD.match(text, start + len(value))):
        return start, phrase.end()
    return start, start + len(value.rstrip(",;)}"))


def _before(text: str, end: int, label: str) -> str:
    """What precedes the label on its line."""
    start = end - len(label)
    return text[max(start - _JUDGED, 0) : start].rpartition("\n")[2]


def _fits(name: str, link: str, value: str, quote: str) -> bool:
    """Whether this name, linked in this way, would hold a secret of this look."""
    words = [word.lower() for word in _PARTS.findall(name)]
    looks_random = " " not in value and bool(re.search(r"\d", value) and re.search(r"\D", value))
    is_variable = name.isupper() and name != "PASS"
    # The quote may be the end of a string, as in `input("Password: ")`.
    if quote and (value[0] in " ),;" or (value[0] == "+" and not looks_random)):
        return False
    if link.startswith(" is"):
        return words[-1] == "password" and (looks_random or bool(quote))
    if "," in link and "alue" not in link and not name.startswith("-"):
        return is_variable and bool(quote) and not re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value)
    if words[0] in _SWITCHES or (name.startswith("-") and value[0] == "-"):
        return False
    if _SURE.search(" ".join(words)):
        return True
    if _SHORT.intersection(words):
        # Alone, these also name a test's verdict, a count and the working folder.
        is_count = value.rstrip(",;").isdigit()
        is_verdict = words == ["pass"] and (is_count or (name != "pass" and ":" in link))
        return not is_verdict and value[0] not in "/~"
    if words[-1].endswith(("pass", "pw", "pwd")):
        return is_variable and not words[-1].endswith(("bypass", "oldpwd"))
    if words[-1] == "key":
        return len(value) >= 8 and (is_variable or looks_random)
    return is_variable or name.startswith("-") or (looks_random and len(value) >= 8)


def _is_code(name: str, link: str, value: str) -> bool:
    """Whether a bare value is an expression, a variable or the start of a sentence."""
    if link == "=" and (name.isupper() or name.startswith("-")):
        return False
    if _EXPRESSION.match(value) or _PROSE.match(value):
        return True
    if not _IDENTIFIER.match(value):
        return False
    is_compound = bool(re.search(r"[_.>]|[a-z][A-Z]", value))
    names_a_secret = bool(re.search(f"{_WORD}|(?i:key)", value))
    repeats_name = name.lower().endswith(value.rstrip(",;:)}").lower())
    if value[-1] in ",)}" or (value[-1] in ";:" and link != "="):
        return is_compound or repeats_name
    if name.startswith(("self.", "this.")) or (repeats_name and "." in name and link == " = "):
        return True
    return is_compound and names_a_secret and ("." in value or link == " = ")
