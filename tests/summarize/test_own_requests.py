"""Our own requests and their answers, beside the SDKs' types."""

import pytest
from openai.types.responses import FunctionToolParam

from unabridged.summarize.endpoints import hosts_endpoint
from unabridged.summarize.explore import TOOLS
from unabridged.wire import FORMATS
from unabridged.wire.routes import turn_route


def test_a_responses_tool_says_that_its_schema_is_not_strict():
    declared = FORMATS["responses"].declaration(**TOOLS[0])
    assert declared.keys() <= FunctionToolParam.__annotations__.keys()
    assert declared["strict"] is False


def test_what_a_gateway_may_need_goes_with_the_hosts_key():
    account = {"x-api-key": "k", "anthropic-workspace-id": "w", "anthropic-user-profile-id": "u"}
    account |= dict.fromkeys(("x-opencode-session", "x-portkey-config", "cf-access-client-id"), "g")
    account |= dict.fromkeys(("ocp-apim-subscription-key", "x-our-proxy-tenant", "cookie"), "g")
    others = ("anthropic-beta", "user-agent", "accept", "content-length", "proxy-authorization")
    headers = account | dict.fromkeys((*others, "idempotency-key", "x-unabridged-token"), "no")
    endpoint = hosts_endpoint(turn_route("anthropic"), "http://127.0.0.1", "m", headers, {})
    assert endpoint.headers == account


@pytest.mark.parametrize(
    ("name", "answer", "cut_off"),
    [
        ("anthropic", {"stop_reason": "refusal"}, True),
        ("anthropic", {"stop_reason": "server_timeout"}, True),
        ("chat", {"choices": [{"finish_reason": "content_filter"}]}, True),
        ("responses", {"status": "incomplete"}, True),
        ("anthropic", {"stop_reason": "end_turn"}, False),
        ("chat", {"choices": [{"finish_reason": "stop"}]}, False),
        ("responses", {"status": "completed"}, False),
    ],
)
def test_a_reply_that_the_provider_stopped_is_cut_off(name, answer, cut_off):
    assert FORMATS[name].is_cut_off(answer) == cut_off
