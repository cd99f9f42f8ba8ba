"""What is Gemini's own: paths that name the model, calls with no id, results that are objects."""

import json

import pytest
from google import genai
from google.genai import errors, types

from tests.support.host import prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall, serving
from tests.support.rig import cli_json
from unabridged import Context
from unabridged.config import load_config
from unabridged.recall.originals import read_body
from unabridged.summarize.endpoints import chain, hosts_endpoint
from unabridged.summarize.spending import billing_of, handover_route
from unabridged.wire import FORMATS
from unabridged.wire.complaints import read_complaint
from unabridged.wire.framing import JsonArray
from unabridged.wire.request import split
from unabridged.wire.routes import find_route

GOOGLE = "https://generativelanguage.googleapis.com"
PLAIN, STREAM = (
    f"/v1beta/models/m:{verb}" for verb in ("generateContent", "streamGenerateContent")
)
VERTEX = "/v1/projects/p/locations/global/publishers/google/models/m:streamGenerateContent?alt=sse"
ASKED = {"role": "user", "parts": [{"text": "Read them."}]}
SESSION = {"X-Unabridged-Session": "work"}


def call(path, **more):
    return {"functionCall": {"name": "read", "args": {"path": path}, **more}}


def result(response, **more):
    return {"functionResponse": {"name": "read", "response": response, **more}}


def step(calls, results):
    calls[0]["thoughtSignature"] = "skip_thought_signature_validator"
    return [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]


def logged(rig, session="work"):
    return [read_body(rig.store, session, n, 1)[0] for n in rig.store.log(session).messages]


@pytest.mark.parametrize("path", [PLAIN, STREAM, f"{STREAM}?alt=sse&key=k3y-in-the-query", VERTEX])
def test_each_path_is_kept_in_budget_and_its_reply_is_logged(start, home, path):
    rig = start(budget="10k")
    host = rig.host("gemini")
    host.path = path
    sent = host.say("Read them.").work(8)
    host.finish("All are read.")
    assert "<checkpoint>" in sent_text(sent[-1])
    assert sent[-1].path == path
    assert logged(rig)[-1].text == "All are read."
    assert cli_json("status")["model"] == "m"
    total = sum(each.tokens for each in rig.provider.exchanges)
    assert cli_json("report")["cost"]["reported"]["input_tokens"] == total
    assert not [f for f in home.rglob("*") if f.is_file() and b"k3y-in" in f.read_bytes()]


@pytest.mark.parametrize(
    ("results", "answers"),
    [
        ([[result({"n": 0}), result({"n": 1})]], ["read:0", "read:1"]),
        ([[result({"n": 0})], [result({"n": 1})]], ["read:0", "read:1"]),
        ([[result({"n": 0}, id="b"), result({"n": 1}, id="a")]], ["read:1", "read:0"]),
    ],
)
def test_the_log_knows_which_of_two_identical_calls_a_result_answers(start, results, answers):
    rig = start()
    has_ids = "id" in results[0][0]["functionResponse"]
    calls = [call("x", **({"id": id} if has_ids else {})) for id in "ab"]
    contents = [ASKED, step(calls, [])[0], *({"parts": parts} for parts in results)]
    assert rig.post(PLAIN, {"contents": contents}, SESSION).status == 200
    assert [each.call_id for each in logged(rig) if each.role == "tool"] == answers


def test_ids_that_the_host_invents_and_a_reply_kept_in_chunks_do_not_fork_the_log(start):
    rig = start()
    rig.provider.queue.append(Reply("Reading both.", [ToolCall("read", {"path": "x"})] * 2, "Hm."))
    events = json.loads(rig.post(STREAM, {"contents": [ASKED]}).body)
    chunks = [event["candidates"][0]["content"] for event in events]
    ids = [f"read_1767000000000_{number}" for number in range(2)]
    for chunk, id in zip(chunks[-2:], ids, strict=True):
        chunk["parts"][0]["functionCall"]["id"] = id
    answers = {"role": "user", "parts": [result({"output": id}, id=id) for id in ids]}
    assert rig.post(PLAIN, {"contents": [ASKED, *chunks, answers]}).status == 200
    (session,) = rig.store.sessions()
    log = rig.store.log(session.id)
    assert log.branch(session.tip) == list(log.messages) == [1, 2, 3, 4, 5]


