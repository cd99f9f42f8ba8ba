"""The clouds' addresses. Their paths are in `routes.py`."""

import base64
import json
import re
from dataclasses import replace

from unabridged.wire.network import Target
from unabridged.wire.request import Unreadable

VERTEX = "https://aiplatform.googleapis.com"
"""Stands for every region too, since each request's path names its own."""

AWS_URL = re.compile(
    r"https://(?:[\w-]+\.)?bedrock-(?:runtime|mantle)[\w-]*\.(?P<region>[a-z0-9-]+)"
    r"\.(?:(?:vpce\.)?amazonaws\.com|api\.aws)(?:/|$)"
)
AZURE_URL = re.compile(r"https://[\w-]+\.(?:openai|services\.ai|cognitiveservices)\.azure\.com/")
VERTEX_URL = re.compile(r"https://(?:[\w-]+-)?aiplatform\.(?:\w+\.rep\.)?googleapis\.com/")
BEDROCK_PATH = re.compile(
    r"/model/[^?]+/(?:(?:invoke|converse)(?:-with-response-stream|-stream)?|count-tokens)(?:\?|$)"
)
_LOCATION = re.compile(re.escape(VERTEX) + r"/\w+/projects/[^/?]+/locations/([a-z0-9-]{1,40})/")


def vertex_in(region: str) -> str:
    if region == "global":
        return VERTEX
    host = f"aiplatform.{region}.rep" if region in ("us", "eu") else f"{region}-aiplatform"
    return VERTEX.replace("aiplatform", host)


def in_its_region(target: Target) -> Target:
    if not (found := _LOCATION.match(target.url)):
        return target
    return replace(target, url=target.url.replace(VERTEX, vertex_in(found[1]), 1))


def is_unmanaged_on_bedrock(path: str, body: bytes) -> bool:
    """Converse is another protocol, and `invoke` takes each model's own."""
    found = BEDROCK_PATH.search(path)
    if not found or "/count-tokens" in found[0]:
        return False
    return "/converse" in found[0] or b'"anthropic_version"' not in body


def unwrapped(count: bytes) -> bytes:
    """The request that Bedrock is asked to count."""
    try:
        return base64.b64decode(json.loads(count)["input"]["invokeModel"]["body"])
    except (ValueError, TypeError, LookupError, RecursionError):
        raise Unreadable from None


def wrapped(request: bytes, count: bytes) -> bytes:
    """The body `count`, with `request` in place of the one that it held."""
    fields = json.loads(count)
    fields["input"]["invokeModel"]["body"] = base64.b64encode(request).decode()
    return json.dumps(fields).encode()
