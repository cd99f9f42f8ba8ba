"""Secrets that their own shape, or the place where they stand, gives away.

These are RE2 patterns. In each, the last group that matches is the secret. Searches that can run
far before they fail are kept as separate patterns: as alternatives they would take quadratic time.
"""

# Stands for the backslashes before a quote, so that escaped text is read like any other.
ESCAPE = "\x01"
QUOTE = rf"""{ESCAPE}*["']"""
_LETTER = rf"""[^\s"'`{ESCAPE}]"""
_INSIDE = rf"""[^\n"'{ESCAPE}]"""
_QUOTED = rf"""(?:{ESCAPE}*"([^\n"{ESCAPE}]+)|{ESCAPE}*'([^\n'{ESCAPE}]+))"""
_ARGUMENT = rf"(?:{_QUOTED}|({_LETTER}+))"
# Between two arguments, on a command line or in a list.
_NEXT = rf"(?: +|{QUOTE}, ?)"
_SAME_COMMAND = r"(?:[^\n|;&]|[|;&][^\s&|])*?"
# Where a preview or a checkpoint has cut a text short.
_CUT = r"(?:…| \[…\])"
_KEY_LABEL = "[A-Z ]*PRIVATE KEY[A-Z ]*-----"

# How each key starts, and what follows.
_KEYS = {
    "sk-(?:ant|proj|or|svcacct|sp)-": r"[\w-]{16,}",
    "sk-": "[A-Za-z0-9]{20,}",
    "[sr]k_(?:live|test)_": "[A-Za-z0-9]{16,}",
    "gh[pousr]_": "[A-Za-z0-9]{20,}",
    "github_pat_|glpat-": r"[\w-]{16,}",
    "AKIA|ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{30,}",
    r"ya29\.": r"[\w-]{20,}",
    "xox[abeprs]-": "[A-Za-z0-9-]{10,}",
    "npm_|hf_|gsk_|xai-": "[A-Za-z0-9]{30,}",
    "pypi-": r"[\w-]{40,}",
    "eyJ": r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}

SHAPES = (
    rf"(?s)(-----BEGIN {_KEY_LABEL}.*?(?:-----END {_KEY_LABEL}|$))",
    *(rf"\b((?:{start}){rest})" for start, rest in _KEYS.items()),
    rf"\b((?:{'|'.join(_KEYS)})[\w.-]+){_CUT}",
    r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})",
    rf"(?i)\bbearer (?:([\w.~+/=-]{{20,}})|([\w.~+/=-]+){_CUT})",
    r"[?&](?i:key|sig|x-amz-signature|[\w.-]*(?:token|credential))=([\w%.~+/=-]{16,})",
    rf"{QUOTE}auth{QUOTE}: ?{QUOTE}([A-Za-z0-9+/]{{12,}}=*)",
)


def _option(programs: str, option: str, value: str = _ARGUMENT) -> str:
    return rf"\b(?:{programs})\b{_SAME_COMMAND}{_NEXT}(?:{QUOTE})?(?:{option}){value}"


def _after(user: str) -> str:
    """The password in an argument that opens with a user's name."""
    return rf"(?:{QUOTE}{user}({_INSIDE}+)|{user}{_ARGUMENT})"


# A variable or a placeholder in one of these places is no secret.
PLACES = (
    # Addresses
    rf"[a-z0-9]://[^\s/:@]*:([^\s/\"`{ESCAPE}]+)@",
    rf"[a-z0-9]://[\w.-]*:([^\s/@]*[^\s/@\d][^\s/@]*){_CUT}",
    rf"\w:({_LETTER}+)@(?:tcp|unix)\(",
    rf"(?:\b(?:sqlplus|expdp|impdp) (?:-\w+ )*|jdbc:oracle:\w+:)\w+/({_LETTER}+)@",
    # Headers
    rf"(?i)authorization(?:{QUOTE})?\]? ?[:=,] ?(?:{QUOTE})?(?:basic|bearer|token) ([\w.~+/=-]+)",
    rf"(?i)\bcookie: ([\w.-]+={_INSIDE}+)",
    # Commands
    _option(r"mysql\w*|mariadb[\w-]*|7z[ar]?|unrar|rar", "-p"),
    _option(r"sshpass|mongo(?:sh|dump|restore|export|import)?", f"-p{_NEXT}?"),
    _option(r"(?:docker|podman|registry|az|oc|cf|skopeo) login", f"-p{_NEXT}"),
    _option(r"sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool", f"-P{_NEXT}"),
    _option(r"(?:redis|valkey)-cli", f"-a{_NEXT}"),
    _option(r"ldap[a-z]+", f"-w{_NEXT}"),
    _option(r"openssl", f"-k{_NEXT}|-pass(?:in|out|word)? (?:{QUOTE})?pass:"),
    _option(r"smbclient|rpcclient", f"(?:-U|--user)(?:=|{_NEXT})?", _after(r"[\w.\\/@-]+%")),
    _option("lftp", f"-u{_NEXT}", _after(r"[\w.@-]+,")),
    _option("https?|xh", f"(?:-a|--auth){_NEXT}", _after(r"[\w.@-]+:")),
    rf"\bcurl\b[^\n]*?{_NEXT}(?:{QUOTE})?(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)(?:=|{_NEXT})?"
    + _after(r"[\w.@${}\\-]*:"),
    rf"\bhtpasswd(?: -\w+)* -\w*b\w*(?: -\w+)* (?:\S*[./]\S* )?\S+ {_ARGUMENT}",
    rf"\becho (?:-n )?{_ARGUMENT}(?:{QUOTE})? ?\| ?"
    r"(?:sudo -\w*S|(?:sudo )?(?:chpasswd|passwd)|[^\n|]* --password-stdin)",
    # .netrc, .pgpass and the like
    rf"\b(?:machine|login)[ \t]+\S+\s+(?:\d+(?:\t|→|[:|])\s*)?password[ \t]+{_ARGUMENT}",
    rf"(?m)(?:^|\t|→|\d[:|])[ \t]*(?:password|requirepass|masterauth)[ \t]+({_LETTER}+)[ \r]*$",
    rf"""(?:^|[\s"':]|→)[\w.*-]+:(?:\d{{4,5}}|\*):(?:[A-Za-z][\w-]*|\*):(?:[A-Za-z][\w.@-]*|\*):"""
    rf"({_LETTER}+)",
    rf"\b(?:ENV \w*(?:PASSWORD|PASS|SECRET|TOKEN)|requirepass) +{_ARGUMENT}",
    # SQL and code
    rf"(?i)\bidentified (?:with \w+ )?by {_QUOTED}",
    rf"(?i)\b(?:create|alter) (?:user|role) [^\n;]*?password {_QUOTED}",
    rf"(?:\b(?:set|with)_?(?i:password)|\.password|\bPASSWORD)\({_QUOTED}",
    rf"(?:\bauth ?= ?|(?:Basic|Digest)Auth|\.login|Credentials?)[(\[]"
    rf"{QUOTE}{_INSIDE}*{QUOTE}, ?{_QUOTED}",
    rf"\bConvertTo-SecureString (?:-String )?{_QUOTED}",
)
