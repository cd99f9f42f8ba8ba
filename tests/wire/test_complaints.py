"""Errors in the words that providers and servers use."""

import json

import pytest

from unabridged.dialects.providers import Habits, habits_of
from unabridged.wire.complaints import Complaint, read_complaint

BOTH, WINDOW, NEITHER = (
    Complaint("tokens", *figures) for figures in ((32768, 40000), (32768,), ())
)
WORDINGS = {
    "input length and `max_tokens` exceed context limit: 40000 + 8192 > 32768": BOTH,
    "Input length (40000) exceeds model's maximum context length (32768).": BOTH,
    "Input length 40000 exceeds the maximum allowed input length of 32768 tokens.": BOTH,
    "The input (40000 tokens) is longer than the model's context length (32768 tokens).": BOTH,
    "This model's maximum prompt length is 32768 but the request contains 40000 tokens": BOTH,
    "prompt token count of 40000 exceeds the limit of 32768": BOTH,
    "Prompt has 40,000 tokens, but the configured context size is 32,768 tokens": BOTH,
    "Your request exceeded model token limit: 32768 (requested: 48192)": WINDOW,
    "Range of input length should be [1, 32768]": WINDOW,
    "Input is too long for requested model.": NEITHER,
    "Prompt too long": NEITHER,
    "Prompt exceeds max length": NEITHER,
    "prompt too long; exceeded max context length by 7232 tokens": NEITHER,
    "Please reduce the length of the messages or completion": NEITHER,
    "tokens to keep from the initial prompt is greater than the context length": NEITHER,
    "invalid params, context window exceeds limit": NEITHER,
    "litellm.ContextWindowExceededError: Context Window exceeded for given call.": NEITHER,
    "You passed 40000 input tokens and requested 0 output tokens. However, the model's context "
    "length is only 32768 tokens": BOTH,
    "However, the model is loaded with context length of only 32768 tokens": WINDOW,
    "Cannot truncate prompt with n_keep (40000) >= n_ctx (32768)": WINDOW,
    f"maximum context length is {'9' * 1900} tokens": NEITHER,
}


@pytest.mark.parametrize("message", WORDINGS, ids=lambda message: message[:50])
def test_overflow_wordings(message):
    assert read_complaint(400, json.dumps({"error": {"message": message}})) == WORDINGS[message]


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, "on tokens per min (TPM): Limit 30000, Requested 61337.", "tokens"),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", "tokens"),
        (429, "Rate limit reached: Limit 200000, Used 162960, Requested 42288.", "passing"),
        (429, "Too many tokens, please wait before trying again.", "passing"),
        (401, "prompt is too long", "passing"),
        (504, "<html>The server took too long</html>", "passing"),
        (500, "context deadline exceeded", "fault"),
        (403, {"error": {"type": "permission_error"}}, "passing"),
        (403, "<html><title>Forbidden</title><script>setTimeout()</script>", "unknown"),
        (403, "Blocked by gateway rule 17", "fault"),
        (413, "", "bytes"),
        (502, "<html><h1>413 Request Entity Too Large</h1></html>", "bytes"),
        (500, "the conversation is too big", "size"),
        (400, "", "unknown"),
        (400, "输入超出上限", "unknown"),
        (400, "max_tokens: 90000 > 64000, which is the maximum allowed number", "other"),
        (400, "tools.0.name: String should match pattern", "other"),
        (400, "Unsupported value: 'reasoning.effort' does not take 'max'", "other"),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`", "other"),
        (400, "Invalid temperature: only 1 is allowed", "other"),
        (400, "Your credit balance is too low", "other"),
        (
            422,
            {"detail": [{"loc": ["body", "max_tokens"], "input": "prompt is too long"}]},
            "other",
        ),
        (400, {"error": {"message": "Param Incorrect", "param": "reasoning_content"}}, "thinking"),
        (None, {"error": {"type": "rate_limit_error", "message": "Cut prompt length"}}, "passing"),
        (400, "The input tokens and max_tokens are more than this model takes", "size"),
        (None, {"error": {"type": "overloaded_error"}}, "passing"),
        (None, {"error": {"code": 502, "message": "Provider returned error"}}, "fault"),
        (None, {"error": {"code": 400, "message": "Provider returned error"}}, "unknown"),
    ],
)
def test_the_cause_is_read_from_status_and_words(status, error, cause):
    text = error if isinstance(error, str) else json.dumps(error)
    assert read_complaint(status, text, ["model", "max_tokens", "tools"]).cause == cause


@pytest.mark.parametrize(
    ("upstream", "model", "habits"),
    [
        ("https://api.deepseek.com/anthropic", "claude-opus-5", Habits(keeps_thinking=True)),
        ("https://gateway.example", "moonshotai/Kimi-K2.6", Habits(keeps_thinking=True)),
        ("https://openrouter.ai/api", "xiaomi/mimo-v2", Habits(True, lists_windows=True)),
        ("https://api.anthropic.com", "claude-opus-5", Habits(names_its_limits=True)),
        ("https://notanthropic.com", "claude-opus-5", Habits()),
        ("http://box.lan:8080", "qwen", Habits(lists_windows=True, is_self_hosted=True)),
    ],
)
def test_a_family_is_known_by_its_host_or_its_model(upstream, model, habits):
    assert habits_of(upstream, model) == habits
