"""Many pods, made with two writes each where the usual way would take five."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from ipaddress import ip_address
from itertools import count

from tests.bench.stage import PATIENCE, Stage
from tests.harness import manifests
from tests.harness.app import App
from tests.harness.manifests import GATE, STATE, merged
from tests.harness.shop import Shop
from tests.sandbox.api import Object
from tests.sandbox.simulated_kubelet import FROZEN
from tests.sandbox.simulated_kubelet.status import status_patch
from tests.sandbox.waiting import until

_ADDRESSES = (str(ip_address("198.19.0.0") + number) for number in count(1))


async def unmanaged(stage: Stage, shop: Shop, template: Object, replicas: int) -> App:
    """A Deployment whose pods exist and are bound, but have not started and have no state label."""
    bound = {"nodeName": stage.cluster.nodes[0], "readinessGates": [{"conditionType": GATE}]}
    template = merged(template, {"metadata": {"annotations": {FROZEN: "true"}}, "spec": bound})
    name = template["metadata"]["labels"]["app"]
    app = App(shop, name)
    await shop.create("deployments", manifests.workload(app.kind, name, template, replicas=replicas))
    await _until_it_reports(app, "replicas", replicas)
    return app


async def manage(stage: Stage, app: App) -> None:
    """Start its pods as the simulated kubelet would, open them, and add a profile that wants them Online."""
    now = timestamp()

    async def start(pod: Object) -> None:
        opened = {"type": GATE, "status": "True", "reason": "Online", "lastTransitionTime": now}
        pod["status"]["conditions"] = [opened]
        status = status_patch(pod, next(_ADDRESSES), False, stage.cluster.version, now)
        status["conditions"] = [*status["conditions"], opened]
        metadata = {"labels": {STATE: "Online"}, "annotations": {FROZEN: None}}
        await patch_status(stage.api, pod, {"metadata": metadata, "status": status})

    pods = await app.pods()
    await for_each(pods, start, concurrency=16)
    await _until_it_reports(app, "availableReplicas", len(pods))
    await app.add_profile(len(pods))


async def with_spares(stage: Stage, name: str, spares: int) -> App:
    """One small pod that always serves, and `spares` more. It is made once, and all of it starts Online."""
    if name not in stage.kept:
        stage.kept[name] = await unmanaged(
            stage, await stage.shop(), manifests.pod_template(name), 1 + spares
        )
        await manage(stage, stage.kept[name])
    return stage.kept[name]


async def ask_for(app: App, spares: int, online: bool) -> None:
    await app.set(online=1 + spares if online else 1, cutoff=0 if online else spares)


async def until_settled(stage: Stage, app: App, ready: int) -> None:
    """Until the simulated kubelet and the workload's controllers have caught up."""

    async def counted() -> bool:
        return (await stage.api.get(app.path))["status"].get("readyReplicas") == ready

    await until(counted, what=f"{ready} pods to be Ready", timeout=PATIENCE)
    await asyncio.sleep(stage.sizes.rest)


async def patch_status(api, pod: Object, body: Object) -> Object:
    return await api.patch(f"{path_of(pod)}/status", body, "strategic")


def path_of(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def for_each(
    pods: Iterable[Object], write: Callable[[Object], Awaitable[object]], *, concurrency: int
) -> None:
    remaining = iter(pods)

    async def work() -> None:
        for pod in remaining:
            await write(pod)

    await asyncio.gather(*(work() for _ in range(concurrency)))


async def _until_it_reports(app: App, field: str, wanted: int) -> None:
    async def reported() -> bool:
        return (await app.api.get(app.path))["status"].get(field) == wanted

    await until(reported, what=f"{app.name} to have {wanted} {field}", timeout=PATIENCE)
