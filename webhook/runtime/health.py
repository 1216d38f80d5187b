"""/healthz, /readyz and /metrics, in plain HTTP."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Metric, generate_latest
from prometheus_client.registry import Collector

Check = Callable[[], str | None]  # A check returns what is wrong, or None.


class CannotListen(Exception):
    """A port is taken or not allowed. The message names it."""


@dataclass(frozen=True)
class _Scrape(Collector):
    """The metrics of one moment, which another thread can safely read."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _probe(check: Check) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        problem = check()
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    return answer


def health_app(*, live: Check, ready: Check) -> web.Application:
    """`live` must fail only where a restart would help."""
    one_at_a_time = asyncio.Lock()

    async def metrics(_: web.Request) -> web.Response:
        # Thousands of profiles take a second to format, which must not hold up a flip.
        async with one_at_a_time:
            text = await asyncio.to_thread(generate_latest, _Scrape(list(REGISTRY.collect())))
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    for path, handler in {"/healthz": _probe(live), "/readyz": _probe(ready), "/metrics": metrics}.items():
        app.router.add_get(path, handler)
    return app


@asynccontextmanager
async def serving_health(host: str | None, port: int, *, live: Check, ready: Check) -> AsyncIterator[None]:
    """Listen on `host`, or on every address if it is None."""
    runner = web.AppRunner(health_app(live=live, ready=ready), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CannotListen(f"cannot listen on port {port}: {error.strerror}") from error
        yield
    finally:
        await runner.cleanup()