def test_snake_case_and_a_missing_role_read_as_camel_case_does():
    def read(body):
        request = split(FORMATS["gemini"], body.encode())
        return request.messages, request.system, request.tool_names, request.output_limit

    image = {"inlineData": {"mimeType": "image/png", "data": "AA+/"}}
    contents = [ASKED, *step([call("x") | {"thoughtSignature": "s"}], [result({"a": 1}), image])]
    body = json.dumps(
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "tools": [{"functionDeclarations": [{"name": "read"}]}],
            "generationConfig": {"maxOutputTokens": 9},
            "contents": contents,
        }
    )
    snake = "".join(
        f"_{c.lower()}" if c in "CDIORST" and b.islower() else c
        for b, c in zip(" " + body, body, strict=False)
    )
    assert "function_response" in snake
    assert read(snake.replace('"role": "user", ', "")) == read(body)
    assert read(body)[1:] == ("Be brief.", ["read"], 9)


def test_a_history_of_one_item_may_be_that_item():
    def read(contents):
        return split(FORMATS["gemini"], json.dumps({"contents": contents}).encode()).messages

    assert read({"role": "user", "parts": {"text": "Read them."}}) == read([ASKED])


def test_text_deep_in_a_result_is_found_as_it_was_written(start):
    rig, code = start(), 'def sow():\n\tprint("a\\n")\nwater(sow)'
    contents = [ASKED, *step([call("x")], [result({"result": {"content": [{"text": code}]}})])]
    assert rig.post(PLAIN, {"contents": contents}, SESSION).status == 200
    assert code in logged(rig)[2].text
    assert len(cli_json("grep", "water", "--session", "work")["hits"]) == 1


def test_a_signed_image_is_never_replaced_by_words(start):
    rig, image = start(budget="10k"), {"mimeType": "image/png", "data": "AAAA"}
    drawn = {"role": "model", "parts": [{"inlineData": image, "thoughtSignature": "c2ln"}] * 12}
    rig.post(PLAIN, {"contents": [ASKED, drawn, ASKED]}, SESSION)
    sent = rig.provider.exchanges[-1].body["contents"]
    assert [each for each in sent if each["role"] == "model"] in ([], [drawn])


def test_a_context_takes_a_reply_with_no_parts():
    contents = ["Hi.", types.Content(role="model"), prose(30_000)]
    with Context("gemini", budget="12k") as context:
        sent = context.prepare({"model": "m", "contents": contents}).request["contents"]
    assert len(json.dumps(sent)) < len(contents[2])
    assert [types.Content(**each).role for each in sent] == ["user", "model", "user"]


def test_a_tuned_model_on_vertex_is_managed(start):
    rig, path = start(), "/v1/projects/p/locations/l/endpoints/42:streamGenerateContent?alt=sse"
    assert rig.post(path, {"contents": [ASKED]}, SESSION).status == 200
    assert (rig.store.session("work").last_turn.model, len(logged(rig))) == ("42", 2)
    assert find_route(path).unstreamed_url(path, "42").endswith("/endpoints/42:generateContent")


@pytest.mark.parametrize(
    ("response", "key"),
    [
        ({"result": prose(30_000)}, "result"),
        ({"lines": prose(30_000).splitlines(), "code": 0}, "output"),
        ({"error": prose(30_000), "code": 1}, "error"),
    ],
    ids=["text", "object", "error"],
)
def test_a_shortened_result_stays_an_object(start, response, key):
    rig = start(budget="12k")
    contents = [ASKED, *step([call("x"), call("y")], [result({"output": "ok"}), result(response)])]
    assert rig.post(PLAIN, {"contents": contents}, SESSION).status == 200
    exchange = rig.provider.exchanges[-1]
    _, calls, results = exchange.body["contents"]
    assert exchange.tokens < 12_000
    assert calls == contents[1]
    assert "the whole text is m4" in results["parts"][1]["functionResponse"]["response"][key]


def test_a_signed_call_larger_than_the_budget_leaves_with_its_step(start):
    host = start(budget="12k").host("gemini").say("Write it.")
    host.step("Written.", tool="write_file", arguments={"path": "a", "content": prose(20_000)})
    first, *_ = host.work(3, 300)
    assert first.tokens <= 12_000
    assert b'"name":"write_file"' not in first.raw.replace(b" ", b"")


