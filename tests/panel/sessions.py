"""Sessions written straight into a store, and a panel to drive."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path

from unabridged.actions.caller import Caller
from unabridged.config import load_config
from unabridged.config.scope import Scope
from unabridged.core.model.messages import Message, Text
from unabridged.core.model.notes import make_note
from unabridged.core.model.usage import Usage
from unabridged.core.model.view import Keep, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.panel.app import Panel
from unabridged.store.events import RequestEvent
from unabridged.store.log import Changes
from unabridged.store.records import BodyRow, Content, LastTurn, MessageRow, Session

REVISED_EVERY = 100


def request_event(human_turn=True, **figures):
    return RequestEvent(model="m", usage=Usage(), human_turn=human_turn, mode="auto", **figures)


def write_session(store, name, length, *, live=True, text="message {}".format):
    """User and assistant take turns. One that is not live is as an import leaves it."""
    revised = range(REVISED_EVERY + 1, length, REVISED_EVERY) if live else ()
    turn = LastTurn(path=((1, length),), revision=len(revised), budget=9000, tokens=length * 10)
    changes = Changes(Session(name, project=str(Path.cwd()), updated=1, tip=length, last_turn=turn))
    for number in range(1, length + 1):
        role, body = "user" if number % 2 else "assistant", text(number)
        wire = json.dumps([{"role": role, "content": body}]).encode()
        digest = Message(role, (Text(body),)).body_hash
        changes.identities[f"id{number}"] = number
        changes.messages.append(MessageRow(number, number - 1, role, f"k{number}", "", 0, 0, 1))
        changes.bodies[BodyRow(number, 1, digest, 10, 0, 0)] = Content("chat", body, wire)
        if number in revised:
            at, through = len(changes.revisions) + 1, number - 5
            note = make_note("checkpoint", f"Up to {text(through)}", len)
            recipe = (Keep(1), note, *map(Keep, range(through + 1, number + 1)))
            facts = {"through": through, "base": at - 1, "newest": number}
            changes.revisions.append(
                Revision(at, f"id{number}", recipe, "engine", "cut", "full", **facts)
            )
            first = max(through - REVISED_EVERY + 1, 1)
            changes.summaries.append(Summary(at, first, through, text(first)))
        if live and role == "user":
            sizes = {"tokens": number % REVISED_EVERY * 10, "host_tokens": number * 10}
            facts = {"message": number, "revision": len(changes.revisions), "budget": 9000}
            changes.events.append(request_event(**sizes, **facts))
    store.commit(0, changes)


def revise(store, name, recipe, author="model", reason="edit"):
    kind = "edit" if author == "model" else "cut"
    log = store.log(name)
    tip = next(key for key, number in log.identities.items() if number == log.newest)
    facts = {"base": len(log.revisions), "newest": log.newest}
    revision = Revision(len(log.revisions) + 1, tip, tuple(recipe), author, kind, reason, **facts)
    turn = LastTurn(**vars(log.session.last_turn) | {"revision": revision.number})
    session = Session(**vars(log.session) | {"last_turn": turn, "updated": 2})
    store.commit(session.version, Changes(session, revisions=[revision]))


def caller_of(store, session=None):
    return Caller(store, Scope.local(load_config({}, Path.cwd())), session)


def in_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        """The screen, once all work but a dialog's wait for its answer has ended."""
        for key in keys or [None]:
            await (self.pilot.press(key) if key else self.pilot.pause())
            while any(
                not worker.is_finished
                and (len(self.app.screen_stack) == 1 or worker.name == "preview")
                for worker in self.app.workers
            ):
                await self.pilot.pause(0.01)
        await self.pilot.pause()
        return "\n".join(strip.text for strip in self.strips)

    async def type(self, text):
        self.app.focused.value = text
        return await self.press("enter")

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()


@asynccontextmanager
async def viewing(store, session=None, page="overview", size=(80, 24)):
    async with Panel(caller_of(store, session), page).run_test(size=size) as pilot:
        yield Viewer(pilot)
