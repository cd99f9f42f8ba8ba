"""What the token commands say."""

import time

from unabridged.actions.tokens import NewToken, Revoked, Users
from unabridged.present import draws
from unabridged.present.document import Document, Fields


@draws
def _new(result: NewToken) -> Document:
    return [result.token]


@draws
def _users(result: Users) -> Document:
    if not result.users:
        return ["No user yet; `unabridged token create NAME` adds one."]
    return [Fields([(each.user, _standing(each.token_created)) for each in result.users])]


def _standing(created: float | None) -> str:
    if created is None:
        return "no token"
    return time.strftime("token created %Y-%m-%d %H:%M", time.localtime(created))


@draws
def _revoked(result: Revoked) -> Document:
    return [f"Revoked the token of {result.user}. Their sessions and rules stay."]
