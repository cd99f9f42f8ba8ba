"""What providers' APIs look like, and the only code that knows.

A format (`format.py`) is the shape of a protocol's bodies, and a framing (`framing.py`) is how a
stream is cut into events. A route (`routes.py`) says which of each a path uses. With them,
`request.py` splits a request, `splice.py` writes a view into it, and `reply.py` reads the reply.
"""

from unabridged.wire.anthropic import Anthropic
from unabridged.wire.chat import Chat
from unabridged.wire.format import Format
from unabridged.wire.gemini import Gemini
from unabridged.wire.responses import Responses

FORMATS: dict[str, Format] = {
    each.name: each for each in (Anthropic(), Chat(), Responses(), Gemini())
}
"""By the protocol's name, as users give it and the store keeps it."""
