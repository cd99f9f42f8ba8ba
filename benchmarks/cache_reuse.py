"""The tokens that llama.cpp prefills for one session, in each layout.

tests/model/install.sh .hosts
tests/hosts/isolated.sh .venv/bin/python -m benchmarks.cache_reuse [FILE]

The count does not depend on the weights, so the model is tiny and random, and the replies are
the session's own. --answers asks SmolLM2 for facts that lie in a reused part of its cache.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.speed_hosts import Json, OpenCode
from benchmarks.speed_servers import running
from benchmarks.speed_session import steps
from unabridged.store import open_store

INSTALLS = Path(os.environ.get("HOST_INSTALLS", ".hosts"))
TEMPLATE = Path(__file__).parent.parent / "tests/model/tools.jinja"
LAYOUTS = ("prefix", "suffix")


@dataclass
class Sent:
    revisions: str
    """The reasons of those that this request was the first to carry."""
    prefilled: int
    reused: int
    new: int
    """What the host added since its last request. No layout can spare this."""


def call(port: int, path: str, body: Json | None = None) -> tuple[int, Json]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        headers = {"Content-Type": "application/json", "X-Unabridged-Session": "reuse"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        return answer.status, json.load(answer)


def chat(port: int, body: Json) -> Json:
    status, answer = call(port, "/v1/chat/completions", body | {"temperature": 0})
    if status != 200:
        raise SystemExit(f"the server answered {status}: {answer}")
    return answer


@contextlib.contextmanager
def llama(model: str, home: str, *options: str) -> Iterator[int]:
    flags = "--host 127.0.0.1 --offline -np 1 -t 1 -ub 128 -fa off -ctk f32 -ctv f32"
    command = [f"{INSTALLS}/llama/bin/llama-server", "-m", f"{INSTALLS}/{model}", *flags.split()]
    with running([*command, *options], {"HOME": home}) as server:
        while call(server.port, "/health")[0] != 200:
            time.sleep(0.1)
        yield server.port


def generated(length: int) -> Json:
    host = OpenCode()
    for step in islice(steps(), length):
        host.add(step)
    return {key: json.loads(host.body())[key] for key in ("messages", "tools")}


def send(session: Json, serve_options: list[str]) -> list[Sent]:
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        options = ("-c", "131072", "--chat-template-file", str(TEMPLATE), "--skip-chat-parsing")
        upstream = stack.enter_context(llama("tiny.gguf", home, *options))
        serve = [sys.executable, "-m", "unabridged", "serve", *serve_options]
        environment = os.environ | {"HOME": home, "UNABRIDGED_HOME": home}
        proxy = stack.enter_context(
            running([*serve, f"--upstream=http://127.0.0.1:{upstream}"], environment)
        )
        store = stack.enter_context(contextlib.closing(open_store(Path(home))))
        # Left to itself, the model would pick a token that may be half a character.
        fields = session | {"model": "tiny", "max_tokens": 1, "logit_bias": [["ok", 100]]}
        sent, messages, seen, before = [], session["messages"], 0, ""
        for at in (at for at, message in enumerate(messages) if message["role"] == "assistant"):
            body = fields | {"messages": messages[:at]}
            timings = chat(proxy.port, body)["timings"]
            whole = call(upstream, "/apply-template", body)[1]["prompt"]
            added, before = whole.removeprefix(before), whole
            new = len(call(upstream, "/tokenize", {"content": added})[1]["tokens"])
            revisions = store.log("reuse").revisions
            reasons, seen = "+".join(each.reason for each in revisions[seen:]), len(revisions)
            sent.append(Sent(reasons, timings["prompt_n"], timings["cache_n"], new))
        return sent


def _totals(sent: list[Sent]) -> tuple[int, int, int]:
    again = sum(max(0, each.prefilled - each.new) for each in sent)
    return len(sent), sum(each.prefilled for each in sent), again


def report(runs: dict[str, list[Sent]]) -> None:
    kinds = sorted({each.revisions for sent in runs.values() for each in sent} - {""})
    groups = {
        "after a revision": lambda each: each.revisions,
        **{f"  {kind}": lambda each, kind=kind: each.revisions == kind for kind in kinds},
        "other requests": lambda each: not each.revisions,
        "whole session": lambda each: True,
    }
    print(f"{'':<28}", *(f"{layout:>29}" for layout in runs), f"{'fewer':>19}")
    print(f"{'':<28}", *(" requests prefilled   not new" for _ in runs), "prefilled   not new")
    for name, belongs in groups.items():
        prefix, suffix = (_totals(list(filter(belongs, sent))) for sent in runs.values())
        pairs = zip(prefix[1:], suffix[1:], strict=True) if prefix[0] and suffix[0] else ()
        fewer = (f"{1 - after / before:>9.0%}" if before else " " * 9 for before, after in pairs)
        print(f"{name:<28}", *(f"{total:>9,}" for total in (*prefix, *suffix)), *fewer)
    for layout, sent in runs.items():
        size = sum(each.prefilled + each.reused for each in sent) // len(sent)
        print(f"{layout}: the mean prompt has {size:,} tokens")


def _exchange(chooser: random.Random, things: list[str]) -> tuple[list[Json], dict[str, str]]:
    facts = {thing: str(chooser.randint(1000, 9999)) for thing in things}
    text = " ".join(f"The code of the {thing} is {code}." for thing, code in facts.items())
    reply = f"I have noted the codes of the {' and the '.join(things)}."
    return [{"role": "user", "content": text}, {"role": "assistant", "content": reply}], facts


def check_answers(trials: int) -> None:
    """An exchange is deleted, and the question is about the one after it."""
    things = ["gate", "safe", "shed", "garage", "cellar", "locker", "office", "attic", "boat"]
    right, alike = {"reuse": 0, "no reuse": 0}, 0
    with tempfile.TemporaryDirectory() as home, llama("model.gguf", home, "-c", "1024") as port:
        for trial in range(trials):
            chooser = random.Random(trial)
            order = chooser.sample(things, len(things))
            (deleted, _), (kept, facts) = (
                _exchange(chooser, part) for part in (order[3:], order[:3])
            )
            head = [{"role": "system", "content": "Remember the codes."}]
            thing = chooser.choice(order[:3])
            asked = [*head, *kept, {"role": "user", "content": f"What is the code of the {thing}?"}]
            whole = [*head, *deleted, *kept, {"role": "user", "content": "Thanks."}]
            chat(port, {"messages": whole, "max_tokens": 1, "cache_prompt": False})
            texts = []
            for way, fields in zip(
                right, ({"n_cache_reuse": 16}, {"cache_prompt": False}), strict=True
            ):
                answer = chat(port, {"messages": asked, "max_tokens": 16} | fields)
                texts.append(answer["choices"][0]["message"]["content"])
                right[way] += facts[thing] in texts[-1]
                print(
                    f"{way:<8} {answer['timings']['prompt_n']:>3} prefilled: {texts[-1]!r}",
                    flush=True,
                )
            alike += texts[0] == texts[1]
    print(f"of {trials} answers, right: {right}; the same text: {alike}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path, help="chat messages, one on each line")
    parser.add_argument("--steps", type=int, default=90, help="of the generated session")
    parser.add_argument("--budget", default="32k")
    parser.add_argument("--answers", type=int, metavar="TRIALS")
    options = parser.parse_args()
    if options.answers:
        return check_answers(options.answers)
    if options.file:
        session = {"messages": list(map(json.loads, options.file.read_text().splitlines()))}
    else:
        session = generated(options.steps)
    flags = [f"--budget={options.budget}", "--summarizer=none"]
    return report({layout: send(session, [*flags, f"--layout={layout}"]) for layout in LAYOUTS})


if __name__ == "__main__":
    main()
