"""Claude on Bedrock, Vertex and Foundry, and OpenAI's models on Azure."""

import base64
import json
import time
from contextlib import closing

import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.exceptions import ClientError
from botocore.session import Session

from tests.summarize.models import settle
from tests.support import aws
from tests.support.host import sent_text
from tests.support.provider import Provider, Raw, clouds
from unabridged.dialects.providers import habits_of
from unabridged.engine.catalog import look_up_prices, look_up_window
from unabridged.proxy import signing
from unabridged.proxy.upstreams import Upstreams
from unabridged.store.events import ModelCallEvent
from unabridged.summarize.spending import billing_of
from unabridged.wire.framing import AwsEventStream
from unabridged.wire.routes import find_route

ARN = "arn%3Aaws%3Abedrock%3Aeu-west-3%3A1%3Aapplication-inference-profile%2Fgarden"
INVOKE, STREAM = "/model/eu.test-v1:0/invoke", f"/model/{ARN}/invoke-with-response-stream"
VERTEX = "/v1/projects/p/locations/europe-west1/publishers/anthropic/models/"
AZURE = "/openai/deployments/garden/chat/completions?api-version=2025-04-01-preview"
MANTLE = "/anthropic/v1/messages"
MODELS = {
    INVOKE: "eu.test-v1:0",
    STREAM: "arn:aws:bedrock:eu-west-3:1:application-inference-profile/garden",
    f"{VERTEX}test@20250929:rawPredict": "test@20250929",
    f"{VERTEX}test@20250929:streamRawPredict": "test@20250929",
    AZURE: "garden",
}
FRAMES = {"content-type": clouds.EVENT_STREAM}
BEARER = {"authorization": "Bearer dummy"}
OPENING = clouds.event_frame({"type": "message_start", "message": {"usage": {}}})
HELLO = json.dumps(
    {"anthropic_version": "v", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
).encode()


@pytest.fixture(autouse=True)
def dummy_credentials(monkeypatch):
    for name, value in aws.VARIABLES.items():
        monkeypatch.setenv(name, value)
    signing._credentials.cache_clear()


def host_on(rig, path, *, signs=False, session="work"):
    host = rig.host("chat" if path == AZURE else "anthropic", session=session)
    host.path = path
    host.headers |= BEARER
    if path not in (AZURE, MANTLE):
        del host.fields["model"]
        host.fields["anthropic_version"] = "some-2023"
        host.fields |= {"stream": True} if "streamRaw" in path else {}
    if signs:
        post, service = rig.post, "bedrock-mantle" if path == MANTLE else "bedrock"
        rig.post = lambda path, body, headers: post(
            path, body, aws.signed(rig.url + path, body, headers, service=service)
        )
    return host.say("Go.")


def told(rig):
    return rig.engine.notices.problems(rig.scope)


@pytest.mark.parametrize("path", MODELS)
def test_a_session_is_managed_with_the_model_of_its_path(start, path):
    rig = start(budget="12k")
    host = host_on(rig, path)
    *_, last = host.work(9)
    host.finish("All read.")
    assert "<checkpoint>" in sent_text(last)
    assert {(each.path, each.headers["authorization"]) for each in rig.provider.exchanges} == {
        (path, "Bearer dummy")
    }
    session = rig.store.session("work")
    assert session.last_turn.model == MODELS[path]
    assert rig.store.content("work", session.tip, 1).text.endswith("All read.")
    assert session.last_turn.conditions.sample[1]


@pytest.mark.parametrize("path", [STREAM, f"{VERTEX}test:streamRawPredict", AZURE])
def test_an_overflow_is_recovered_from(start, path):
    rig = start(Provider(window=12_000))
    host = host_on(rig, path)
    host.work(10)
    assert [each for each in rig.provider.exchanges if each.error]


@pytest.mark.parametrize("opening", [[], [OPENING]])
def test_so_is_one_that_comes_as_an_exception_frame(start, opening):
    exception = clouds.exception_frame("validationException", "Input is too long for the model.")
    rig = start(Provider(window=12_000, reword=lambda _: Raw(200, [*opening, exception], FRAMES)))
    host = host_on(rig, STREAM)
    while not any(each.error for each in rig.provider.exchanges):
        host.work(1)
    (read := EventStreamBuffer()).add_data(host.answer.body)
    assert {each.headers[":message-type"] for each in read} == {"event"}
    events = [json.loads(each.payload) for each in AwsEventStream().feed(host.answer.body)]
    assert [each["type"] for each in events].count("message_start") == 1


def test_counts_probes_and_listings_are_not_turns(start):
    rig, hello = start(), json.loads(HELLO)
    headers = BEARER | {"x-claude-code-session-id": "work"}
    for path, body in (
        (f"{VERTEX}count-tokens:rawPredict", hello | {"model": "test"}),
        ("/model/test/count-tokens", {"input": {"invokeModel": {"body": "e30="}}}),
        (INVOKE, hello | {"max_tokens": 1}),
    ):
        assert rig.post(path, body, headers).status == 200
    assert rig.post("/inference-profiles", b"", headers, "GET").status == 200
    assert rig.store.sessions() == told(rig) == []


def test_bedrock_counts_the_view(start):
    rig = start(budget="12k")
    host = host_on(rig, INVOKE)
    *_, last = host.work(9)
    whole = json.dumps(host.fields | {"messages": host.history}).encode()
    count = {"input": {"invokeModel": {"body": base64.b64encode(whole).decode()}}, "other": 1}
    path, before = INVOKE.replace("invoke", "count-tokens"), rig.store.session("work")
    assert rig.post(path, count, host.headers).status == 200
    sent = json.loads(rig.provider.exchanges[-1].raw)
    counted = json.loads(base64.b64decode(sent["input"]["invokeModel"]["body"]))
    assert counted["messages"][0] == last.body["messages"][0] != host.history[0]
    assert (sent["other"], rig.store.session("work").tip) == (1, before.tip)
    for unread in (b'{"input": {"converse": {}}}', b'{"input": {"invokeModel": {"body": "a"}}}'):
        rig.post(path, unread, host.headers)
        assert rig.provider.exchanges[-1].raw == unread
    assert told(rig) == []


# Bedrock's stream


@pytest.mark.parametrize(
    "chunks",
    [
        [OPENING, clouds.exception_frame("throttlingException", "Too many tokens, please wait.")],
        [clouds.frame(b"", error_code="InternalFailure", error_message="No.")],
        [OPENING, OPENING[:-1] + b"?", clouds.event_frame({"type": "message_stop"})],
        [OPENING, OPENING[:30]],
        [clouds.frame(b'{"bytes": 7}'), clouds.frame(b"[]"), clouds.frame(b'{"bytes": "?a"}')],
        [clouds.prelude(0, 0), clouds.prelude(20, 900)],
        [b"data: not a frame at all\n\n"],
    ],
)
def test_a_damaged_or_failed_stream_arrives_as_it_came(start, chunks):
    rig = start()
    rig.provider.queue.append(Raw(200, chunks, FRAMES))
    answer = rig.post(STREAM, HELLO, BEARER)
    assert (answer.body, answer.headers["content-type"]) == (b"".join(chunks), clouds.EVENT_STREAM)
    (session,) = rig.store.sessions()
    assert len(rig.store.log(session.id).messages) == 1


def test_a_huge_stated_length_holds_nothing_back():
    framing = AwsEventStream()
    for chunk in (clouds.prelude(2**32 - 1, 0), b"more", OPENING):
        assert framing.feed(chunk) == [(chunk, b"")]


def test_frames_are_read_wherever_the_chunks_end():
    framing, stream = AwsEventStream(), OPENING * 2
    frames = [frame for at in range(len(stream)) for frame in framing.feed(stream[at : at + 1])]
    assert frames == [(OPENING, b'{"type":"message_start","message":{"usage":{}}}')] * 2


def test_other_protocols_on_bedrock_work_unmanaged_and_the_user_is_told_once(start):
    rig, body = start(), b'{"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}'
    for path in ("/model/m/converse", "/model/m/converse-stream", "/model/amazon.nova/invoke"):
        rig.post(path, body, aws.signed(rig.url + path, body))
    assert {(each.raw, each.signed_by) for each in rig.provider.exchanges} == {(body, aws.KEY)}
    assert rig.store.sessions() == []
    (notice,) = told(rig)
    assert "Converse" in notice


# Signatures


@pytest.mark.parametrize("path", [INVOKE, STREAM, MANTLE])
def test_each_view_is_signed_again_also_for_a_second_try(start, path):
    rig = start(Provider(window=12_000))
    host_on(rig, path, signs=True, session="").work(9)
    assert {each.signed_by for each in rig.provider.exchanges} == {aws.KEY}
    assert [each for each in rig.provider.exchanges if each.error]
    assert len(rig.store.sessions()) == 1


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", f"/gateway/bedrock{STREAM}", HELLO),
        ("POST", "/guardrail/g/version/1/apply", b"{}"),
        ("GET", "/inference-profiles?type=SYSTEM_DEFINED&maxResults=9", b""),
    ],
)
def test_whatever_was_signed_with_our_credentials_arrives_signed(start, method, path, body):
    rig = start()
    rig.post(path, body, aws.signed(rig.url + path, body, method=method), method)
    forged = aws.signed(rig.url + path, body, method=method, secret="a guess")
    assert rig.post(path, body, forged, method).status == 403
    assert [(each.path, each.signed_by) for each in rig.provider.exchanges] == [(path, aws.KEY)]


