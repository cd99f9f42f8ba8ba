"""Opaque values that only the provider that issued them can verify."""

import base64
import hmac
import json
import secrets
from functools import cache


def fresh_id(prefix):
    return prefix + secrets.token_hex(10)


class Signer:
    def __init__(self):
        self._key = secrets.token_bytes(16)
        self._issuer = secrets.token_hex(4)
        self.unseal = cache(self._unseal)

    def seal(self, *fields):
        payload = base64.b64encode(json.dumps(fields, separators=(",", ":")).encode()).decode()
        return self._issuer + self._mac(payload) + payload

    def issued(self, sealed):
        """Whether it claims to be ours: a damaged one of ours must not pass as foreign."""
        return sealed.startswith(self._issuer)

    def _unseal(self, sealed):
        """The sealed fields, or None if the value is foreign or altered."""
        mac, payload = sealed[8:20], sealed[20:]
        if not self.issued(sealed) or mac != self._mac(payload):
            return None
        return json.loads(base64.b64decode(payload))

    def _mac(self, payload):
        return hmac.digest(self._key, payload.encode(errors="replace"), "sha256").hex()[:12]
