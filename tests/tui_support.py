"""Drives the real app by key presses."""

import asyncio
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

from smithers_tui.engine.runner import nursery
from smithers_tui.engine.workflow import records
from smithers_tui.tui.app import SmithersApp
from smithers_tui.tui.launch import Launch

SIZES = [(120, 36), (80, 24)]


class Driver:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot

    @property
    def page(self):
        return self.app.page

    @property
    def text(self):
        """Everything on screen."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def said(self):
        return " ".join(notification.message for notification in self.app._notifications)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
        await self.pilot.pause()

    async def until(self, condition, seconds=60):
        """`condition` is a function, or text to see on screen."""
        deadline = time.monotonic() + seconds
        while not (condition in self.text if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, f"Still waiting for {condition!r}:\n{self.text}"
            await asyncio.sleep(0.02)
        await self.pilot.pause()

    async def finished(self, number):
        """Until the suite's run of this number is on the bench, has ended, and has been drawn."""
        bench = self.app.bench
        await self.until(
            lambda: bench.view and bench.view.run.number == number and not bench.view.live and not bench.busy
        )
        await self.until(lambda: not self.app._frame_due)


def make_app(watch=False, **flags):
    return SmithersApp(Launch.checked(flags, watch=watch), nursery.Nursery())


@asynccontextmanager
async def tui(size=SIZES[0], **flags):
    """The app on the current project, as `smithers tui` opens it with these flags."""
    app = make_app(**flags)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            await pilot.pause()
            yield Driver(app, pilot)
    finally:
        app.backstage.supervisor.nursery.close()


NOW_MS = 1_800_000_000_000


def settle_clocks(project, monkeypatch):
    """Gives every stored time and duration a fixed value, and stops the clock, so that pictures repeat."""
    with closing(sqlite3.connect(project.root / ".smithers/store/smithers.db")) as store, store:
        store.executescript(f"""
            update attempts set duration_ms = 40 + length(args_json) * 3;
            update attempts set started_at_ms = {NOW_MS} + (
                select total(duration_ms) from attempts earlier
                where earlier.run_key = attempts.run_key and earlier.id < attempts.id
            );
            update runs set started_at_ms = {NOW_MS} - 7200000,
                duration_ms = (select total(duration_ms) from attempts where run_key = key);
            update runs set waits_json = json_set(waits_json, '$[0][3]', started_at_ms) where waits_json != '[]';
            update results set duration_ms = coalesce((select duration_ms from runs where key = run_key), 0);
            update suite_runs set started_at_ms = {NOW_MS} - 240000 - 5400000 * ((select max(id) from suite_runs) - id);
            update suite_runs set finished_at_ms = started_at_ms + 6100;
        """)
    monkeypatch.setattr(records, "time", SimpleNamespace(time_ns=lambda: NOW_MS * 1_000_000))


def picture(snap_compare, size, steps, **flags):
    """Compares the screen, after the async function `steps(driver)`, with its file in snapshots/."""
    app = make_app(**flags)

    async def before(pilot):
        await pilot.pause()
        await steps(Driver(app, pilot))

    return snap_compare(app, terminal_size=size, run_before=before)