def test_a_caller_without_the_credentials_is_lent_no_signature(start, monkeypatch):
    rig = start()
    url = rig.url + INVOKE
    hashed = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
    for headers in (
        aws.signed(url, HELLO, secret="a guess"),
        aws.signed(url, HELLO, key=aws.OTHER_KEY),
        aws.signed(url, b"another body"),
        aws.signed(url, HELLO, hashed),
        aws.signed(url, HELLO) | {"X-Amz-Date": "soon"},
    ):
        answer = rig.post(INVOKE, HELLO, headers)
        assert answer.status == 403
        assert "the proxy's own AWS credentials" in answer.json()["message"]
    recorded, later = aws.signed(url, HELLO), time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert rig.post(INVOKE, HELLO, recorded).status == 403
    assert rig.provider.exchanges == []
    assert rig.post(INVOKE, HELLO).status == 403
    assert "authorization" not in rig.provider.exchanges[0].headers


def test_a_secret_url_lends_the_hosts_profile_only_to_call_and_list_models(start, user):
    (user / ".aws").mkdir(parents=True)
    (user / ".aws/credentials").write_text(aws.profile("work"))
    rig, login = start(), signing.Login.of({"AWS_PROFILE": "work", **aws.NO_LOOK_UP})
    secret = rig.upstreams.lend(rig.upstream, login, "")
    assert secret.strip("/") not in rig.upstreams.expected()

    def signer(path, **how):
        # As with single sign-on, where each program is issued keys of its own.
        headers = aws.signed(rig.url + secret + path, HELLO, key="ASIA", secret="its own", **how)
        rig.post(secret + path, HELLO, headers, how.get("method", "POST"))
        return rig.provider.exchanges[-1].signed_by

    assert signer(INVOKE) == aws.OTHER_KEY
    assert signer("/inference-profiles", method="GET") == aws.OTHER_KEY
    assert signer("/inference-profiles") is None
    assert signer("/inference-profiles/..", method="GET") is None
    assert signer(INVOKE, service="s3") is None
    assert signer(INVOKE, method="DELETE") is None
    for path in ("/async-invoke", "/model/../invoke", "/guardrail/model/m/invoke"):
        assert signer(path) is None


