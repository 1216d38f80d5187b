"""What happened to a namespace's pods and workloads, in etcd's order, to show when a test fails."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from tests.harness.manifests import GATE, is_true, state_of


@asynccontextmanager
async def chronicled(shop):
    """Prints a line for each change that matters to a rollout."""
    lines = {}

    async def follow(plural, describe):
        last = {}
        async with aclosing(shop.api.watch(shop.path(plural))) as events:
            async for kind, item in events:
                meta = item["metadata"]
                line = "gone" if kind == "DELETED" or "deletionTimestamp" in meta else describe(item)
                if last.get(meta["uid"]) != line:
                    last[meta["uid"]] = line
                    lines[int(meta["resourceVersion"])] = f"{plural}/{meta['name']}: {line}"

    kinds = {"pods": _pod} | dict.fromkeys(("deployments", "replicasets", "statefulsets"), _workload)
    following = [asyncio.create_task(follow(*kind)) for kind in kinds.items()]
    try:
        yield
    finally:
        for task in following:
            task.cancel()
        print(*(lines[version] for version in sorted(lines)), sep="\n")


def _pod(pod):
    return " ".join([str(state_of(pod)), *(c for c in ("ContainersReady", GATE, "Ready") if is_true(pod, c))])


def _workload(workload):
    return (
        f"{workload['spec']['replicas']} wanted, {workload['status'].get('availableReplicas', 0)} available"
    )
