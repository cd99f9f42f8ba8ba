"""The mirror: a view written out for the model to edit, and read back as the pieces it wants.

Reading needs no memory of what was written. The first line's `baseline` says which blocks a copy
knew of, so that newer ones outlive a stale copy, and each id ends in a hash of its body.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

from unabridged.core.editing.blocks import Block, plain
from unabridged.core.editing.edits import Piece, Refusal
from unabridged.core.model.messages import stable_hash

VERSION = 1
HINT = (
    "# Delete, rewrite or move blocks; keep line 1 and the headers of what stays. "
    "A header with id=new-NAME adds a note. The id 41-… is message m41."
)

_FIRST_LINE = re.compile(
    r"\[\[LIVE_CONTEXT version=(\d{1,9}) revision=(\d{1,9}) document=([0-9a-f]{64}) "
    r"baseline=([0-9a-f]{64})\]\]"
)
_HEADER = re.compile(
    r"\[\[CTX_TURN document=[0-9a-f]{64} index=\d+ role=([A-Za-z][\w-]*) id=([A-Za-z0-9-]+) "
    r"protected=(?:true|false)\]\]"
)
_OPENING = r"\[\[(?:CTX_TURN|LIVE_CONTEXT) "
_TO_ESCAPE = re.compile(rf"^([ \t]*)(?=\\*{_OPENING})", re.MULTILINE)
_ESCAPED = re.compile(rf"^([ \t]*)\\(?=\\*{_OPENING})", re.MULTILINE)
_UNESCAPED = re.compile(rf"^[ \t]*{_OPENING}.*", re.MULTILINE)
_BODY_DIGITS = 6


class Mirror:
    def __init__(self, nonce: str, revision: int, blocks: Sequence[Block]) -> None:
        self._revision, self._blocks = revision, blocks
        self._document = hashlib.sha256(f"{nonce} {revision}".encode()).hexdigest()
        self._baselines = list(_baselines(blocks))

    @property
    def first_line(self) -> str:
        return (
            f"[[LIVE_CONTEXT version={VERSION} revision={self._revision} "
            f"document={self._document} baseline={self._baselines[-1]}]]"
        )

    def render(self) -> str:
        parts = [f"{self.first_line}\n{HINT}"]
        for index, block in enumerate(self._blocks, 1):
            body = block.body
            header = (
                f"[[CTX_TURN document={self._document} index={index} role={_role(block)} "
                f"id={_stem(block)}{_seal(body)} protected={str(block.protected).lower()}]]"
            )
            parts.append(f"{header}\n" + _TO_ESCAPE.sub(r"\1\\", body))
        return "\n\n".join(parts) + "\n"

    def parse(self, text: str, line_written: str) -> list[Piece]:
        """Text without the mirror's first line replaces the file that began with `line_written`."""
        text = plain(text.lstrip("\ufeff \t\r\n"))
        if not text:
            raise Refusal("the file is empty; to replace the history, write notes into it")
        opening, _, rest = text.partition("\n")
        if first := _FIRST_LINE.fullmatch(opening):
            text = rest.lstrip("\n").removeprefix(HINT)
        written = self._known_to(opening if first else line_written)
        marked = list(_UNESCAPED.finditer(text))
        headers = [m for m in marked if "[[CTX_TURN " in m[0] and self._document in m[0]]
        if not first and (headers or opening.startswith("[[LIVE_CONTEXT")):
            raise Refusal(f"line 1 is missing or damaged; it must be {self.first_line}")
        if marked and not headers:
            raise Refusal("its headers are from another copy; read the file again")
        pieces = self._pieces(text, headers)
        if not headers and not pieces and written:
            raise Refusal("only line 1 and the hint are left; keep a block or write notes")
        present = {piece.block for piece in pieces}
        return pieces + [Piece(each) for each in self._blocks[written:] if each not in present]

    def _known_to(self, first_line: str) -> int:
        version, revision, document, baseline = _FIRST_LINE.findall(first_line)[0]
        if int(version) != VERSION:
            cause = f"line 1 names version {version}, not {VERSION}"
        elif int(revision) != self._revision:
            cause = f"it is a copy of revision {revision}, and {self._revision} is in force"
        elif document != self._document:
            cause = "line 1 names another document"
        elif baseline not in self._baselines:
            cause = "its baseline is from another branch of the conversation"
        else:
            return self._baselines.index(baseline)
        raise Refusal(f"{cause}; read the file again; line 1 is now {self.first_line}")

    def _pieces(self, text: str, headers: list[re.Match[str]]) -> list[Piece]:
        by_stem = {_stem(block): block for block in self._blocks}
        ends = [*(header.start() for header in headers), len(text)]
        pieces = [Piece(None, _unescaped(text[: ends[0]]))]
        seen: set[Block | str] = set()
        for header, end in zip(headers, ends[1:], strict=True):
            if not (fields := _HEADER.fullmatch(header[0])):
                line = header[0].replace(self._document, "…")[:120]
                raise Refusal(
                    f"a header is malformed or indented: {line}; ids take letters, digits, hyphens"
                )
            role, name = fields.groups()
            block = None if name.startswith("new-") else by_stem.get(name[:-_BODY_DIGITS])
            if not block and not name.startswith("new-"):
                raise Refusal(f"no block has the id {name[:60]}; a new one's starts with new-")
            if (block or name) in seen:
                raise Refusal(f"the id {name[:60]} appears twice")
            seen.add(block or name)
            body = _unescaped(text[header.end() : end])
            same = block and (name.endswith(_seal(body)) or body.strip() == block.body.strip())
            as_note = block is not None and role != _role(block)
            pieces.append(Piece(block, None if same else body, as_note))
        return [piece for piece in pieces if piece.text is None or piece.text.strip()]


def _baselines(blocks: Sequence[Block]) -> Iterator[str]:
    chain = hashlib.sha256()
    yield chain.hexdigest()
    for block in blocks:
        chain.update(f"{block.name} ".encode())
        yield chain.hexdigest()


def _role(block: Block) -> str:
    return "toolResult" if block.role == "tool" else block.role


def _stem(block: Block) -> str:
    name = block.name
    return f"0-{name[1:]}" if block.role == "notes" else f"{name[1:]}-{stable_hash(name)[:6]}"


def _seal(body: str) -> str:
    return stable_hash(body.strip())[:_BODY_DIGITS]


def _unescaped(body: str) -> str:
    return _ESCAPED.sub(r"\1", body).strip("\n")
