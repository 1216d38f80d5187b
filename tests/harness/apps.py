"""One real HTTP server that answers the hooks for every simulated pod of a shop.

Each call notes the pod's version in the API server. So "it served while asleep" compares versions, and does
not depend on how late a watch is.
"""

import asyncio
import math
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import groupby

import aiohttp
from aiohttp import web

from tests.harness.app import PATIENCE
from tests.harness.manifests import is_true, state_of
from tests.sandbox import network
from tests.sandbox.api import ApiError
from tests.sandbox.waiting import until

_METHODS = {"drained": "GET", "sleep": "POST", "wake": "POST"}


@dataclass
class Call:
    hook: str  # the path, without its slash
    request: web.BaseRequest
    pod: dict  # as it was when the app took up the call
    busy: bool


class PodApp:
    """The app in one pod. Its attributes steer it, and name hooks as a profile does."""

    def __init__(self):
        self.busy = False
        self.failing = set()  # These answer 500. A failed `sleep` still leaves the app asleep.
        self.slow = {}  # seconds
        self.answers = {}  # handlers that answer in place of the app
        self.calls = []
        self.has_failed = set()
        self._naps = []  # the pod's first and last version during each
        self._silences = {}
        self._in_order = asyncio.Lock()

    @property
    def asleep(self):
        return bool(self._naps) and self._naps[-1][1] == math.inf

    @property
    def hooks_called(self):
        """In order, with repeats left out."""
        return [hook for hook, _ in groupby(call.hook for call in self.calls)]

    def calls_of(self, hook):
        return [call for call in self.calls if call.hook == hook]

    async def until_called(self, hook, times=1):
        await until(lambda: len(self.calls_of(hook)) >= times, what=f"a call of {hook}", timeout=PATIENCE)
        return self.calls_of(hook)[times - 1]

    def was_asleep_at(self, pod):
        return any(first <= _version(pod) <= last for first, last in self._naps)

    @contextmanager
    def silent(self, hook):
        """Calls are taken, and answered only when the block ends."""
        self._silences[hook] = over = asyncio.Event()
        try:
            yield
        finally:
            del self._silences[hook]
            over.set()

    def wake_at(self, pod):
        """As a wake does, or a restart of its container."""
        if self.asleep:
            self._naps[-1][1] = _version(pod)

    async def answer(self, request, read_pod):
        hook = request.path.removeprefix("/")
        # As docs/standby.md asks, `sleep` and `wake` take effect in the order in which they arrive.
        async with self._in_order if hook in ("sleep", "wake") else asyncio.Lock():
            if (pod := await read_pod()) is None:
                return web.Response(status=410)
            self.calls.append(Call(hook, request, pod, self.busy))
            if request.method != _METHODS.get(hook):
                return web.Response(status=404)
            if hook == "sleep" and not self.asleep:
                self._naps.append([_version(pod), math.inf])
            if hook in self._silences:
                await self._silences[hook].wait()
            await asyncio.sleep(self.slow.get(hook, 0))
            if hook in self.answers:
                return await self.answers[hook](request)
            if hook in self.failing:
                self.has_failed.add(hook)
                return web.Response(status=500)
            if hook == "wake":
                self.wake_at(await read_pod() or pod)
            return web.Response(status=503 if hook == "drained" and self.busy else 200)


class Apps:
    """A test that uses this asks for the fixture `callable_pods`."""

    def __init__(self, shop):
        self._shop = shop
        self._by_address = defaultdict(PodApp)
        self._answering = set()

    async def __aenter__(self):
        assert network.is_sealed(), "simulated pods may be called only in a sealed network"
        self._server = web.Server(self._serve, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(self._server, "0.0.0.0", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for task in self._answering:
            task.cancel()
        await self._server.shutdown(0.1)

    def hooks(self, **timeouts):
        """A profile's `behavior.hooks`, with timeouts such as `wake=1`. The others never run out."""
        return {
            hook: {"port": self.port, "path": f"/{hook}", "timeoutSeconds": timeouts.get(hook, 3600)}
            for hook in _METHODS
        }

    def inside(self, pod):
        return self._by_address[pod["status"].get("podIP")]

    async def of(self, name):
        return self.inside(await self._shop.pod(name))

    @asynccontextmanager
    async def never_serving_asleep(self, *, label_mode=False):
        """Judges every version of the shop's pods, from now until the end of the block."""
        api, path, seen = self._shop.api, self._shop.path("pods"), []

        async def follow():
            async with aclosing(api.watch(path)) as events:
                async for _, pod in events:
                    seen.append(pod)

        async def caught_up():
            return set(map(_version, await api.items(path))) <= set(map(_version, seen))

        following = asyncio.create_task(follow())
        try:
            await until(caught_up, what="the watch to begin")
            yield
            await until(caught_up, what="the watch to catch up")
        finally:
            following.cancel()
        serving = (
            pod for pod in seen if state_of(pod) == "Online" or (is_true(pod, "Ready") and not label_mode)
        )
        asleep = [(p["metadata"]["name"], _version(p)) for p in serving if self.inside(p).was_asleep_at(p)]
        assert not asleep, f"these pods served asleep, at these versions: {asleep}"

    async def _serve(self, request):
        address, task = request.get_extra_info("sockname", [None])[0], asyncio.current_task()
        if address is None:  # The caller has gone already.
            return web.Response(status=410)
        self._answering.add(task)
        try:
            return await self._by_address[address].answer(request, lambda: self._pod_at(address))
        finally:
            self._answering.discard(task)

    async def _pod_at(self, address):
        while True:
            try:
                found = await self._shop.api.items(
                    self._shop.path("pods"), fieldSelector=f"status.podIP={address}"
                )
            except (ApiError, aiohttp.ClientError, TimeoutError):  # The API server is restarting.
                await asyncio.sleep(0.2)
            else:
                return found[0] if found else None


def _version(pod):
    return int(pod["metadata"]["resourceVersion"])
