"""The seven promises, checked on every request of every scenario."""

import json
import re

from unabridged.core.model.messages import full_text
from unabridged.core.model.view import Note
from unabridged.core.text import encodable
from unabridged.engine.tokenizer import count_tokens
from unabridged.recall.originals import read_body
from unabridged.recall.reach import same_project

_QUOTED_USER = re.compile(r'^m\d+ user[^:\n]*: "(.*)', re.MULTILINE)
_BRIEFING = re.compile(r"(?s)(?:<project-rules .*)?<project-briefing .*</project-briefing>")
_CITED = re.compile(r"(?m)^(?:Found by|The latest).*? (\S+):m(\d+)")


class Promises:
    def __init__(self, rig, session):
        self._rig, self.session = rig, session
        self.typed = []
        self.expects_fault = False
        self.expects_to_fit = True
        self._unlogged, self._logged, self._read = [], set(), set()
        self._log = None
        self._previous = None
        self._revision = 0
        self._new_thinking = 0
        self._briefings = set()

    def expect_logged(self, text):
        if isinstance(text, str):
            self._unlogged.append(text)

    def host_changed_history(self):
        self._previous, self._unlogged, self._new_thinking = None, [], 0

    def check(self, host, body, exchange):
        store = self._rig.store
        session = store.session(self.session) if self.session else store.sessions()[0]
        self._valid(host, exchange)
        self._never_in_the_way(host)
        revision = session.last_turn.revision
        if revision != self._revision:
            self._check_revision(store.log(session.id), revision)
            self._previous, self._revision, self._new_thinking = None, revision, 0
        self._append_only(host, exchange)
        self._transparent(host, body, exchange, session)
        if b"</project-" in exchange.raw:
            self._check_briefing(session)
        if not self.expects_fault and session.last_turn.settings.get("mode") != "off":
            self._lossless(session.id)
            assert not self.expects_to_fit or exchange.tokens <= session.last_turn.budget

    def _valid(self, host, exchange):
        assert exchange.error is None
        assert host.answer.status == 200
        assert exchange.thinking_dropped == 0

    def _never_in_the_way(self, host):
        assert ("x-unabridged-warning" in host.answer.headers) == self.expects_fault

    def _append_only(self, host, exchange):
        if self._previous:
            prefix, length = self._previous
            assert exchange.prefix[: len(prefix)] == prefix
            made = [item for item in host.history[length:] if item.get("role") == "assistant"]
            if host.protocol == "anthropic":
                blocks = (block for item in made for block in item["content"])
                self._new_thinking += sum("signature" in block for block in blocks)
        # Stripping all thinking would be valid too, so count what survives.
        assert exchange.thinking_kept >= self._new_thinking
        self._previous = exchange.prefix, len(host.history)

    def _transparent(self, host, body, exchange, session):
        assert host.answer.body.endswith(b"".join(exchange.chunks[1:] or exchange.chunks))
        if exchange.raw != body:
            counts = self._rig.store.counts(session.id)
            settings = session.last_turn.used_settings
            ours = ["system", "instructions", "systemInstruction"] * bool(
                session.system_section.text
            )
            ours += ["tool_choice", "parallel_tool_calls"] * settings.one_tool
            ours += ["n_cache_reuse"] * (settings.layout == "suffix")
            assert counts["revisions"] or counts["patches"] or ours
            ours = dict.fromkeys([*ours, "input", "messages", "contents"])
            assert json.loads(json.dumps(host.body() | ours)) == exchange.body | ours

    def _lossless(self, session):
        store = self._rig.store
        if not self._unlogged:
            return
        self._log = store.log(session, self._log)
        bodies = {body for variants in self._log.bodies.values() for body in variants}
        for body in bodies - self._read:
            self._logged.add(full_text(read_body(store, session, body.message, body.variant)[0]))
        self._read = bodies
        assert [text[:80] for text in self._unlogged if text not in self._logged] == []
        self._unlogged = []

    def _check_briefing(self, session):
        """A new one is small, is no part of the log, and cites only its own project's messages."""
        store = self._rig.store
        log = store.log(session.id)
        for (number, binds), patch in log.patches.items():
            found = not binds and _BRIEFING.search(patch.texts[0])
            if not found or found[0] in self._briefings:
                continue
            self._briefings.add(found[0])
            assert count_tokens(found[0]) <= 800
            assert log.messages[number].role == "user"
            assert found[0] not in store.content(session.id, number, 1).text
            ours = {each.id for each in same_project(session, store.sessions())}
            for name, message in _CITED.findall(found[0]):
                assert name in ours - {session.id}
                other = store.log(name)
                assert int(message) in other.branch(other.session.tip)

    def _check_revision(self, log, number):
        revision = log.revision(number)
        notes = (
            [step.text for step in revision.recipe if isinstance(step, Note)] if revision else []
        )
        typed = encodable(" ".join(" ".join(self.typed).split()))
        for note in notes:
            for summary, message in re.findall(r"^(?:s(\d+) )?m(\d+)\b", note, re.MULTILINE):
                assert int(message) in log.messages
                assert not summary or int(summary) in {each.number for each in log.summaries}
            for quote in _QUOTED_USER.findall(note):
                opening = quote.removesuffix('"').partition("[…]")[0]
                assert " ".join(opening.split())[:60] in typed
