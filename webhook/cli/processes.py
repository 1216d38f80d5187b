"""What runs in each kind of process, and in which order it stops."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

from webhook.cli.errors import CommandFailed
from webhook.kube.client import Kube, connect
from webhook.kube.decoding import without_managed_fields
from webhook.runtime.health import CannotListen, Health, serving_health
from webhook.runtime.shutdown import in_background

if TYPE_CHECKING:  # each container loads only its own half, and so exports only its own metrics
    from webhook.admission.service import WebhookSettings
    from webhook.sidecar.service import SidecarSettings

log = logging.getLogger(__name__)

_PYTHONS_THRESHOLD = 700


@dataclass(frozen=True, slots=True)
class Process:
    kubeconfig: str | None
    context: str | None
    host: str | None
    metrics_port: int
    stop: asyncio.Event


async def serve_webhook(process: Process, settings: "WebhookSettings", sidecar_url: str | None) -> None:
    from webhook.admission.service import Webhook
    from webhook.admission.sidecar_health import SidecarHealth

    gc.set_threshold(_PYTHONS_THRESHOLD)  # a little garbage can hold a large review, and memory is limited
    async with _connected(process) as kube:
        sidecar = SidecarHealth(sidecar_url) if sidecar_url else None
        webhook = Webhook(kube, settings, sidecar.unready if sidecar else lambda: None)
        async with (
            serving_health(Health(ready=[webhook.unready]), process.host, process.metrics_port),
            in_background(*([sidecar.run()] if sidecar else [])),
        ):
            await webhook.run(process.stop)


async def serve_sidecar(process: Process, settings: "SidecarSettings") -> None:
    from webhook.sidecar.service import Sidecar

    async with _connected(process) as kube:
        sidecar = Sidecar(kube, settings)
        health = Health(live=[sidecar.stuck], ready=[sidecar.unready])
        async with serving_health(health, process.host, process.metrics_port):
            await sidecar.run(process.stop)


async def serve_both(
    process: Process, webhook_settings: "WebhookSettings", sidecar_settings: "SidecarSettings"
) -> None:
    from webhook.admission.service import Webhook
    from webhook.sidecar.service import Sidecar

    async with _connected(process) as kube:
        sidecar = Sidecar(kube, sidecar_settings)
        webhook = Webhook(kube, webhook_settings, sidecar.unready)
        webhook_stopped = asyncio.Event()

        async def serve_reviews() -> None:
            await webhook.run(process.stop)
            webhook_stopped.set()  # only now may the sidecar go: no more gates are being handed out

        health = Health(live=[sidecar.stuck], ready=[webhook.unready])
        async with (
            serving_health(health, process.host, process.metrics_port),
            in_background(serve_reviews(), webhook.report_reach()),
        ):
            await sidecar.run(webhook_stopped)


@asynccontextmanager
async def _connected(process: Process) -> AsyncIterator[Kube]:
    release = version("podgate")
    gc.freeze()  # what the imports made lives for ever: spare each full collection the walk over it
    async with connect(
        process.kubeconfig, process.context, user_agent=f"podgate/{release}", decode=without_managed_fields
    ) as kube:
        log.info("starting", extra={"version": release, "server": kube.server})
        try:
            yield kube
        except CannotListen as error:
            raise CommandFailed(str(error)) from error
