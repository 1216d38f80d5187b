"""A work queue of keys: duplicates merge, one key never runs twice at once, and failures back off."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

from webhook.backoff import Backoff
from webhook.kube.yielding import YieldPoint

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

BACKOFF = Backoff(0.005, 30.0)


@dataclass(frozen=True, slots=True)
class Requeue:
    """When to reconcile a key again."""

    after: float | None = None  # Run again after this many seconds, even if nothing happens.
    failed: bool = False  # Run again after a backoff that doubles with each failure in a row.
    rest: float = 0.0  # Do not run again for this many seconds, whatever happens.


class WorkQueue(Generic[K]):
    """Each key runs in a task of its own, so slow work delays no other key.

    Keys added while the queue is not running are dropped, so `run` must be given every key.
    """

    def __init__(self, work: Callable[[K], Awaitable[Requeue]]) -> None:
        self._work = work
        self._tasks: asyncio.TaskGroup | None = None
        self._processing: set[K] = set()
        self._dirty: set[K] = set()
        self._timers: dict[K, tuple[float, asyncio.Handle]] = {}  # with the time at which each is due
        self._failures: dict[K, int] = {}
        self._started_at: dict[K, float] = {}
        self._yield_point = YieldPoint()

    def __len__(self) -> int:
        return len(self._processing)

    def longest_running(self) -> float:
        now = asyncio.get_running_loop().time()
        return now - next(iter(self._started_at.values()), now)

    def add(self, key: K) -> None:
        if self._tasks is None:
            return
        self._dirty.add(key)
        if key not in self._processing:
            self._processing.add(key)
            self._tasks.create_task(self._process(key))

    def add_after(self, key: K, seconds: float) -> None:
        """Run the key within that time. Any run that begins sooner will do."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if self._tasks is not None and (key not in self._timers or due < self._timers[key][0]):
            self._cancel_timer(key)
            self._timers[key] = due, loop.call_later(seconds, self.add, key)

    async def add_all(self, keys: list[K]) -> None:
        for count, key in enumerate(keys, 1):
            self.add(key)
            if count % 20 == 0:
                await asyncio.sleep(0)  # Starting thousands of tasks at once would block the event loop.

    async def run(self, keys: Callable[[], list[K]]) -> NoReturn:
        """Work until cancelled, starting with `keys`."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                try:
                    await self.add_all(keys())
                    await asyncio.Event().wait()
                finally:
                    self._tasks = None
        finally:
            for _, timer in self._timers.values():
                timer.cancel()
            for state in (self._processing, self._dirty, self._timers, self._failures, self._started_at):
                state.clear()
        raise AssertionError("unreachable")

    async def _process(self, key: K) -> None:
        while key in self._dirty:
            await self._yield_point.wait()
            self._dirty.remove(key)
            self._cancel_timer(key)
            requeue = await self._attempt(key)
            self._schedule(key, requeue)
            await asyncio.sleep(requeue.rest)
        self._processing.remove(key)

    async def _attempt(self, key: K) -> Requeue:
        self._started_at[key] = asyncio.get_running_loop().time()
        try:
            return await self._work(key)
        except Exception:
            log.exception("unexpected failure; will try again", extra={"key": str(key)})
            return Requeue(failed=True)
        finally:
            self._started_at.pop(key, None)

    def _schedule(self, key: K, requeue: Requeue) -> None:
        if requeue.after is not None:
            self.add_after(key, requeue.after)
        if requeue.failed:
            self._failures[key] = self._failures.get(key, 0) + 1
            self.add_after(key, BACKOFF.delay(self._failures[key]))
        else:
            self._failures.pop(key, None)

    def _cancel_timer(self, key: K) -> None:
        if key in self._timers:
            self._timers.pop(key)[1].cancel()
