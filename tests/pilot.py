"""A person at the screen, under Textual's pilot."""

import asyncio
import time
from contextlib import closing
from itertools import cycle

from egeria_al.learning.learner import ThreadedLearner
from egeria_al.learning.session import Session
from egeria_al.terminal.app import LabelApp
from egeria_al.terminal.graphics import Graphics


class Person:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot
        self.pauses = cycle((0.12, 0.2, 0.14, 0.24))  # uneven, as a held key's are not

    def reads(self, name):
        return str(self.app.query_one(f"#{name}").content)

    async def until(self, condition):
        end = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < end, self.reads("message")
            await asyncio.sleep(0.01)

    async def looks(self):
        await self.until(lambda: self.app.guard.shows(time.monotonic()))
        await asyncio.sleep(next(self.pauses))

    async def presses(self, *keys):
        for key in keys:
            await self.looks()
            await self.pilot.press(key)


def drive(project, story, **options):
    async def run():
        with closing(ThreadedLearner(project.folder)) as learner:
            app = LabelApp(Session(project._workspace, learner, **options), Graphics())
            async with app.run_test(size=(80, 24)) as pilot:
                await story(Person(app, pilot), app)

    asyncio.run(run())
