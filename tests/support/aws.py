"""Dummy AWS credentials, and a caller that signs with them."""

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.provider.clouds import AWS_KEYS, AWS_REGION

KEY, OTHER_KEY = AWS_KEYS
NO_LOOK_UP = {"AWS_EC2_METADATA_DISABLED": "true"}
VARIABLES = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": AWS_KEYS[KEY]} | NO_LOOK_UP


def profile(name, key=OTHER_KEY):
    return f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {AWS_KEYS[key]}\n"


def signed(url, body, headers=None, *, key=KEY, secret=None, service="bedrock", method="POST"):
    request = AWSRequest(method, url, headers, body)
    SigV4Auth(Credentials(key, secret or AWS_KEYS[key]), service, AWS_REGION).add_auth(request)
    return dict(request.headers)