def test_a_session_token_is_signed_too(start, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-token")
    rig = start()
    headers = aws.signed(rig.url + INVOKE, HELLO, {"X-Amzn-Bedrock-Service-Tier": "flex"})
    assert rig.post(INVOKE, HELLO, headers).status == 200
    (sent,) = rig.provider.exchanges
    assert sent.headers["x-amz-security-token"] == "dummy-token"
    assert sent.headers["x-amzn-bedrock-service-tier"] == "flex"


def test_without_credentials_the_caller_is_told_what_to_do(start, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    rig = start()
    answer = rig.post(INVOKE, HELLO, aws.signed(rig.url + INVOKE, HELLO))
    assert answer.status == 403
    assert "aws sso login" in answer.json()["message"]


def test_the_aws_client_reads_the_stream_and_our_errors(start, monkeypatch):
    rig = start()
    client = Session().create_client("bedrock-runtime", clouds.AWS_REGION, endpoint_url=rig.url)
    with closing(client):
        answer = client.invoke_model_with_response_stream(modelId=MODELS[STREAM], body=HELLO)
        *_, last = answer["body"]
        assert json.loads(last["chunk"]["bytes"]) == {"type": "message_stop"}
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
        with pytest.raises(ClientError, match="the proxy's own AWS credentials"):
            client.invoke_model(modelId=MODELS[STREAM], body=HELLO)


# Calls of our own


@pytest.mark.parametrize("handover", ["request", "off"])
@pytest.mark.parametrize("path", [STREAM, f"{VERTEX}test:streamRawPredict", AZURE])
def test_our_own_calls_follow_the_routes_rules(start, monkeypatch, path, handover):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    rig = start(budget="12k", summarizer="session", handover=handover)
    host = host_on(rig, path, signs=path == STREAM)
    for _ in range(10):
        host.work(1)
        settle(rig)
    calls = rig.store.events("work", ModelCallEvent)
    assert calls
    assert not any(each.failed for each in calls)
    assert ("handover" in {each.purpose for each in calls}) == (handover == "request")


@pytest.mark.parametrize(
    ("url", "token", "billing"),
    [
        (f"https://bedrock-runtime.eu-west-3.amazonaws.com{INVOKE}", "key", "metered"),
        (f"https://bedrock-mantle.us-east-1.api.aws{MANTLE}", "key", "metered"),
        (f"https://shed.services.ai.azure.com{MANTLE}", "eyJ0", "metered"),
        (f"https://shed.openai.azure.com{AZURE}", "eyJ0", "metered"),
        (f"https://us-east5-aiplatform.googleapis.com{VERTEX}m:rawPredict", "ya29.c.a", "metered"),
        (f"https://aiplatform.googleapis.com{VERTEX}m:rawPredict", "ya29.a0", "google_login"),
        ("https://aiplatform.eu.rep.googleapis.com/v1/m:generateContent", "ya29.c.a", "metered"),
        ("https://aiplatform.googleapis.com/v1/chat/completions", "ya29.a0", "google_login"),
        ("https://aiplatform.googleapis.com/v1/m?access_token=ya29.a0", "", "google_login"),
        (f"https://bedrock-runtime.eu-west-3.amazonaws.com.test{INVOKE}", "key", "unknown"),
    ],
)
def test_a_cloud_is_paid_by_the_token(url, token, billing):
    assert billing_of(url, {"authorization": f"Bearer {token}"}, "m") == billing
    assert habits_of(url, "m").names_its_limits == (billing != "unknown")


# Names and addresses


@pytest.mark.parametrize(
    ("upstream", "region", "host"),
    [
        ("aiplatform.googleapis.com", "europe-west1", "europe-west1-aiplatform.googleapis.com"),
        ("aiplatform.googleapis.com", "global", "aiplatform.googleapis.com"),
        ("aiplatform.googleapis.com", "eu", "aiplatform.eu.rep.googleapis.com"),
        ("aiplatform.googleapis.com", "other.test%23", "aiplatform.googleapis.com"),
        ("own.test", "europe-west1", "own.test"),
    ],
)
def test_vertex_is_reached_in_the_region_of_the_path(upstream, region, host):
    path = VERTEX.replace("europe-west1", region) + "m:rawPredict"
    target = Upstreams.parse([f"https://{upstream}/v1"]).resolve(path.removeprefix("/v1"))
    assert target.url == f"https://{host}{path}"


def test_another_publishers_model_on_vertex_is_not_read():
    assert find_route(VERTEX.replace("anthropic", "mistralai") + "m:rawPredict") is None


def test_a_clouds_name_for_a_model_has_its_window_and_price():
    arn = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-20250514-v1:0"
    names = ["claude-opus-4-20250514", "claude-opus-4@20250514", arn, arn.replace("/us", "/us-gov")]
    prices = look_up_prices([(name, 0, 1_000_000, 0, 0, 0, 0) for name in names])
    assert prices == pytest.approx([15] * 4)
    assert look_up_window(arn) == 200_000
