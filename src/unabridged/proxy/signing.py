"""Signing a request to Bedrock again. AWS's signature covers the host and the body.

A request is signed only if its caller had signed it. One that did so with our own credentials
gains nothing by ours. A host to which we gave a secret URL may only call and list models.
"""

import functools
import hashlib
import hmac
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

from unabridged.core.errors import PlainError

VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_EC2_METADATA_DISABLED"),
)
"""Those in which a host can differ from this process."""

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([a-z0-9-]+)/(bedrock(?:-mantle)?)/aws4_request,"
    r" ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})"
)
_LENT_FOR = re.compile(
    r"POST /model/(?!\.|%2[Ee])[^/]+/(?:invoke(?:-with-response-stream)?|converse(?:-stream)?)"
    r"|POST /model/(?!\.|%2[Ee])[^/]+/count-tokens"
    r"|POST (?:/anthropic|/openai)?/v1/(?:messages(?:/count_tokens)?|chat/completions|responses)"
    r"|GET /(?:inference-profiles|foundation-models|v1/models)(?:/(?!\.|%2[Ee])[^/]+)?"
)
_PAYLOAD_HASH = "x-amz-content-sha256"
_OF_THE_SIGNATURE = ("authorization", "date", "x-amz-date", "x-amz-security-token", _PAYLOAD_HASH)
# As long as AWS itself takes a signature.
_FRESH_SECONDS = 900
_RECHECK_SECONDS = 60
_OR_A_KEY = "or set AWS_BEARER_TOKEN_BEDROCK to a Bedrock API key"


class CannotSign(PlainError):
    """The message says what to do."""


class Signature(NamedTuple):
    """A caller's: the request's method, and what its Authorization header states."""

    method: str
    key_id: str
    region: str
    service: str
    header_names: str
    value: str


def signature_of(method: str, headers: Mapping[str, str]) -> Signature | None:
    """Header names are in lower case."""
    found = _AUTHORIZATION.fullmatch(headers.get("authorization", ""))
    return Signature(method, *found.groups()) if found else None


def is_lent_for(method: str, path: str) -> bool:
    """`path` is what follows the secret URL."""
    return bool(_LENT_FOR.fullmatch(f"{method} {path.partition('?')[0]}"))


@dataclass(frozen=True)
class Login:
    """Where a host finds its AWS credentials. Every method may block, on a program or a server."""

    variables: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self:
        return cls(tuple((name, environment[name]) for name in VARIABLES if environment.get(name)))

    def problem(self) -> str:
        """Why nothing can be signed, if so. A plugin asks every second."""
        return _problem(self, int(time.monotonic() / _RECHECK_SECONDS))

    def has_made(self, given: Signature, url: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether that is these credentials' fresh signature of this very request."""
        auth = self._auth(given)
        signed = {name: headers.get(name, "") for name in given.header_names.split(";")}
        if _PAYLOAD_HASH in signed:
            signed[_PAYLOAD_HASH] = hashlib.sha256(body).hexdigest()
        request = _request(given.method, url, signed, body)
        request.context["timestamp"] = stamp = headers.get("x-amz-date", "")
        with suppress(ValueError):
            age = time.time() - datetime.strptime(stamp, "%Y%m%dT%H%M%S%z").timestamp()
            text = auth.string_to_sign(request, auth.canonical_request(request))
            is_right = hmac.compare_digest(auth.signature(text, request), given.value)
            return is_right and abs(age) < _FRESH_SECONDS
        return False

    def sign(
        self, given: Signature, url: str, headers: Iterable[tuple[str, str]], body: bytes
    ) -> list[tuple[str, str]]:
        """The headers, with our signature in place of the one `given`."""
        kept = [(name, value) for name, value in headers if name.lower() not in _OF_THE_SIGNATURE]
        # AWS wants its own headers signed. Any other might be changed on the way.
        own = {name: value for name, value in kept if name.lower().startswith("x-amz")}
        signed = own | {_PAYLOAD_HASH: hashlib.sha256(body).hexdigest()}
        request = _request(given.method, url, signed, body)
        self._auth(given).add_auth(request)
        return [*(each for each in kept if each[0] not in own), *request.headers.items()]

    def _auth(self, given: Signature) -> Any:
        credentials = _current_credentials(self, given.key_id)
        from botocore.auth import SigV4Auth

        return SigV4Auth(credentials, given.service, given.region)


def signing_warning(environment: Mapping[str, str]) -> str:
    """For where we cannot tell beforehand whether the callers will sign."""
    if environment.get("AWS_BEARER_TOKEN_BEDROCK"):
        return ""
    problem = Login.of(environment).problem()
    return problem and f"only callers with an API key will work, since {problem}"


def _request(method: str, url: str, headers: Mapping[str, str], body: bytes) -> Any:
    from botocore.awsrequest import AWSRequest

    return AWSRequest(method, url, headers, body)


@functools.lru_cache(16)
def _problem(login: Login, minute: int) -> str:
    try:
        _current_credentials(login, "")
    except CannotSign as error:
        return str(error)
    return ""


def _current_credentials(login: Login, key_id: str) -> Any:
    if not find_spec("botocore"):
        raise CannotSign(
            "signing for Bedrock needs botocore; "
            f"install unabridged again as 'unabridged[aws]', {_OR_A_KEY}"
        )
    try:
        return _credentials(login, key_id).get_frozen_credentials()
    except Exception as error:
        # It may come from a file, a program or a server, and its text can quote any of them.
        raise CannotSign(
            f"no AWS credentials were found to sign for Bedrock ({type(error).__name__}); "
            f"run `aws sso login` or `aws configure`, check AWS_PROFILE, {_OR_A_KEY}"
        ) from None


@functools.lru_cache(16)
def _credentials(login: Login, key_id: str) -> Any:
    """They renew themselves. Kept by the host's key, so a file is read again when it has been."""
    from botocore.credentials import Credentials
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    given = dict(login.variables)
    own_id, profile = given.get("AWS_ACCESS_KEY_ID"), given.get("AWS_PROFILE")
    # With both keys and a profile, AWS's SDKs differ. The host's signature shows its choice.
    if own_id and (not profile or key_id in ("", own_id)):
        return Credentials(own_id, given["AWS_SECRET_ACCESS_KEY"], given.get("AWS_SESSION_TOKEN"))
    session = Session(profile=profile)
    for setting, name in (
        ("config_file", "AWS_CONFIG_FILE"),
        ("credentials_file", "AWS_SHARED_CREDENTIALS_FILE"),
    ):
        if name in given:
            session.set_config_variable(setting, given[name])
    if given.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        session.get_component("credential_provider").remove("iam-role")
    if not (found := session.get_credentials()):
        raise NoCredentialsError
    return found
