"""A control plane for all but the real node's rows, with the chart installed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from tests.bench.sizes import Sizes
from tests.bench.usage import cpu_seconds
from tests.harness.app import App
from tests.harness.podgate import Podgate, free_port, install
from tests.harness.shop import Shop
from tests.sandbox.api import Api
from tests.sandbox.control_plane import ControlPlane
from tests.sandbox.waiting import until

PATIENCE = 600
_IDLE_SHARE = 0.05  # of one core


@dataclass
class Stage:
    cluster: ControlPlane
    api: Api
    sizes: Sizes
    webhook: Podgate  # always running; each measurement starts the sidecar that it needs
    kept: dict[str, App] = field(default_factory=dict)  # what one measurement leaves for the next

    async def shop(self, *, injection: bool = False) -> Shop:
        shop = await Shop.open(self.cluster, self.api, injection=injection)
        if injection:
            await shop.inject(True)
        return shop

    @asynccontextmanager
    async def sidecar(self, source: Path | None = None) -> AsyncIterator[Podgate]:
        """A new process, once it leads and has planned every profile."""
        async with running(Podgate(self.cluster, "sidecar", source=source)) as sidecar:
            await self.until_synced(sidecar)
            yield sidecar

    async def until_synced(self, sidecar: Podgate) -> None:
        def leads() -> bool:
            if sidecar.process.poll() is not None:
                raise RuntimeError(f"the sidecar has exited: {sidecar.logs()}")
            return any(line["message"] == "leading" for line in sidecar.logs())

        await until(leads, what="the sidecar to lead", timeout=PATIENCE)
        await self.until_idle(sidecar)

    async def until_idle(self, process: Podgate) -> None:
        """By its CPU time, since asking it would add to that."""

        async def idle() -> bool:
            before, seconds = cpu_seconds(process.process.pid), 2 * self.sizes.rest
            await asyncio.sleep(seconds)
            return cpu_seconds(process.process.pid) - before < _IDLE_SHARE * seconds

        await until(idle, what="podgate to be idle", timeout=PATIENCE)

    def longest_between_renewals(self, first_write: int) -> float:
        """Of the Lease, from that place in the audit log."""
        renewals = [
            datetime.fromisoformat(write["stageTimestamp"]).timestamp()
            for write in self.cluster.audit()[first_write:]
            if write["objectRef"]["resource"] == "leases" and write["responseStatus"]["code"] < 300
        ]
        return max(later - earlier for earlier, later in pairwise(renewals))


@asynccontextmanager
async def running(podgate: Podgate) -> AsyncIterator[Podgate]:
    podgate.start()
    try:
        yield podgate
    finally:
        await asyncio.to_thread(podgate.stop)  # it may release its Lease through a proxy on this loop


@asynccontextmanager
async def staged(cluster: ControlPlane, sizes: Sizes, values: dict | None = None) -> AsyncIterator[Stage]:
    port = free_port()
    install(cluster, port=port, values=values)
    async with Api(cluster) as api, running(Podgate(cluster, "webhook", port=port)) as webhook:
        yield Stage(cluster, api, sizes, await webhook.until_ready())
