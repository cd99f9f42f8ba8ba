"""The thread that model work runs on."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from unabridged.core.settings.table import Settings
from unabridged.engine.background.jobs import Job, Jobs
from unabridged.engine.cache import SessionKey
from unabridged.summarize.reports import WorkReport


def test_first_jobs_that_come_at_once_share_one_event_loop(start, monkeypatch):
    rig, loops, new_loop = start(), set(), asyncio.new_event_loop
    rig.host().say("Sow the carrots.").finish()
    monkeypatch.setattr(asyncio, "new_event_loop", lambda: time.sleep(0.1) or new_loop())

    async def run(subject, client):
        loops.add(asyncio.get_running_loop())
        return WorkReport()

    def submit(_):
        job = Job(run, exclusive=False)
        return jobs.submit(job, rig.store, SessionKey("", "work"), [], Settings()).result(60)

    with closing(Jobs()) as jobs, ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, range(4)))
    assert len(loops) == 1
