"""What Bedrock, Vertex and Azure ask of a request, and how Bedrock frames its answers."""

import base64
import hashlib
import re
import struct
import zlib

from . import wire
from .model import Refusal

AWS_KEYS = {"AKIDGARDEN": "dummy-secret", "AKIDSHED": "other-dummy-secret"}
AWS_REGION = "eu-west-3"
EVENT_STREAM = "application/vnd.amazon.eventstream"

_PATHS = {
    "bedrock": r"/model/[^/]+/invoke(-with-response-stream)?$",
    "vertex": r"/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/[^/]+:\w*awPredict$",
    "azure": r"/openai/deployments/[^/]+/chat/completions$",
}


def cloud_of(route):
    return next((name for name, path in _PATHS.items() if re.search(path, route)), None)


def check(exchange, route):
    """Also gives the request the form of the plain protocol's, where the two differ."""
    cloud, body, headers = cloud_of(route), exchange.body, exchange.headers
    if cloud == "azure" and "api-version=" not in exchange.path:
        raise Refusal("azure", "Resource not found", 404)
    if cloud not in ("bedrock", "vertex"):
        return
    if cloud == "bedrock" and "authorization" not in headers:
        raise Refusal("auth", "Authorization header is missing", 403)
    if not body.get("anthropic_version"):
        raise Refusal(cloud, "anthropic_version: Field required")
    refused = ["stream"] * (cloud == "bedrock") + ["model"] * ("count-tokens" not in route)
    if extra := next((name for name in refused if name in body), None):
        raise Refusal(cloud, f"{extra}: Extra inputs are not permitted")
    if "anthropic_beta" in body:
        headers["anthropic-beta"] = ",".join(body["anthropic_beta"])


def check_signature(exchange):
    """By botocore, from what arrived. `signed_by` then names the key."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    headers = exchange.headers
    stated = dict(re.findall(r"(\w+)=([^,]+)", headers["authorization"]))
    key, _, region, service, _ = stated["Credential"].split("/")
    signed = {name: headers[name] for name in stated["SignedHeaders"].split(";")}
    url = f"http://{headers['host']}{exchange.path}"
    request = AWSRequest(exchange.method, url, signed, exchange.raw)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials(key, AWS_KEYS.get(key, "")), service, region)
    expected = auth.signature(
        auth.string_to_sign(request, auth.canonical_request(request)), request
    )
    payload = hashlib.sha256(exchange.raw).hexdigest()
    if (
        stated["Signature"] != expected
        or headers.get("x-amz-content-sha256", payload) != payload
        or any(name.startswith("x-amz-") and name not in signed for name in headers)
        or region != AWS_REGION
        or service != ("bedrock-mantle" if "/v1/" in exchange.path else "bedrock")
    ):
        raise Refusal("signature", "The request signature we calculated does not match.", 403)
    exchange.signed_by = key


def bedrock_error(refusal):
    is_overflow = refusal.rule == "overflow"
    return {"message": "Input is too long for requested model." if is_overflow else refusal.message}


def frame(payload, **headers):
    packed = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        packed += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    whole = prelude(16 + len(packed) + len(payload), len(packed)) + packed + payload
    return whole + struct.pack(">I", zlib.crc32(whole))


def prelude(length, headers_length):
    lengths = struct.pack(">II", length, headers_length)
    return lengths + struct.pack(">I", zlib.crc32(lengths))


def event_frame(event):
    payload = wire.encode({"bytes": base64.b64encode(wire.encode(event)).decode(), "p": "abcdef"})
    return frame(payload, event_type="chunk", content_type="application/json", message_type="event")


def exception_frame(kind, message):
    return frame(wire.encode({"message": message}), exception_type=kind, message_type="exception")