def test_media_that_a_result_has_no_room_for_become_words_in_its_response(start):
    rig = start(budget="10k")
    images = [{"inlineData": {"mimeType": "image/png", "data": f"AAA{n}"}} for n in range(9)]
    contents = [ASKED, *step([call("x")], [result({"pages": 9}, parts=images)])]
    assert rig.post(PLAIN, {"contents": contents}, SESSION).status == 200
    sent = rig.provider.exchanges[-1].body["contents"][-1]["parts"][0]["functionResponse"]
    assert sent["parts"] == images[-len(sent["parts"]) :] != images
    assert sent["response"]["pages"] == 9
    assert "left out for lack of room" in sent["response"]["notice"]


@pytest.mark.parametrize("envelope", ["", "generateContentRequest"])
def test_a_count_is_of_the_view_and_is_no_turn(start, envelope):
    rig = start(budget="10k")
    host = rig.host("gemini")
    host.say("Read them.").work(8)
    before = rig.store.counts("work")
    body = {envelope: host.body()} if envelope else host.body()
    assert rig.post("/v1beta/models/m:countTokens", body, SESSION).json()["totalTokens"] < 12_000
    assert b"<checkpoint>" in rig.provider.exchanges[-1].raw
    assert rig.store.counts("work")["messages"] == before["messages"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (PLAIN, {"contents": [ASKED], "cachedContent": "cachedContents/a"}),
        (PLAIN, {"contents": [ASKED], "cached_content": "cachedContents/a"}),
        (PLAIN, {"contents": 7}),
        ("/v1beta/models/m:embedContent", {"contents": [ASKED]}),
        ("/v1internal:streamGenerateContent?alt=sse", {"request": {"contents": [ASKED]}}),
    ],
)
def test_what_is_not_ours_goes_as_it_came(start, path, body):
    rig = start()
    rig.post(path, body)
    assert rig.provider.exchanges[-1].raw == json.dumps(body).encode()
    assert not rig.store.sessions()


@pytest.mark.parametrize(
    "chunks",
    [
        [b'[{"candidates": [{"content": {"parts": [{"text": "a', b'"}]}}]}}, {"cand'],
        [b'[{"candidates": 7}', b',{"error": {"code": 503, "message": "Overloaded."}}]'],
        [b'[{"error": {"code": 429, "message": "Quota."}}', b"]"],
    ],
)
def test_a_damaged_or_failed_stream_reaches_the_host_as_it_came(start, chunks):
    rig = start()
    rig.provider.queue.append(Raw(200, chunks, {"content-type": "application/json"}))
    assert rig.post(STREAM, {"contents": [ASKED]}, SESSION).body == b"".join(chunks)
    assert [each.role for each in logged(rig)] == ["user"]


def test_an_array_is_cut_between_its_objects_wherever_its_chunks_end():
    events = [{"text": 'a "}" \\'}, {"b": [{}, {"c": '{\\"'}]}]
    stream = json.dumps(events, indent=1).encode()
    for size in range(1, 9):
        framing = JsonArray()
        frames = [
            f for at in range(0, len(stream), size) for f in framing.feed(stream[at : at + size])
        ]
        assert [json.loads(frame.payload) for frame in frames] == events
        assert b"".join(frame.raw for frame in [*frames, framing.flush()]) == stream


@pytest.mark.parametrize("path", [PLAIN, STREAM, VERTEX])
def test_an_overflow_is_cured_before_the_host_hears_of_it(start, path):
    rig = start(Provider(window=12_000), budget="64k")
    host = rig.host("gemini")
    host.path = path
    host.say("Read them.").work(10)
    assert any(each.error for each in rig.provider.exchanges)


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ("The input token count exceeds the maximum number of tokens allowed 32768.", None),
        ("The input token count is 40000 but model only supports up to 32768.", 40_000),
    ],
)
def test_googles_other_words_for_an_overflow(message, read):
    complaint = read_complaint(400, json.dumps([{"error": {"code": 400, "message": message}}]))
    assert (complaint.cause, complaint.limit, complaint.tokens) == ("tokens", 32_768, read)


