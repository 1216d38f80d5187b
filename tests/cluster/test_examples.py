"""The examples, applied as they are. The autoscaler's needs a cluster of its own."""

import asyncio
from pathlib import Path

from tests.harness.app import PATIENCE, App
from tests.sandbox.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_the_hot_spare_example_replaces_a_failing_pod(shop):
    web = App(shop, "web")
    await shop.kubectl("apply", "-f", EXAMPLES / "hot-spare.yaml")
    await web.until_ensured()
    assert (len(web.online), len(web.cutoff)) == (3, 2)

    await shop.fail_readiness(web.online[0])

    async def replaced():
        return web.online[0] not in await web.until_serving(3)

    await until(replaced, timeout=PATIENCE)


async def test_the_label_mode_example_installs_with_helm_wait(shop):
    web = App(shop, "web", label_mode=True)

    await asyncio.to_thread(
        shop.cluster.helm, "install", "web", EXAMPLES / "label-mode", "-n", shop.name, "--wait"
    )

    await web.until_ensured()
    assert (len(web.online), len(web.cutoff)) == (2, 2)
