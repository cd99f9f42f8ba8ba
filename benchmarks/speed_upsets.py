"""What a request costs after something has come between it and the last, and how three costs grow.

tests/hosts/isolated.sh .venv/bin/python -m benchmarks.speed_upsets
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from statistics import median

from benchmarks.speed import DIRECT, REST_SECONDS, US, Run, started
from benchmarks.speed_hosts import HOSTS, MODEL, Host
from benchmarks.speed_servers import Upstream
from benchmarks.speed_session import Step, steps
from unabridged.wire.format import encode

TOKENS = 1_000_000


class Conversation:
    """One host's session. All of a run's share its proxy."""

    _numbers = count(1)

    def __init__(self, run: Run, protocol: str, session: str | None) -> None:
        self.run, self.host = run, HOSTS[protocol](session or "")
        if not session:
            del self.host.headers[self.host.session_header]
        self.host.history = [self.host.user(f"Audit library {next(self._numbers)}.")]
        self._steps, tokens = steps(), 0
        while tokens < TOKENS:
            self.host.add(step := next(self._steps))
            tokens += step.tokens
        for _ in range(3):
            self.close_turn()
        time.sleep(1)

    def request(self, step: Step | None = None, *, sent_back: Step | None = None) -> float:
        """The time that the proxy adds. `sent_back` is what the host keeps of the reply."""
        step = step or next(self._steps)
        seconds = added_time(self.run, self.host, step)
        self.host.add(sent_back or step)
        return seconds

    def close_turn(self, *, interrupted: bool = False) -> float:
        """A reply that calls no tool, after which the proxy brings the ledger up to date."""
        number = next(self._steps).number
        step = Step(number, f"Part {number} is done. What next?", "Go on.")
        return self.request(step, sent_back=replace(step, text="Part") if interrupted else None)


def added_time(run: Run, host: Host, step: Step) -> float:
    run.host = host
    run.script(step)
    through_us, direct = (run.time_post(name) for name in (US, DIRECT))
    time.sleep(REST_SECONDS)
    return through_us - direct


def interrupted_reply(conversation: Conversation) -> None:
    conversation.close_turn(interrupted=True)


def rewind(conversation: Conversation) -> None:
    length = len(conversation.host.history)
    for _ in range(4):
        conversation.request()
    conversation.close_turn()
    conversation.host.rewind(length)


def title_request(conversation: Conversation) -> None:
    host = type(conversation.host)("speed")
    host.headers["X-Unabridged-Kind"] = "side"
    added_time(conversation.run, host, Step(1, "A title", ""))


def saved_summary(conversation: Conversation) -> None:
    store = conversation.run.store
    store.update_summaries("speed", store.log("speed").summaries[-1:])


UPSETS: dict[str, Callable[[Conversation], None]] = {
    "an ordinary turn": lambda conversation: None,
    "after an interrupted reply": interrupted_reply,
    "after a rewind": rewind,
    "after a title request": title_request,
    "after another writer": saved_summary,
}


def upsets(protocol: str, upstream: Upstream, samples: int) -> dict[str, float]:
    """The slower of the next two requests, since work left over from one delays the other."""
    with started(protocol, upstream, None) as run:
        conversation = Conversation(run, protocol, "speed")
        taken: dict[str, list[tuple[float, float]]] = {name: [] for name in UPSETS}
        for _ in range(samples):
            for name, upset in UPSETS.items():
                conversation.request()
                upset(conversation)
                taken[name].append((conversation.close_turn(), conversation.request()))
    return {name: max(map(median, zip(*pairs, strict=True))) for name, pairs in taken.items()}


def side_by_side(protocol: str, upstream: Upstream, samples: int, names: list[str | None]) -> float:
    with started(protocol, upstream, None) as run:
        conversations = [Conversation(run, protocol, name) for name in names]
        return median(each.request() for _ in range(samples) for each in conversations)


def growth(upstream: Upstream) -> None:
    with started("chat", upstream, None) as run:
        host = run.host = HOSTS["chat"]()
        del host.headers[host.session_header]
        run.script(Step(1, "Done.", ""))
        runs = [run.time_post(US) for _ in range(1050)]
        _compare("one prompt with no header, runs 11-60 and 1,001-1,050", runs[10:60], runs[-50:])

        def cut_among(messages: int, session: int) -> float:
            roles = ("user", "assistant")
            history = [
                {"role": roles[n % 2], "content": f"{session} {n}"} for n in range(messages + 1)
            ]
            host.headers["X-Unabridged-Session"] = f"short-{session}"
            run.body = encode({"model": MODEL, "messages": history, "stream": True})
            return run.time_post(US)

        small, large = ([cut_among(size, size + n) for n in range(3)] for size in (8000, 48_000))
        _compare("logging and cutting 8,000 and 48,000 short messages", small, large)

        def unstreamed(size: int, session: int) -> float:
            message = {"role": "assistant", "content": "seed tray " * (size // 10)}
            reply = json.dumps({"choices": [{"message": message}]}).encode()
            upstream.whole = lambda tokens: reply
            host.headers["X-Unabridged-Session"] = f"whole-{session}"
            run.body = encode({"model": MODEL, "messages": host.history, "tools": []})
            seconds = run.time_post(US)
            # Until it has been logged.
            time.sleep(size / 5e6)
            return seconds

        small, large = (
            [unstreamed(size, size + n) for n in range(3)] for size in (5_000_000, 30_000_000)
        )
        _compare("an unstreamed reply of 5 MB and 30 MB", small, large)


def _compare(what: str, small: list[float], large: list[float]) -> None:
    first, second = 1000 * median(small), 1000 * median(large)
    print(f"{what}: {first:.1f} ms and {second:.1f} ms, {second / first:.1f} times", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--protocol", choices=HOSTS, action="append", help="default: all")
    parser.add_argument("--samples", type=int, default=21)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    upstream = Upstream()
    for protocol in options.protocol or HOSTS:
        times = upsets(protocol, upstream, options.samples)
        for label, names in {
            "two sessions with no header": [None, None],
            "five named sessions": list("abcde"),
        }.items():
            times[label] = side_by_side(protocol, upstream, options.samples, names)
        print(f"{protocol}, 1M tokens: median ms added, and against an ordinary turn")
        for name, seconds in times.items():
            ratio = seconds / times["an ordinary turn"]
            print(f"  {name:<30}{1000 * seconds:7.1f}{ratio:7.2f}", flush=True)
    growth(upstream)


if __name__ == "__main__":
    main()