# Calls of our own


@pytest.mark.parametrize(
    ("url", "headers", "billing"),
    [
        (GOOGLE + PLAIN, {"x-goog-api-key": "AIza"}, "metered"),
        (f"{GOOGLE}{STREAM}?alt=sse&key=AIza", {}, "metered"),
        (GOOGLE + PLAIN, {"authorization": "Bearer other"}, "unknown"),
        (f"{GOOGLE}.example{PLAIN}", {"x-goog-api-key": "AIza"}, "unknown"),
        (
            GOOGLE + PLAIN,
            {"authorization": "Bearer ya29.a0", "x-goog-api-key": "k"},
            "google_login",
        ),
    ],
)
def test_only_an_api_key_is_metered(url, headers, billing):
    assert billing_of(url, headers, "m") == billing


def test_no_setting_makes_a_call_with_a_google_accounts_login(tmp_path):
    settings = load_config({"summarizer": "session", "handover": "request"}, tmp_path).settings()
    login = {"authorization": "Bearer ya29.a0"}
    host = hosts_endpoint(find_route(VERTEX), GOOGLE + VERTEX, "m", login, {})
    assert chain(settings, host, "m") == []
    assert handover_route(settings, host.billing) == "tool"


def test_a_call_of_our_own_names_its_model_in_the_path_and_keeps_the_key(tmp_path):
    url = f"{GOOGLE}{STREAM}?alt=sse&key=AIza"
    host = hosts_endpoint(find_route(url), url, "m", {}, {})
    (other,) = chain(load_config({"summarizer": "lite"}, tmp_path).settings(), host, "m")
    assert other.request_url == f"{GOOGLE}/v1beta/models/lite:generateContent?key=AIza"


# Google's SDK


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_context_revises_recalls_and_recovers_with_the_sdk(is_streamed):
    provider = Provider(window=11_000)
    provider.queue += [Reply("", [ToolCall("read", {"n": n})], "Next.") for n in range(9)]
    provider.queue += [Reply(calls=[ToolCall("ctx_expand", {"address": "m3"})]), Reply("Read.")]
    with serving(provider) as url, Context("gemini", budget="16k") as context:
        client = genai.Client(api_key="dummy", http_options={"base_url": url})
        config = types.GenerateContentConfig(system_instruction="Be brief.", tools=context.tools())
        contents = ["Read them.", types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png")]

        def send(turn):
            try:
                if is_streamed:
                    chunks = list(client.models.generate_content_stream(**turn.request))
                else:
                    chunks = [client.models.generate_content(**turn.request)]
            except errors.APIError as error:
                return send(turn.recover(error))
            turn.observe(chunks if is_streamed else chunks[0])
            return chunks

        while provider.queue:
            chunks = send(context.prepare({"model": "m", "contents": contents, "config": config}))
            contents += [chunk.candidates[0].content for chunk in chunks]
            for called in chunks[-1].function_calls or ():
                own = called.name.startswith("ctx_")
                text = (
                    context.call_tool(called.name, called.args)
                    if own
                    else prose(1500, str(called.args))
                )
                contents.append(
                    types.Part.from_function_response(name=called.name, response={"output": text})
                )
    last = provider.exchanges[-1]
    assert [each.error[:8] for each in provider.exchanges if each.error] == ["overflow"]
    assert "<checkpoint>" in sent_text(last)
    assert prose(1500, "{'n': 0}") in sent_text(last)
    assert config.system_instruction == last.body["systemInstruction"]["parts"][0]["text"]
    assert cli_json("report")["messages"] == 22


def test_the_sdks_chat_works_through_the_proxy_with_no_session_id(start):
    rig = start(budget="10k")
    client = genai.Client(api_key="dummy", http_options={"base_url": rig.url})
    chat = client.chats.create(model="m")
    for number in range(8):
        rig.provider.queue.append(Reply(prose(1500, f"answer-{number}")))
        assert list(chat.send_message_stream(f"Question {number}?"))
    rig.settle()
    (session,) = rig.store.sessions()
    assert len(rig.store.log(session.id).messages) == 16
    assert max(each.tokens for each in rig.provider.exchanges) <= 10_000
